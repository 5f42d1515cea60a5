"""Walks through a JAX program, and adds each of its primitives to an ONNX graph."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend import core

from raunet_jax.runs.onnx import elementwise, layers, reductions, shapes
from raunet_jax.runs.onnx.graph import Graph, NotConvertible, Value, is_variable

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"}


def translate(graph: Graph, program: Any, inputs: Sequence[Value]) -> list[Value]:
    """The outputs of a jaxpr. One that was broadcast may still need `Graph.expanded`."""
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values = dict(zip(jaxpr.invars, inputs, strict=True))
    values |= dict(zip(jaxpr.constvars, map(np.asarray, constants), strict=True))

    def read(variable: Any) -> Value:
        if isinstance(variable, core.Literal):
            return np.asarray(variable.val, getattr(variable.aval, "dtype", None))
        return values[variable]

    for equation in jaxpr.eqns:
        results = _results(graph, equation, [read(each) for each in equation.invars])
        results = results if equation.primitive.multiple_results else [results]
        values |= dict(zip(equation.outvars, results, strict=True))
    return [read(each) for each in jaxpr.outvars]


def _results(graph: Graph, equation: Any, inputs: list[Value]) -> Any:
    name, parameters = equation.primitive.name, equation.params
    if name in _CALLS:
        return translate(graph, parameters.get("jaxpr") or parameters["call_jaxpr"], inputs)
    if name == "broadcast_in_dim":
        return shapes.broadcast(graph, *inputs, **parameters)
    if name == "convert_element_type" and equation.invars[0].aval.dtype == parameters["new_dtype"]:
        return inputs[0]
    if _is_constant(equation, inputs):
        return _evaluate(equation, _expanded(graph, equation, inputs))
    if name in elementwise.RULES:
        return elementwise.RULES[name](graph, *inputs, **parameters)
    if name in shapes.RULES:
        return shapes.RULES[name](graph, *_expanded(graph, equation, inputs), **parameters)
    if rule := layers.RULES.get(name) or reductions.RULES.get(name):
        inputs, shape = _expanded(graph, equation, inputs), equation.outvars[0].aval.shape
        return rule(graph, *inputs, shape=shape, **parameters)
    raise NotConvertible(f"it uses JAX's operation `{name}`, which has no translation")


def _expanded(graph: Graph, equation: Any, inputs: list[Value]) -> list[Value]:
    pairs = zip(inputs, equation.invars, strict=True)
    return [graph.expanded(value, variable.aval.shape) for value, variable in pairs]


def _is_constant(equation: Any, inputs: list[Value]) -> bool:
    """Whether it depends on the weights alone, and not on the window or the batch size."""
    sizes = [n for each in (*equation.invars, *equation.outvars) for n in each.aval.shape]
    is_fixed = equation.primitive.name != "dim_as_value" and not any(map(is_variable, sizes))
    return is_fixed and all(isinstance(value, np.ndarray) for value in inputs)


def _evaluate(equation: Any, inputs: list[Value]) -> Any:
    results = equation.primitive.bind(*map(jnp.asarray, inputs), **equation.params)
    if equation.primitive.multiple_results:
        return [np.asarray(each) for each in results]
    return np.asarray(results)
