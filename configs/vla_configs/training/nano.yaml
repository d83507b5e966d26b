model: nano
language_steps: 1500
steps: 8000
batch_size: 64
learning_rate: 0.003
