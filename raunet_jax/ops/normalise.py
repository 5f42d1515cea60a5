"""The last step of batch norm, and the ReLU after it."""

import jax

from raunet_jax.ops import plain
from raunet_jax.ops.compiler import tracing_for_gpu
from raunet_jax.ops.gpu import normalisation


def normalise(
    x: jax.Array, mean: jax.Array, gain: jax.Array, bias: jax.Array, *, relu: bool
) -> jax.Array:
    """`(x - mean) * gain + bias` in the type of `x`, from float32 numbers for each channel."""
    function = normalisation.normalise if tracing_for_gpu() else plain.normalise
    return function(x, mean, gain, bias, relu=relu)
