"""Judge a teacher on a sample, without training."""
