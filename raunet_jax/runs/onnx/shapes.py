"""JAX's primitives that move elements about, as ONNX operators that keep the stored order."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from raunet_jax.runs.onnx.graph import (
    Axes,
    Graph,
    NotConvertible,
    Shape,
    Tensor,
    Value,
    integers,
    order_of,
    pick,
)


def transpose(graph: Graph, x: Tensor, *, permutation: Axes) -> Tensor:
    """It needs no node: the axes are only numbered anew."""
    return Tensor(x.name, pick(x.shape, permutation), tuple(map(permutation.index, x.order)))


def reshape(graph: Graph, x: Value, *, new_sizes: Shape, dimensions: Any = None, **_: Any) -> Value:
    """It needs no transpose if the axes that it joins are stored side by side."""
    if dimensions is not None:
        raise NotConvertible("it transposes within a reshape")
    if isinstance(x, np.ndarray):
        return x.reshape(new_sizes)
    groups = sorted(_groups(x.shape, new_sizes), key=lambda group: x.places(group[0][:1]))
    before, after = (tuple(itertools.chain(*side)) for side in zip(*groups, strict=True))
    name = graph.reshaped(graph.stored(x, before), pick(x.shape, before), pick(new_sizes, after))
    return Tensor(str(name), tuple(new_sizes), after)


def _groups(old: Shape, new: Shape) -> list[tuple[range, range]]:
    """Pairs each run of old axes with the run of new ones that has the same elements."""
    ends = [(0, 0)]
    for i, j in itertools.product(range(1, len(old)), range(1, len(new))):
        if i > ends[-1][0] and j > ends[-1][1] and math.prod(old[:i]) == math.prod(new[:j]):
            ends.append((i, j))
    ends.append((len(old), len(new)))
    return [(range(a, i), range(b, j)) for (a, b), (i, j) in itertools.pairwise(ends)]


def broadcast(
    graph: Graph, x: Value, *, shape: Shape, broadcast_dimensions: Axes, **_: Any
) -> Value:
    """It only inserts axes. Most operators broadcast, and the others get `Graph.expanded`."""
    if list(broadcast_dimensions) != sorted(broadcast_dimensions):
        raise NotConvertible("it transposes within a broadcast")
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return reshape(graph, x, new_sizes=tuple(sizes.get(axis, 1) for axis in range(len(shape))))


def _squeeze(graph: Graph, x: Value, *, dimensions: Axes) -> Value:
    kept = [axis for axis in range(len(x.shape)) if axis not in dimensions]
    return reshape(graph, x, new_sizes=pick(x.shape, kept))


def _sliced(graph: Graph, x: Tensor, parts: dict[int, range]) -> Tensor:
    if not parts:
        return x
    bounds = zip(*((part.start, part.stop, part.step) for part in parts.values()), strict=True)
    starts, stops, steps = map(integers, bounds)
    name = graph.add("Slice", x.name, starts, stops, integers(x.places(parts)), steps)
    shape = tuple(len(parts[axis]) if axis in parts else n for axis, n in enumerate(x.shape))
    return Tensor(name, shape, x.order)


def _slice(
    graph: Graph, x: Tensor, *, start_indices: Shape, limit_indices: Shape, strides: Shape | None
) -> Tensor:
    bounds = zip(start_indices, limit_indices, strides or [1] * len(x.shape), strict=True)
    parts = {a: range(*each) for a, each in enumerate(bounds) if each != (0, x.shape[a], 1)}
    return _sliced(graph, x, parts)


def _gather(
    graph: Graph, x: Tensor, indices: Value, *, dimension_numbers: Any, slice_sizes: Shape, **_: Any
) -> Value:
    """With a variable batch size, JAX writes slices so. Nearest-neighbour resizing is one too."""
    axes, dropped = dimension_numbers.start_index_map, dimension_numbers.collapsed_slice_dims
    if not isinstance(indices, np.ndarray) or dimension_numbers.operand_batching_dims:
        raise NotConvertible("it indexes an array by another that it has computed")
    if indices.ndim == 1:
        starts = dict(zip(axes, indices.tolist(), strict=True))
        parts = {
            axis: range(starts.get(axis, 0), starts.get(axis, 0) + size)
            for axis, size in enumerate(slice_sizes)
            if size != x.shape[axis]
        }
        return _squeeze(graph, _sliced(graph, x, parts), dimensions=dropped)
    others = tuple(axis for axis in range(len(x.shape)) if axis not in axes)
    is_along_one_axis = indices.shape[1:] == (1,) and dimension_numbers.offset_dims == others
    if not is_along_one_axis or pick(slice_sizes, others) != pick(x.shape, others):
        raise NotConvertible("it indexes an array along several axes at once")
    name = graph.add("Gather", x.name, integers(indices[:, 0]), axis=x.places(axes)[0])
    return Tensor(name, _resized(x.shape, axes[0], len(indices)), x.order)


def _split(graph: Graph, x: Tensor, *, sizes: Sequence[int], axis: int) -> list[Tensor]:
    ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [_sliced(graph, x, {axis: range(*each)}) for each in ends]


def _unstack(graph: Graph, x: Tensor, *, axis: int) -> list[Value]:
    parts = _split(graph, x, sizes=[1] * x.shape[axis], axis=axis)
    return [_squeeze(graph, part, dimensions=(axis,)) for part in parts]


def _concatenate(graph: Graph, *parts: Value, dimension: int) -> Tensor:
    order = order_of(*reversed(parts))
    inputs = [graph.stored(part, order) for part in parts]
    shape = _resized(parts[0].shape, dimension, sum(part.shape[dimension] for part in parts))
    return Tensor(graph.add("Concat", *inputs, axis=order.index(dimension)), shape, order)


def _stack(graph: Graph, *parts: Value, axis: int) -> Tensor:
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return _concatenate(graph, *(reshape(graph, x, new_sizes=shape) for x in parts), dimension=axis)


def _pad(graph: Graph, x: Tensor, fill: Value, *, padding_config: Sequence[Axes]) -> Tensor:
    before, after, between = zip(*padding_config, strict=True)
    if any(between):
        raise NotConvertible("it pads between elements")
    if not any(before + after):
        return x
    pads = integers(pick(before, x.order) + pick(after, x.order))
    shape = tuple(n + int(a + b) for n, a, b in zip(x.shape, before, after, strict=True))
    return Tensor(graph.add("Pad", x.name, pads, graph.stored(fill, ())), shape, x.order)


def _resized(shape: Shape, axis: int, size: Any) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


RULES: dict[str, Callable[..., Any]] = {
    "transpose": transpose,
    "reshape": reshape,
    "squeeze": _squeeze,
    "slice": _slice,
    "gather": _gather,
    "split": _split,
    "unstack": _unstack,
    "concatenate": _concatenate,
    "stack": _stack,
    "pad": _pad,
}
