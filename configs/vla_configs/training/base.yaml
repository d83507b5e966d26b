model: base
language_steps: 2000
steps: 10000
batch_size: 64
learning_rate: 0.0005
