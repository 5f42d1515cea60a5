"""JAX's convolutions, pooling and matrix products, as ONNX operators.

Each rule is given the `shape` of its result, which JAX has worked out already.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from raunet_jax.runs.onnx.graph import (
    Axes,
    Graph,
    NotConvertible,
    Shape,
    Tensor,
    Value,
    pick,
)


def _convolve(
    graph: Graph, x: Value, kernel: Value, *, shape: Shape, dimension_numbers: Any, **sizes: Any
) -> Tensor:
    image_order, kernel_order, order = dimension_numbers
    image, size = graph.stored(x, image_order), pick(kernel.shape, kernel_order[2:])
    strides, dilations = sizes["window_strides"], sizes["rhs_dilation"]
    padding, groups = np.transpose(sizes["padding"]), sizes["feature_group_count"]
    common = {"kernel_shape": size, "dilations": dilations, "group": groups}
    if padding.min() < 0 or sizes["batch_group_count"] > 1:
        raise NotConvertible("it has a convolution with negative padding or groups of samples")
    if max(sizes["lhs_dilation"]) == 1:
        weights = graph.stored(kernel, kernel_order)
        name = graph.add("Conv", image, weights, strides=strides, pads=padding.ravel(), **common)
        return Tensor(name, shape, order)

    # JAX pads the spread-out input, and ONNX crops the full output.
    cropped = np.multiply(np.subtract(size, 1), dilations) - padding
    if not isinstance(kernel, np.ndarray) or max(groups, *strides) > 1 or cropped[0].min() < 0:
        raise NotConvertible("it has a transposed convolution of an unusual kind")
    weights = np.flip(kernel, kernel_order[2:]).transpose(kernel_order).swapaxes(0, 1)
    common |= {"pads": cropped.clip(0).ravel(), "output_padding": (-cropped[1]).clip(0)}
    name = graph.add("ConvTranspose", image, weights, strides=sizes["lhs_dilation"], **common)
    return Tensor(name, shape, order)


def _pool(graph: Graph, x: Value, *, shape: Shape, operator: str, **sizes: Any) -> Tensor:
    size, strides, padding = sizes["window_dimensions"], sizes["window_strides"], sizes["padding"]
    is_dilated = max(*sizes["base_dilation"], *sizes["window_dilation"]) > 1
    if is_dilated or any((size[a], strides[a], padding[a]) != (1, 1, (0, 0)) for a in (0, -1)):
        raise NotConvertible("it pools with dilation, or over samples or channels")
    order, pads = _channels_first(len(shape)), np.transpose(padding[1:-1]).ravel()
    window = {"kernel_shape": size[1:-1], "strides": strides[1:-1], "pads": pads}
    if operator == "MaxPool":
        return Tensor(graph.add(operator, graph.stored(x, order), **window), shape, order)
    mean = graph.add(operator, graph.stored(x, order), count_include_pad=1, **window)
    return Tensor(graph.add("Mul", mean, np.array(math.prod(size), np.float32)), shape, order)


def _channels_first(rank: int) -> Axes:
    """ONNX's order for `[batch, *spatial, channels]`."""
    return (0, rank - 1, *range(1, rank - 1))


def _dot(
    graph: Graph, x: Value, y: Value, *, shape: Shape, dimension_numbers: Any, **_: Any
) -> Tensor:
    (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers
    is_matrix = len(x.shape) == 2 and x_summed == (1,) and not x_batch
    if is_matrix and isinstance(x, np.ndarray) and isinstance(y, Tensor):
        return _along(graph, x, y, y_summed[0], shape)
    x_free, y_free = _others(x, *x_summed, *x_batch), _others(y, *y_summed, *y_batch)
    left, rows = _matrices(graph, x, x_batch, x_free, x_summed)
    right, columns = _matrices(graph, y, y_batch, y_summed, y_free)
    product = graph.reshaped(graph.add("MatMul", left, right), (*rows[:-1], columns[-1]), shape)
    return Tensor(str(product), shape, tuple(range(len(shape))))


def _others(x: Value, *axes: int) -> Axes:
    return tuple(axis for axis in range(len(x.shape)) if axis not in axes)


def _matrices(
    graph: Graph, x: Value, batch: Axes, rows: Axes, columns: Axes
) -> tuple[str | np.ndarray, Shape]:
    """`x` as `[*batch, rows, columns]`, and that shape."""
    order = (*batch, *rows, *columns)
    shape = (*pick(x.shape, batch), *(math.prod(pick(x.shape, each)) for each in (rows, columns)))
    return graph.reshaped(graph.stored(x, order), pick(x.shape, order), shape), shape


def _along(graph: Graph, matrix: np.ndarray, x: Tensor, axis: int, shape: Shape) -> Tensor:
    """Multiplies one axis by `matrix` where it is stored. That is how our networks interpolate."""
    (place,), stored = x.places([axis]), pick(x.shape, x.order)
    order = tuple(0 if each == axis else each + (each < axis) for each in x.order)
    if place == len(stored) - 1:
        return Tensor(graph.add("MatMul", x.name, matrix.T), shape, order)
    outer, inner = stored[:place], math.prod(stored[place + 1 :])
    flat = graph.reshaped(x.name, stored, (*outer, stored[place], inner))
    product = graph.add("MatMul", matrix, flat)
    name = graph.reshaped(product, (*outer, len(matrix), inner), pick(shape, order))
    return Tensor(str(name), shape, order)


RULES: dict[str, Callable[..., Tensor]] = {
    "conv_general_dilated": _convolve,
    "dot_general": _dot,
    "reduce_window_max": functools.partial(_pool, operator="MaxPool"),
    "reduce_window_sum": functools.partial(_pool, operator="AveragePool"),
}
