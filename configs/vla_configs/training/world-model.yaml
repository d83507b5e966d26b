# For `vla train world-model`. `steps` and `batch_size` are the RSSM's.
sizes: {recurrent: 64, hidden: 96, variables: 8, classes: 6}
obstacle_steps: 3800
obstacle_batch: 6
steps: 1800
actor_steps: 1200
batch_size: 16
learning_rate: 0.004
precision: fp32
