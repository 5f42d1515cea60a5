"""What is particular to NVIDIA GPUs. Each piece computes what the plain XLA one does."""
