# As the shipped world model was trained. The finder's part is meant for a GPU.
extends: world-model
obstacle_steps: 20000
obstacle_batch: 128
