# For `vla improve`.
extends: nano
steps: 1000
learning_rate: 0.001
corrections_share: 0.3
