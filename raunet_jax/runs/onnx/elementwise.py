"""JAX's primitives that work on each element by itself, as ONNX operators."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from raunet_jax.runs.onnx.graph import Graph, Node, NotConvertible, Tensor, Value, order_of

_ONE = np.ones((), np.float32)
_OPERATORS = {
    **{"div": "Div", "pow": "Pow", "neg": "Neg", "abs": "Abs"},
    **{"exp": "Exp", "log": "Log", "sqrt": "Sqrt", "erf": "Erf", "sin": "Sin", "cos": "Cos"},
    **{"tanh": "Tanh", "logistic": "Sigmoid", "min": "Min", "eq": "Equal", "gt": "Greater"},
    **{"ge": "GreaterOrEqual", "lt": "Less", "le": "LessOrEqual"},
}


def apply(graph: Graph, *values: Value, operator: str, **_: Any) -> Tensor:
    """An operator that broadcasts its inputs."""
    order = order_of(*values)
    shapes = zip(*(value.shape for value in values if value.shape), strict=True)
    shape = tuple(next((size for size in sizes if size != 1), 1) for sizes in shapes)
    return Tensor(graph.add(operator, *(graph.stored(v, order) for v in values)), shape, order)


def _subtract(graph: Graph, x: Value, y: Value) -> Value:
    if isinstance(y, np.ndarray):  # A sum can become part of a convolution's bias.
        return apply(graph, x, np.asarray(-y), operator="Add")
    return apply(graph, x, y, operator="Sub")


def _select(graph: Graph, condition: Value, *cases: Value) -> Value:
    if len(cases) != 2:
        raise NotConvertible("it selects among more than two arrays")
    otherwise, x = cases
    is_sign_of_x = _constant(graph, condition, "GreaterOrEqual", x) == 0
    slope = _constant(graph, otherwise, "Mul", x)
    if isinstance(x, Tensor) and is_sign_of_x and slope is not None:  # `Where` is 25 times slower.
        return Tensor(graph.add("LeakyRelu", x.name, alpha=slope), x.shape, x.order)
    return apply(graph, condition, x, otherwise, operator="Where")


def _constant(graph: Graph, y: Value, operator: str, x: Value) -> float | None:
    """The number `c`, if `y` is `operator(x, c)`."""
    if isinstance(x, Tensor) and isinstance(y, Tensor) and y.order == x.order:
        match graph.nodes.get(y.name):
            case Node(found, [str(name), np.ndarray(size=1) as c]):
                return c.item() if (found, name) == (operator, x.name) else None
    return None


def _commuting(graph: Graph, x: Value, y: Value, *, operator: str, **_: Any) -> Value:
    """Puts any constant second, which is where `_constant` and `simplify` look for one."""
    x, y = (y, x) if isinstance(x, np.ndarray) else (x, y)
    if operator == "Max" and isinstance(y, np.ndarray) and y.size == 1 and y.item() == 0:
        return apply(graph, x, operator="Relu")
    return apply(graph, x, y, operator=operator)


def _convert(graph: Graph, x: Value, *, new_dtype: np.dtype, **_: Any) -> Value:
    if isinstance(x, np.ndarray):
        return x.astype(new_dtype)
    return Tensor(
        graph.add("Cast", x.name, to=helper.np_dtype_to_tensor_dtype(new_dtype)), x.shape, x.order
    )


def _then(first: str, second: str, *others: Value) -> Callable[..., Value]:
    """The rule `second(first(*inputs), *others)`."""
    return lambda graph, *inputs, **_: apply(
        graph, apply(graph, *inputs, operator=first), *others, operator=second
    )


RULES: dict[str, Callable[..., Value]] = {
    **{name: functools.partial(apply, operator=each) for name, each in _OPERATORS.items()},
    "sub": _subtract,
    **{
        name: functools.partial(_commuting, operator=name.title()) for name in ("add", "mul", "max")
    },
    "select_n": _select,
    "convert_element_type": _convert,
    "rsqrt": _then("Sqrt", "Reciprocal"),
    "expm1": _then("Exp", "Sub", _ONE),
    "ne": _then("Equal", "Not"),
    "log1p": lambda graph, x, **_: _then("Add", "Log")(graph, x, _ONE),
    "square": lambda graph, x: apply(graph, x, x, operator="Mul"),
    "integer_pow": lambda graph, x, y: apply(graph, x, np.array(y, np.float32), operator="Pow"),
    "stop_gradient": lambda graph, x: x,
}
