"""JAX's sums, maxima and minima over axes, as ONNX operators."""

import functools
from collections.abc import Callable
from typing import Any

from raunet_jax.runs.onnx.graph import Axes, Graph, Shape, Tensor, integers, is_variable, pick

_LONG_AXIS, _LARGEST_BLOCK = 512, 128


def _extreme(
    graph: Graph, x: Tensor, *, shape: Shape, axes: Axes, operator: str, **_: Any
) -> Tensor:
    name = graph.add(operator, x.name, axes=x.places(axes), keepdims=0) if axes else x.name
    return Tensor(name, shape, _order_without(x, axes))


def _sum(graph: Graph, x: Tensor, *, shape: Shape, axes: Axes, **_: Any) -> Tensor:
    """In stages. A runtime may add one number after another, and over the two million voxels of
    an instance norm, that loses so many digits that logits are off by 0.02."""
    name, stored = x.name, pick(x.shape, x.order)
    for place in sorted(x.places(axes), reverse=True):
        before, size, after = stored[:place], stored[place], stored[place + 1 :]
        while block := _block(size):
            size //= block
            blocks = graph.reshaped(name, stored, (*before, size, block, *after))
            name = graph.add("ReduceSum", blocks, integers([place + 1]), keepdims=0)
            stored = (*before, size, *after)
        name = graph.add("ReduceSum", name, integers([place]), keepdims=0)
        stored = (*before, *after)
    return Tensor(name, shape, _order_without(x, axes))


def _block(size: Any) -> int | None:
    """For a long axis, how many of its numbers to add up first."""
    if is_variable(size) or size <= _LONG_AXIS:
        return None
    return next((n for n in range(_LARGEST_BLOCK, 1, -1) if size % n == 0), None)


def _order_without(x: Tensor, axes: Axes) -> Axes:
    kept = [axis for axis in x.order if axis not in axes]
    return tuple(map(sorted(kept).index, kept))


RULES: dict[str, Callable[..., Tensor]] = {
    "reduce_sum": _sum,
    "reduce_max": functools.partial(_extreme, operator="ReduceMax"),
    "reduce_min": functools.partial(_extreme, operator="ReduceMin"),
}
