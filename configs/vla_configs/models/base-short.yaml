# `base` with its pretrained parts cut short, so that one CPU core trains it within an hour.
extends: base
cameras:
  front: {height: 192, width: 272}
  wrist: {height: 128, width: 128}
vision:
  towers:
    dinov2: {layers: 3}
    siglip: {layers: 2}
  projector: 128
  channels: 64
looks: 1
width: 96
layers: 2
