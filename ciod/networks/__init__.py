"""What backbones and proposal sources share: weights, preprocessing and inference backends."""
