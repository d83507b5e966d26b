model: nano
language_steps: 2000
steps: 4500
batch_size: 384
learning_rate: 0.004
episodes_in_memory: 6000  # up to 4 GB; with fewer, a GPU waits for the disk
