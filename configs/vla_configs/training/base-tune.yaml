# The second round of `make base`, from the first's bundle, with many more tables.
extends: base-mini
steps: 5000
learning_rate: 0.0012
episodes_in_memory: 4000
held_out: 0.01
seed: 1
