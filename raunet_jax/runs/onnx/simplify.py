"""Leaves out of a graph what need not run."""

import collections

import numpy as np

from raunet_jax.runs.onnx.graph import Node


def simplified(nodes: dict[str, Node], output: str) -> dict[str, Node]:
    """The nodes that `output` needs, with biases and batch norms folded into the convolutions."""
    uses = collections.Counter([output])
    for name, node in reversed(nodes.items()):
        if uses[name]:
            uses.update(each for each in node.inputs if isinstance(each, str))
    kept: dict[str, Node] = {}
    for name, node in nodes.items():
        if not uses[name]:
            continue
        source = node.inputs[0]
        is_only_use = isinstance(source, str) and source in kept and uses[source] == 1
        if is_only_use and (both := _folded(kept[str(source)], node)):
            node = both
            del kept[str(source)]
        kept[name] = node
    return kept


def _folded(convolution: Node, after: Node) -> Node | None:
    """One node for both, if `after` adds or multiplies by a constant for each channel."""
    if convolution.operator not in ("Conv", "ConvTranspose"):
        return None
    if after.operator not in ("Add", "Mul"):
        return None
    (image, kernel, *rest), constant = convolution.inputs, after.inputs[1]
    if not (isinstance(kernel, np.ndarray) and isinstance(constant, np.ndarray)):
        return None
    kernel_axis = 0 if convolution.operator == "Conv" else 1  # That of the output channels.
    channels = kernel.shape[kernel_axis]
    if constant.shape != (1, channels, *[1] * (kernel.ndim - 2)):
        return None
    bias = np.asarray(rest[0]) if rest else np.zeros(channels, np.float32)
    if after.operator == "Add":
        bias = bias + constant.ravel()
    else:
        kernel, bias = kernel * constant.swapaxes(1, kernel_axis), bias * constant.ravel()
    return Node(convolution.operator, [image, kernel, bias], convolution.attributes)
