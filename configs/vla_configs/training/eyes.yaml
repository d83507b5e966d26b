# For `vla train eyes`.
steps: 8000
batch_size: 48
learning_rate: 0.003
