"""Max pooling by slices, because the gradient of XLA's own is slow on a CPU."""

import jax
import jax.numpy as jnp


def max_pool(x: jax.Array) -> jax.Array:
    """See `ops.conv.max_pool`."""
    for axis in (1, 2):
        size = (x.shape[axis] + 1) // 2
        widths = [(0, 0)] * 4
        widths[axis] = (1, 2 * size + 1 - x.shape[axis])
        pairs = jnp.pad(x, widths, constant_values=-jnp.inf)
        pairs = pairs.reshape(*x.shape[:axis], size + 1, 2, *x.shape[axis + 1 :])
        lead = (slice(None),) * axis
        x = pairs[*lead, :-1, 0]
        for other in (pairs[*lead, :-1, 1], pairs[*lead, 1:, 0]):
            x = jnp.where(other > x, other, x)
    return x
