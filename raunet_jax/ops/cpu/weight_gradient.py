"""A convolution's weight gradient, as matrix products over blocks of pixels that fit the cache.

XLA's own is a convolution with the whole image as its kernel, which a CPU runs slowly.
A row is a line of pixels along the last spatial axis, and a cell is one stride of a row.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from raunet_jax.ops.compiler import materialise
from raunet_jax.ops.cpu import winograd
from raunet_jax.ops.cpu.rows import take_rows

type _Sizes = tuple[int, ...]

_BLOCK_PIXELS = 256


def weight_gradient(
    x: jax.Array, g: jax.Array, size: _Sizes, stride: _Sizes, padding: _Sizes
) -> jax.Array:
    """For a kernel of `size` that takes `x` to an output whose gradient is `g`.

    In each product, the left factor holds all rows of `x` that the kernel reaches from a row of
    `g`. The right factor holds that row of `g`, shifted by each cell that the kernel reaches.
    """
    (width, cin), cout = x.shape[-2:], g.shape[-1]
    if max(*size, *stride) == 1 and not any(padding):
        return _products(x.reshape(1, -1, cin), g.reshape(1, -1, cout)).reshape(*size, cin, cout)
    step, (skipped, before) = stride[-1], divmod(padding[-1], stride[-1])
    cells, shifts = math.ceil((before + width) / step), math.ceil(size[-1] / step)
    rows_x, rows_g = (each.reshape(-1, *each.shape[-2:]) for each in (x, g))
    tiled = winograd.pays(x, (*size, cin, cout), stride)
    reached, own = _row_numbers(x.shape[:-2], g.shape[:-2], size, stride, padding, tiled=tiled)

    def terms(rows: jax.Array, numbers: jax.Array, matrix: np.ndarray) -> jax.Array:
        """`[products, rows, width, channels]`. Winograd's has six products, else there is one."""
        taken = take_rows(rows, numbers.T)
        return materialise(winograd.transform(matrix, materialise(taken))) if tiled else taken

    def side_by_side(parts: list[jax.Array]) -> jax.Array:
        shape = len(parts[0]), parts[0].shape[1] * cells, -1
        return jnp.concatenate([part.reshape(shape) for part in parts], -1)

    def add_block(total: jax.Array, block: tuple) -> tuple[jax.Array, None]:
        of_x = [terms(rows_x, each, winograd.INPUT) for each in jnp.unstack(block[0], axis=2)]
        of_g = terms(rows_g, block[1], winograd.OUTPUT.T)
        left = side_by_side([_shifted(each, before, cells * step) for each in of_x])
        right = side_by_side([_shifted(of_g, n - skipped, cells) for n in range(shifts)])
        # The total is in float32, since a sum in bfloat16 would soon stop growing.
        return total + materialise(_products(left, right)), None

    # XLA leaves a product in bfloat16 only if it is large.
    pixels = _BLOCK_PIXELS * (4 if x.dtype == jnp.bfloat16 else 1)
    count = min(len(own), max(1, len(own) * cells // pixels))
    blocks = tuple(_in_blocks(each, math.ceil(len(own) / count)) for each in (reached, own))
    shape = reached.shape[1], reached.shape[2] * step * cin, shifts * cout
    zero = lax.full_like(x, 0, jnp.promote_types(x.dtype, jnp.float32), shape)
    total = lax.scan(add_block, zero, blocks)[0]
    if tiled:
        total = materialise(winograd.transform(winograd.FILTER.T, total))
    total = jnp.moveaxis(total.reshape(-1, step, cin, shifts, cout), 3, 1)
    return materialise(total.reshape(*size[:-1], -1, cin, cout)[..., : size[-1], :, :])


def _row_numbers(
    inputs: _Sizes, outputs: _Sizes, size: _Sizes, stride: _Sizes, padding: _Sizes, *, tiled: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `x`, `[n, tile, places in the kernel]`, and of `g`, `[n, tile]`, that meet.

    A tile is one row, or with `tiled` the six or four of Winograd's. Padding has the number -1.
    """
    own = np.arange(math.prod(outputs)).reshape(outputs)
    numbers = np.arange(math.prod(inputs)).reshape(inputs)
    numbers = np.pad(numbers, [(0, 0), *((p, p) for p in padding[:-1])], constant_values=-1)
    if tiled:
        spare = [(0, 0), (0, -outputs[1] % 4), *[(0, 0)] * (len(outputs) - 2)]
        numbers, own = (np.pad(each, spare, constant_values=-1) for each in (numbers, own))
        size, stride = (6, *size[1:]), (4, *stride[1:])
        own = np.moveaxis(own.reshape(len(own), -1, 4, *outputs[2:]), 2, -1)
    own = own.reshape(-1, 4 if tiled else 1)
    windows = np.lib.stride_tricks.sliding_window_view(numbers, (1, *size[:-1]))
    windows = windows[:, *(slice(None, None, s) for s in stride[:-1])]
    return windows.reshape(len(own), 6 if tiled else 1, -1), own


def _in_blocks(numbers: np.ndarray, length: int) -> np.ndarray:
    spare = np.full((-len(numbers) % length, *numbers.shape[1:]), -1)
    return np.concatenate([numbers, spare]).reshape(-1, length, *numbers.shape[1:])


def _shifted(rows: jax.Array, by: int, width: int) -> jax.Array:
    edges = (0, 0, 0), (0, 0, 0), (by, width - by - rows.shape[2], 0), (0, 0, 0)
    return lax.pad(rows, jnp.zeros((), rows.dtype), edges)


def _products(left: jax.Array, right: jax.Array) -> jax.Array:
    """A product is summed in float32, and then rounded to the type of its factors.

    Asked for it unrounded, XLA with oneDNN would make the factors float32 too.
    """
    return lax.dot_general(left, right, (((1,), (1,)), ((0,), (0,))))
