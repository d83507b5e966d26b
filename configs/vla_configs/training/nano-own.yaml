# From a shipped bundle to a user's own table and demonstrations.
extends: nano
steps: 3000
learning_rate: 0.002
