# From the shipped Panda policy to the crowded tables of long tasks.
extends: nano
steps: 4000
learning_rate: 0.002
