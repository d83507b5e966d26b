# For `vla train expert`.
steps: 7000
motion_steps: 5000
batch_size: 48
learning_rate: 0.003
