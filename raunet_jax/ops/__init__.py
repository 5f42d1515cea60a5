"""Numerical kernels. All code for one kind of hardware lives here."""
