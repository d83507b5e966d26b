# `nano` in the larger batches that cost a GPU no more time.
extends: nano
steps: 4500
batch_size: 384
learning_rate: 0.004
episodes_in_memory: 6000  # up to 4 GB; with fewer, a GPU waits for the disk
