# The second round, from the first's bundle, with the states that its own driving reached.
extends: nano
steps: 6000
learning_rate: 0.002
seed: 1
