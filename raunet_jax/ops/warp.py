"""Sampling images, their labels and their weights at the same points, on the device."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from raunet_jax.core.classes import IGNORE
from raunet_jax.ops.compiler import fusible


@fusible()
def warp(
    image: jax.Array, labels: jax.Array, weights: jax.Array | None, points: Sequence[jax.Array]
) -> tuple[jax.Array, jax.Array, jax.Array | None]:
    """Interpolates a batch linearly at `points`, one array `[batch, *patch]` per spatial axis.

    A point gets the label that has the most weight among its neighbours, which keeps outlines
    smooth. Outside the arrays, labels are `IGNORE` and the rest is 0.
    """
    lows = [jnp.floor(p) for p in points]
    # Under `vmap`, XLA would store a pair of indices for each neighbour of each point.
    sample = lax.broadcasted_iota(jnp.int32, lows[0].shape, 0)
    indices, fractions, insides = [], [], []
    for corner in itertools.product((0, 1), repeat=len(points)):
        index, fraction, inside = sample, jnp.float32(1), jnp.bool_(True)
        for p, low, upper, size in zip(points, lows, corner, labels.shape[1:], strict=True):
            cell = low.astype(jnp.int32) + upper
            index = index * size + jnp.clip(cell, 0, size - 1)
            fraction *= p - low if upper else 1 - (p - low)
            inside &= (cell >= 0) & (cell < size)
        indices.append(index)
        fractions.append(fraction)
        insides.append(inside)

    def neighbours(array: jax.Array, outside: int) -> list[jax.Array]:
        flat = jnp.asarray(array).reshape(labels.size, -1)
        return [
            jnp.where(inside[..., None], flat.at[index].get(mode="promise_in_bounds"), outside)
            for index, inside in zip(indices, insides, strict=True)
        ]

    def linear(array: jax.Array) -> jax.Array:
        parts = [s[..., None] * v for s, v in zip(fractions, neighbours(array, 0), strict=True)]
        return sum(parts[1:], parts[0])

    candidates = [label[..., 0] for label in neighbours(labels, IGNORE)]
    winner, most = candidates[0], jnp.float32(0)
    for label in candidates:
        votes = sum(s * (label == other) for s, other in zip(fractions, candidates, strict=True))
        winner, most = jnp.where(votes > most, label, winner), jnp.maximum(votes, most)
    return linear(image), winner, None if weights is None else linear(weights)[..., 0]
