# The second round, from the first's bundle, with the states that its own driving reached.
extends: nano
steps: 5000
learning_rate: 0.0025
seed: 1
