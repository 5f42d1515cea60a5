"""The last step of batch norm with its ReLU, whose gradient takes two passes over memory."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from raunet_jax.ops import plain
from raunet_jax.ops.compiler import tracing_for

type _Arrays = tuple[jax.Array, ...]


def normalise(
    x: jax.Array, mean: jax.Array, gain: jax.Array, bias: jax.Array, *, relu: bool
) -> jax.Array:
    """`(x - mean) * gain + bias` in the type of `x`, from float32 numbers for each channel."""
    if not tracing_for("gpu", "onednn"):
        return plain.normalise(x, mean, gain, bias, relu=relu)
    # Under `shard_map`, a custom gradient needs them all to vary over the axes that x does.
    zero = lax.full_like(x, 0, jnp.float32, ())
    return _normalise(relu, x, mean + zero, gain + zero, bias + zero)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _normalise(relu: bool, *arrays: jax.Array) -> jax.Array:
    return plain.normalise(*arrays, relu=relu)


def _forward(relu: bool, *arrays: jax.Array) -> tuple[jax.Array, _Arrays]:
    return plain.normalise(*arrays, relu=relu), arrays


def _backward(relu: bool, saved: _Arrays, g: jax.Array) -> _Arrays:
    x, mean, gain, bias = saved

    def passed(x: jax.Array, g: jax.Array) -> jax.Array:
        g = g.astype(jnp.float32)
        return jnp.where((x - mean) * gain + bias > 0, g, 0) if relu else g

    # The barriers have XLA work out the ReLU's mask in each pass, where it would store it.
    x = lax.optimization_barrier(x)
    pixels, through = tuple(range(x.ndim - 1)), passed(x, g)
    total, moment = through.sum(pixels), (through * (x - mean)).sum(pixels)
    x, total, moment = lax.optimization_barrier((x, total, moment))
    return (passed(x, g) * gain).astype(x.dtype), -gain * total, moment, total


_normalise.defvjp(_forward, _backward)
