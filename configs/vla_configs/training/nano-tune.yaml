# The second round, from the first's bundle, with the states that its own driving reached.
extends: nano
steps: 4000
learning_rate: 0.003
seed: 1
