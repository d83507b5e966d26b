# OpenVLA's structure, on its parts' smallest pretrained relatives. Training it needs a GPU.
cameras:
  front: {height: 224, width: 224}
  wrist: {height: 224, width: 224}
action_space: tool_steps
chunk: 8
alternatives: 1
head: chunk
vision:
  towers:
    dinov2: {pretrained: facebook/dinov2-small}
    siglip: {pretrained: google/siglip-base-patch16-224}
  channels: 576
looks: 10
language: {pretrained: HuggingFaceTB/SmolLM2-135M-Instruct, embedding: 128, width: 96, layers: 3}
width: 288
layers: 30
lora_rank: 32
