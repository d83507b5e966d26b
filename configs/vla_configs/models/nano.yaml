# Small enough to train on a laptop's CPU.
cameras:
  front: {height: 112, width: 160}
  wrist: {height: 64, width: 64}
action_space: tool_steps
chunk: 8
alternatives: 1
vision: {channels: 64, blocks: 2}
language: {pretrained: sentence-transformers/all-MiniLM-L6-v2, embedding: 128, width: 96, layers: 3}
width: 96
layers: 3
