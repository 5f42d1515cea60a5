"""A convolution's forward pass, in the form that XLA runs fastest on a CPU."""

import math

import jax
import jax.numpy as jnp
from jax import lax

from raunet_jax.ops import plain
from raunet_jax.ops.compiler import materialise, tracing_for
from raunet_jax.ops.cpu import winograd

type _Sizes = tuple[int, ...]
type Edges = tuple[tuple[int, int], ...]

_LANES = 8  # Eigen gathers a pixel fast only if its channels fill whole vectors.


def correlate(x: jax.Array, kernel: jax.Array, stride: _Sizes, edges: Edges) -> jax.Array:
    """`ops.conv.conv`, with a padding before and after each axis."""
    *size, cin, cout = kernel.shape
    has_onednn = tracing_for("onednn")
    if not has_onednn and cin > _LANES:
        spare, same = (0, -cin % _LANES), [(0, 0)] * len(size)
        x, kernel = jnp.pad(x, [(0, 0), *same, spare]), jnp.pad(kernel, [*same, spare, (0, 0)])
    # With a flip fused into it, a kernel would not go to oneDNN.
    x, kernel = materialise(x), materialise(kernel)
    # oneDNN is near the processor's peak, so on narrow layers the transforms cost all they save.
    narrow = has_onednn and min(cin, cout) * math.prod(size[1:]) < 192
    if winograd.pays(x, kernel.shape, stride) and not narrow:
        return winograd.correlate(x, kernel, edges)
    if x.ndim == 4 or has_onednn:
        # XLA would have oneDNN add the next term too, at times along the wrong axis, and apply a
        # ReLU that turns NaN into 0.
        return materialise(plain.correlate(x, kernel, stride, edges))
    # Without oneDNN only 2D is fast, so the first axis moves into the batch and the channels.
    x = lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), (*edges[0], 0), *[(0, 0, 0)] * 3])
    reach = x.shape[1] - size[0] + 1
    planes = jnp.concatenate([x[:, i : i + reach : stride[0]] for i in range(size[0])], -1)
    kernel = jnp.concatenate(list(kernel), -2)
    y = plain.correlate(planes.reshape(-1, *planes.shape[2:]), kernel, stride[1:], edges[1:])
    return y.reshape(len(x), -1, *y.shape[1:])
