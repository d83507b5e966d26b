version: 1
cameras:
  front: {height: 112, width: 160}
action_space: joint_positions
chunk: 16
alternatives: 2
vision: {channels: 32, blocks: 1}
language: {pretrained: sentence-transformers/all-MiniLM-L6-v2, embedding: 128, width: 96, layers: 3}
width: 96
layers: 2
