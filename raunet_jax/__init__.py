"""Surgical segmentation in JAX."""
