"""Multi-scale entropy: pixel weights that stress edges, fine structures and their surroundings.

Each term of the sum is smooth at its own scale and is zero far from the foreground, so it is
computed on a grid as coarse as that scale allows, and only near the foreground's bounding box.
Sizes are rounded up to a few standard ones, so that scans of all shapes share compiled programs.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from raunet_jax.ops.boxes import bounding_box, standard_size
from raunet_jax.ops.gaussian import REACH, gaussian_matrix, separable

SIGMAS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0)

_CELLS_PER_SIGMA = 1.5
_TINY = 1e-30
_OF_ONE_CLASS = 1e-6
_ROUNDING = 1e-6  # The background is what the other classes leave, to this precision.


class _Axis(NamedTuple):
    """One term along one axis: labels to its grid at both scales, and its grid to the output."""

    fine: Any
    coarse: Any
    spread: Any
    start: Any


def multiscale_entropy(
    labels: ArrayLike,
    num_classes: int,
    *,
    sigmas: Sequence[float] = SIGMAS,
    spacing: Sequence[float] | None = None,
) -> jax.Array:
    """`sum over i of G(s[i+1] - s[i]) * KL(G(s[i]) * y || G(s[i+1]) * y)`.

    `y` is the one-hot labels, background included, and `G(s)` is Gaussian smoothing with
    reflecting edges. The logarithm is natural. Under `jit` or `vmap` the foreground's box is not
    known, so a large scan is much faster outside them.

    Args:
      labels: one map of class numbers, `[*spatial]`. Any other number counts as class 0.
      sigmas: the rising scales `s`, in voxels, or in the unit of `spacing` if that is given.
      spacing: the size of a voxel along each axis.

    Returns:
      float32 weights `[*spatial]`, never negative. A map of one class has no entropy, and gives
      1e-6 everywhere: next to nothing beside other maps, and by itself an ordinary loss.

    >>> weights = multiscale_entropy(np.arange(64) // 32, 2)
    >>> bool(weights[31] > weights[0] > 0)
    True
    """
    y: Any = labels if isinstance(labels, jax.core.Tracer) else np.asarray(labels)
    spacing = (1.0,) * y.ndim if spacing is None else spacing
    if y.dtype.kind not in "biu":
        raise TypeError(f"labels must be class numbers of an integer type, not {y.dtype}")
    if len(spacing) != y.ndim or min(spacing) <= 0:
        raise ValueError(f"spacing must be {y.ndim} positive numbers, not {spacing}")
    if len(sigmas) < 2 or any(b <= a for a, b in itertools.pairwise([0, *sigmas])):
        raise ValueError(f"sigmas must be two or more positive, rising numbers, not {sigmas}")

    shape, traced = y.shape, not isinstance(y, np.ndarray)
    box, classes = tuple(slice(0, n) for n in shape), np.arange(1, num_classes)
    padded = shape if traced else tuple(map(standard_size, shape))
    if not traced:
        if y.min() == y.max():
            return jax.device_put(np.full(shape, _OF_ONE_CLASS, np.float32))
        box = bounding_box(y)
        y = y[box]
        classes = np.array([c for c in classes if (y == c).any()], int)
        if not len(classes):
            return jax.device_put(np.full(shape, _OF_ONE_CLASS, np.float32))
        y = np.pad(y, [(0, standard_size(n) - n) for n in y.shape])
    terms = [
        [
            _axis(fine / step, coarse / step, shape[i], padded[i], box[i], y.shape[i])
            for i, step in enumerate(spacing)
        ]
        for fine, coarse in itertools.pairwise(sigmas)
    ]
    present = np.pad(classes, (0, num_classes - len(classes)))
    weights = _sum_terms(y, present, len(classes), terms, padded)
    if isinstance(weights, jax.core.Tracer):
        if traced:
            known = jnp.where(y.astype(int) < num_classes, jnp.maximum(y, 0), 0)
            weights = jnp.where(known.min() == known.max(), _OF_ONE_CLASS, weights)
        return weights[*map(slice, shape)]
    return jax.device_put(np.asarray(weights)[*map(slice, shape)])


def _axis(fine: float, coarse: float, size: int, padded: int, box: slice, width: int) -> _Axis:
    """The matrices' shapes depend on `padded` and `width`, the standard sizes, alone."""
    step = max(1.0, min(fine, coarse - fine) / _CELLS_PER_SIGMA)
    cells, most = (min(n, max(4, math.ceil(n / step))) for n in (size, padded))
    reach, far = math.ceil(REACH * coarse), math.ceil(REACH * (2 * coarse - fine))
    rows = min(most, math.ceil((width + 2 * reach) / step) + 4)
    first = max(0, (box.start - reach) * cells // size)
    out = min(padded, width + 2 * far)
    start = min(max(0, box.start - far), padded - out)

    def window(matrix: np.ndarray, row: int, height: int, column: int, length: int) -> np.ndarray:
        part = matrix[row : row + height, column : column + length]
        return np.pad(part, [(0, height - part.shape[0]), (0, length - part.shape[1])])

    return _Axis(
        window(gaussian_matrix(fine, size, size, cells), first, rows, box.start, width),
        window(gaussian_matrix(coarse, size, size, cells), first, rows, box.start, width),
        window(gaussian_matrix(coarse - fine, size, cells, size), start, out, first, rows),
        start,
    )


def _divergence(p: jax.Array, q: jax.Array, difference: jax.Array) -> jax.Array:
    """`p log(p / q) - (p - q)`. Over the classes this sums to KL, and no term is negative."""
    p, q = jnp.maximum(p, _TINY), jnp.maximum(q, _TINY)
    close = jnp.abs(difference) < q / 2
    log_ratio = jnp.where(close, jnp.log1p(difference / q), jnp.log(p / q))
    return jnp.maximum(p * log_ratio - difference, 0)


def _term(labels: jax.Array, classes: jax.Array, count: jax.Array, term: _Axis) -> jax.Array:
    def add_class(i: jax.Array, sums: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        y = (labels == classes[i]).astype(jnp.float32)
        p, q = separable(y, term.fine), separable(y, term.coarse)
        return sums[0] + _divergence(p, q, p - q), sums[1] + p, sums[2] + q

    zero = lax.full_like(labels, 0, jnp.float32, tuple(len(matrix) for matrix in term.fine))
    kl, p, q = lax.fori_loop(0, count, add_class, (zero, zero, zero))
    background = jnp.maximum(1 - p, _ROUNDING), jnp.maximum(1 - q, _ROUNDING)
    return kl + _divergence(*background, q - p)


@functools.partial(jax.jit, static_argnames="shape")
def _sum_terms(
    labels: jax.Array,
    classes: jax.Array,
    count: jax.Array,
    terms: list[list[_Axis]],
    shape: tuple[int, ...],
) -> jax.Array:
    wide: list[_Axis] = []
    narrow: list[_Axis] = []
    for axes in terms:
        term = _Axis(*zip(*axes, strict=True))
        (wide if tuple(map(len, term.spread)) == shape else narrow).append(term)
    total = jnp.zeros(shape, jnp.float32)
    if wide:  # One product along the first axis adds these up, so that none is stored at full size.
        planes = [separable(_term(labels, classes, count, t), t.spread[1:]) for t in wide]
        matrix = jnp.hstack([term.spread[0] for term in wide])
        total = jnp.tensordot(matrix, jnp.concatenate(planes), 1, precision="highest")
    for term in narrow:
        part = separable(_term(labels, classes, count, term), term.spread)
        part += lax.dynamic_slice(total, term.start, part.shape)
        total = lax.dynamic_update_slice(total, part, term.start)
    return total
