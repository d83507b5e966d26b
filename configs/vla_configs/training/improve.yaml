# For `vla improve`.
extends: nano
steps: 2000
learning_rate: 0.0015
corrections_share: 0.3
