# For `vla train eyes`.
steps: 6000
batch_size: 48
learning_rate: 0.002
