# From a trained bundle to another arm.
extends: nano
steps: 3500
learning_rate: 0.002
