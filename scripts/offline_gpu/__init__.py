"""What XLA makes of a training step for a GPU that is not there. `scripts/gpu_plan` runs it."""
