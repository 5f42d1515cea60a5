"""Numerical kernels, for any hardware. What suits only a CPU is in `cpu`."""
