model: nano
language_steps: 2000
steps: 11000
batch_size: 64
learning_rate: 0.003
