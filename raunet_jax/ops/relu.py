"""ReLU, with a gradient that needs only its output."""

import jax
import jax.numpy as jnp


@jax.custom_jvp
def relu(x: jax.Array) -> jax.Array:
    """`jax.nn.relu`. Its input is not kept for the gradient, so cuDNN need not store it."""
    return jnp.maximum(x, 0)


@relu.defjvp
def _with_slope(
    inputs: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    y = relu(*inputs)
    # XLA would rewrite `y > 0` in terms of the input, and cuDNN cannot fuse a `where`.
    return y, tangents[0] * jnp.minimum(jnp.ceil(jax.lax.stop_gradient(y)), 1)
