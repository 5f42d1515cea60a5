"""An ONNX graph under construction, and the values that flow through it.

ONNX convolves with channels first, and our networks have them last. So a value remembers in which
order its axes are stored, and is transposed only for an operator that needs another.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

INPUT, OUTPUT = "window", "logits"

type Axes = tuple[int, ...]
type Shape = tuple[Any, ...]
"""Its sizes are numbers, or JAX's expressions in the batch size."""


class NotConvertible(Exception):
    """Says why a network cannot be written as ONNX."""


@dataclass(frozen=True)
class Tensor:
    """A value that depends on the input.

    Attributes:
      shape: with the axes in JAX's order.
      order: JAX's axes, in the order in which ONNX stores them.
    """

    name: str
    shape: Shape
    order: Axes

    def places(self, axes: Iterable[int]) -> list[int]:
        """Where these axes are stored."""
        return [self.order.index(axis) for axis in axes]


type Value = Tensor | np.ndarray


@dataclass
class Node:
    """An ONNX operator with one output. An input is another's output, or a constant."""

    operator: str
    inputs: list[str | np.ndarray]
    attributes: dict[str, Any]


class Graph:
    """Nodes by the name of their output, in the order in which they run."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._numbers = itertools.count()

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Appends a node, and returns the name of its output."""
        name = f"node{next(self._numbers)}"
        self.nodes[name] = Node(operator, list(inputs), attributes)
        return name

    def stored(self, value: Value, order: Sequence[int]) -> str | np.ndarray:
        """`value` as a node's input, with its axes in this order."""
        if not isinstance(value, Tensor):
            return value.transpose(order) if value.ndim else value
        if not value.shape or value.order == tuple(order):
            return value.name
        old, new = ([a for a in each if value.shape[a] != 1] for each in (value.order, order))
        if old == new:  # No element moves.
            return self.reshaped(value.name, *(pick(value.shape, o) for o in (value.order, order)))
        return self.add("Transpose", value.name, perm=value.places(order))

    def reshaped(self, data: str | np.ndarray, old: Sequence, new: Sequence) -> str | np.ndarray:
        """A node's input of the stored shape `old`, in the shape `new`."""
        if tuple(old) == tuple(new):
            return data
        sizes = [-1 if is_variable(size) else size for size in new]
        if isinstance(data, np.ndarray):
            return data.reshape(sizes)
        if (node := self.nodes.get(data)) and node.operator == "Reshape":
            data = node.inputs[0]
        if sizes.count(-1) > 1:
            raise NotConvertible("it has the batch size along two axes of an array")
        return self.add("Reshape", data, integers(sizes))

    def expanded(self, value: Value, shape: Shape) -> Value:
        """`value`, repeated along each axis on which it has the size 1 and `shape` has not."""
        if value.shape == shape:
            return value
        if isinstance(value, np.ndarray) and not any(map(is_variable, shape)):
            return np.broadcast_to(value, shape)
        order = order_of(value) or tuple(range(len(shape)))
        sizes = self.add("Concat", *(self._size(shape[axis]) for axis in order), axis=0)
        return Tensor(self.add("Expand", self.stored(value, order), sizes), shape, order)

    def _size(self, size: Any) -> str | np.ndarray:
        if not is_variable(size):
            return integers([size])
        if str(size) != "batch":
            raise NotConvertible(f"it has an array with {size} rows")
        return self.add("Shape", INPUT, end=1)


def order_of(*values: Value) -> Axes:
    """The order of the largest tensor, which is the dearest to transpose."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    if not tensors:
        return tuple(range(max(len(value.shape) for value in values)))
    return max(tensors, key=lambda each: (len(each.shape), -each.shape.count(1))).order


def is_variable(size: Any) -> bool:
    """Whether a size depends on that of the batch."""
    return jax.export.is_symbolic_dim(size)


def integers(values: Iterable[int]) -> np.ndarray:
    """A constant of sizes, axes or indices."""
    return np.array(list(values), np.int64)


def pick[T](items: Sequence[T], axes: Iterable[int]) -> tuple[T, ...]:
    """The items at these places, as when a shape is transposed."""
    return tuple(items[axis] for axis in axes)
