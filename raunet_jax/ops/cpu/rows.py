"""Picking rows of an array by their numbers, with padding."""

import jax
import jax.numpy as jnp
import numpy as np


def take_rows(rows: jax.Array, numbers: jax.Array | np.ndarray) -> jax.Array:
    """`rows[numbers]`, with zeros where a number is negative."""
    taken = rows.at[numbers.clip(0)].get(mode="promise_in_bounds", wrap_negative_indices=False)
    if isinstance(numbers, np.ndarray) and numbers.min() >= 0:
        return taken
    return jnp.where(numbers.reshape(*numbers.shape, *[1] * (rows.ndim - 1)) < 0, 0, taken)
