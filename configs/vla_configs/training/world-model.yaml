# For `vla train world-model`. `steps` are the RSSM's, and the finder of obstacles has its own settings.
sizes: {recurrent: 64, hidden: 96, variables: 8, classes: 6}
steps: 1800
actor_steps: 1200
batch_size: 16
learning_rate: 0.004
precision: fp32
finder: {steps: 22000, batch_size: 12, learning_rate: 0.003}
