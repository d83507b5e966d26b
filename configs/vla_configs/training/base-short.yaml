model: base-short
language_steps: 1500
steps: 6000
batch_size: 48
learning_rate: 0.002
cache_features: true
