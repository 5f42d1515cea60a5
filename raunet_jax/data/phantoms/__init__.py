"""Synthetic cases for demos and tests. They resemble surgical data but come from no patient."""

from raunet_jax.data.phantoms.phantom_cases import phantom, phantom_dataset

__all__ = ["phantom", "phantom_dataset"]
