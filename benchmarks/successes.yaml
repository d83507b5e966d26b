# The planner's baseline: the shipped policy, fine-tuned on the successes among the world model's data.
extends: nano-tune
steps: 2000
learning_rate: 0.001
