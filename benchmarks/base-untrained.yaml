# Full-depth `base` after a token amount of training. It is for timing only.
extends: base
language_steps: 2
steps: 2
batch_size: 2
