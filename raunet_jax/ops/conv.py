"""Convolution and pooling with PyTorch's padding, on `[batch, *spatial, channels]` of rank 2 or 3.

A CPU runs those of `ops.cpu`, an NVIDIA GPU those of `ops.gpu`, and the rest those of `ops.plain`.
The choice is made when a program is compiled. Under `compiler.plain_xla`, all run `ops.plain`.
"""

import functools
from collections.abc import Sequence

import jax

from raunet_jax.ops import plain
from raunet_jax.ops.compiler import by_platform, concatenate, materialise, tracing_for
from raunet_jax.ops.cpu import lowering as cpu
from raunet_jax.ops.cpu import pooling as cpu_pooling
from raunet_jax.ops.cpu.depthwise import depthwise
from raunet_jax.ops.gpu import lowering as gpu
from raunet_jax.ops.gpu import pooling as gpu_pooling

type PerAxis = int | Sequence[int]
"""One number for all spatial axes, or one for each."""


def per_axis(value: PerAxis, rank: int) -> tuple[int, ...]:
    """`value` with a number for each of `rank` axes."""
    values = tuple(value) if isinstance(value, Sequence) else (value,) * rank
    if len(values) != rank:
        raise ValueError(f"{value} must be one number, or one for each of the {rank} spatial axes")
    return values


def conv(
    x: jax.Array, kernel: jax.Array, *, stride: PerAxis = 1, padding: PerAxis = 0, groups: int = 1
) -> jax.Array:
    """`y[i] = sum over t of x[stride * i + t - padding] @ kernel[t]`.

    Args:
      kernel: `[*kernel_size, in_channels / groups, out_channels]`.
      groups: divides the input and the output channels into this many separate convolutions.
    """
    rank = x.ndim - 2
    return _conv(x, kernel, per_axis(stride, rank), per_axis(padding, rank), groups)


def conv_of_parts(
    parts: Sequence[jax.Array], kernel: jax.Array, *, stride: PerAxis = 1, padding: PerAxis = 0
) -> jax.Array:
    """`conv` of the channels of all `parts`, such as a skip connection and what it joins."""
    if not tracing_for("gpu"):
        return conv(concatenate(parts), kernel, stride=stride, padding=padding)
    # Under `shard_map`, a custom gradient needs the kernel to vary over the axes that they do.
    kernel, rank = kernel + jax.lax.full_like(parts[0], 0, shape=()), kernel.ndim - 2
    return gpu.conv_of_parts(list(parts), kernel, per_axis(stride, rank), per_axis(padding, rank))


def conv_transpose(
    x: jax.Array, kernel: jax.Array, *, stride: PerAxis = 1, padding: PerAxis = 0
) -> jax.Array:
    """`y[stride * i + t - padding] += x[i] @ kernel[t]`, with `kernel` as in `conv`."""
    rank = x.ndim - 2
    return _conv_transpose(x, kernel, per_axis(stride, rank), per_axis(padding, rank))


def max_pool(x: jax.Array) -> jax.Array:
    """ResNet's pooling of `[batch, h, w, channels]`: a 3x3 window, stride 2, padded by 1."""
    return by_platform(
        x, cpu=cpu_pooling.max_pool, gpu=gpu_pooling.max_pool, default=plain.max_pool
    )


# These two are jitted so that layers of one shape are traced once.
@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _conv(
    x: jax.Array, kernel: jax.Array, stride: tuple[int, ...], padding: tuple[int, ...], groups: int
) -> jax.Array:
    keeps_size = max(stride) == 1 and kernel.shape[:-2] == tuple(2 * p + 1 for p in padding)
    if x.ndim == 4 and keeps_size and 1 < groups == x.shape[-1] == kernel.shape[-1]:
        sizes: dict = {"stride": stride, "padding": padding, "groups": groups}
        on_gpu, xla = (functools.partial(each, **sizes) for each in (gpu.grouped, plain.conv))
        return by_platform(x, kernel, cpu=depthwise, gpu=on_gpu, default=xla)
    if groups > 1 or any(p >= k for p, k in zip(padding, kernel.shape[:-2], strict=True)):
        return materialise(plain.conv(x, kernel, stride, padding, groups))
    paths = {"cpu": cpu.conv, "gpu": gpu.conv, "default": plain.conv}
    return by_platform(x, kernel, **paths, stride=stride, padding=padding)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _conv_transpose(
    x: jax.Array, kernel: jax.Array, stride: tuple[int, ...], padding: tuple[int, ...]
) -> jax.Array:
    paths = {"cpu": cpu.conv_transpose, "gpu": gpu.conv_transpose, "default": plain.conv_transpose}
    return by_platform(x, kernel, **paths, stride=stride, padding=padding)
