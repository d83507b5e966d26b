# For `vla train world-model`. `steps` are the RSSM's.
sizes: {recurrent: 256, hidden: 128, variables: 32, classes: 4}
sight_steps: 2500
steps: 4500
decoder_steps: 1000
batch_size: 32
learning_rate: 0.003
precision: fp32
