# From the shipped Panda policy to the agent's crowded tables and dots. `make skills` runs it five times.
extends: nano
steps: 2000
learning_rate: 0.002
