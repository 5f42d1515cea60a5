"""A trained model folder of nnU-Net v2, read as a spec and weights."""
