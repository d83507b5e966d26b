"""Training: first the language encoder, on text alone, then the policy."""
