"""A network with its weights and its fixed intensity scale, as an ONNX file."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax.extend.core import InconclusiveDimensionOperation
from onnx import helper, numpy_helper

from raunet_jax.core.pytrees import Variables
from raunet_jax.data.intensities import fixed_scales
from raunet_jax.models.folds import split_folds
from raunet_jax.ops.compiler import plain_xla
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.onnx import OPSET
from raunet_jax.runs.onnx.graph import INPUT, OUTPUT, Graph, Node, NotConvertible, Shape, Tensor
from raunet_jax.runs.onnx.simplify import simplified
from raunet_jax.runs.onnx.translate import translate

_TOLERANCE = 1e-3


def serialise_onnx(spec: ModelSpec, variables: Variables, own: nn.Module | None = None) -> bytes:
    """The file for float32 windows in the scan's own units, in batches of any size."""
    network = spec.model_copy(update={"folds": 1}).build_network(own)
    # Under `jit`, several folds are traced once.
    forward = jax.jit(dataclasses.replace(network, dtype=jnp.dtype("float32")).forward)
    low, high, mean, std = np.array(fixed_scales(spec.plan), np.float32).T

    def logits(folds: list[Variables], window: jax.Array) -> jax.Array:
        if np.isfinite(low).any():
            window = jnp.clip(window, low, high)
        images = (window - mean) / std
        first, *others = (forward(fold, images) for fold in folds)
        return sum(others, first) / len(folds) if others else first

    folds, shape = split_folds(variables, spec.folds), (*spec.window, spec.plan.channels)
    data = to_onnx(logits, folds, shape).SerializeToString()
    if network.is_own:  # The tests have compared ours, but cannot know what this one does.
        window = mean + std * np.random.default_rng(0).standard_normal((2, *shape), np.float32)
        _check_same(data, window, np.asarray(jax.jit(logits)(folds, window)))
    return data


def _check_same(data: bytes, window: np.ndarray, expected: np.ndarray) -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It would report its use to Microsoft.
    import onnxruntime

    session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
    error = np.abs(session.run([OUTPUT], {INPUT: window})[0] - expected).max()
    if not error <= _TOLERANCE * max(1, np.abs(expected).max()):
        raise NotConvertible(f"onnxruntime's logits would differ from JAX's by {error:.2g}")


def to_onnx(function: Callable, weights: Any, shape: Shape) -> onnx.ModelProto:
    """`function(weights, window)`, for a float32 `window` of `[batch, *shape]`."""
    shape = (*jax.export.symbolic_shape("batch"), *shape)
    try:
        with plain_xla():
            program = jax.make_jaxpr(function)(weights, jax.ShapeDtypeStruct(shape, jnp.float32))
    except (TypeError, InconclusiveDimensionOperation) as error:
        raise NotConvertible(
            "it needs the batch size as a number, as `len(x)` does where `x.shape[0]` would not "
            f"({str(error).splitlines()[0]})"
        ) from error
    graph, window = Graph(), Tensor(INPUT, shape, tuple(range(len(shape))))
    (logits,) = translate(graph, program, [*map(np.asarray, jax.tree.leaves(weights)), window])
    logits = graph.expanded(logits, program.out_avals[0].shape)
    last = graph.add("Identity", graph.stored(logits, range(len(logits.shape))))
    model = _model(simplified(graph.nodes, last), window.shape, logits.shape)
    onnx.checker.check_model(model, full_check=True)
    return model


def _model(nodes: dict[str, Node], window: Shape, logits: Shape) -> onnx.ModelProto:
    """The last of `nodes` gives the logits."""
    inputs, outputs = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape[1:]])]
        for name, shape in [(INPUT, window), (OUTPUT, logits)]
    ]
    model = helper.make_model_gen_version(
        helper.make_graph([], "network", inputs, outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="raunet_jax",
    )
    for name, node in nodes.items():
        sources = []
        for place, each in enumerate(node.inputs):
            if isinstance(each, np.ndarray):
                model.graph.initializer.append(numpy_helper.from_array(each, f"{name}_{place}"))
            sources.append(each if isinstance(each, str) else f"{name}_{place}")
        attributes = {key: np.asarray(each).tolist() for key, each in node.attributes.items()}
        model.graph.node.append(
            helper.make_node(node.operator, sources, [name], name, **attributes)
        )
    model.graph.node[-1].output[0] = OUTPUT
    return model
