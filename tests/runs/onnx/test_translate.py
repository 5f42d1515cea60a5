"""JAX's own results are the reference for what onnxruntime makes of the translated graph."""

import collections

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from samples import random_variables

from raunet_jax.models import LeanFPN, LeanUNet, RAUNet, ResUNet, TernausNet, UNet
from raunet_jax.models.encoders import convnext, dinov2, resnet, vgg
from raunet_jax.models.nnunet import NnUNet
from raunet_jax.ops.compiler import plain_xla
from raunet_jax.runs.onnx.graph import NotConvertible
from raunet_jax.runs.onnx.network import to_onnx

FRAME, VOLUME = (21, 34, 3), (9, 10, 7, 2)


def small(encoder, widths, **sizes):
    """Two narrow stages, which have every kind of layer."""
    fields = {"widths": widths, "strides": (4, 8), "depths": (1, 1), **sizes}
    return type(encoder.__name__, (encoder,), fields)


NETWORKS = {
    "raunet": (RAUNet(3, project=True, encoder=small(resnet.ResNet34, (8, 16))), FRAME),
    "bottlenecks": (RAUNet(3, "gau", encoder=small(resnet.ResNet50, (16, 32))), FRAME),
    "convnext": (LeanFPN(3, small(convnext.ConvNeXtAtto, (8, 16)), width=8), FRAME),
    "dinov2": (LeanFPN(3, dinov2.DINOv2Small, width=8), FRAME),
    "ternausnet": (TernausNet(3), FRAME),
    "lean_unet": (LeanUNet(3, (4, 8), ((2, 2, 1), 2), ((3, 3, 1), 3)), VOLUME),
    "unet": (UNet(1, (4, 8), depth=1, deep_supervision=True), VOLUME),
    "strided_unet": (UNet(3, (4, 8), depth=1, strided=True), FRAME),
    "resunet": (ResUNet(3, (4, 8), depth=1, attention="aam"), VOLUME),
    "nnunet": (NnUNet(3, (4, 8), (1, (2, 2, 1)), ((3, 3, 1), 3), (1, 1), (1,), True), VOLUME),
}


def assert_same_logits(module, shape):
    """Returns how often each operator is used."""
    windows = np.random.default_rng(1).standard_normal((3, *shape), np.float32)
    with plain_xla():
        variables = random_variables(module, windows)
        expected = np.asarray(jax.jit(module.apply)(variables, windows))
    model = to_onnx(module.apply, variables, shape)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert np.abs(expected[0] - expected[1]).max() > 0.01
    for batch in (1, 3):
        (logits,) = session.run(None, {"window": windows[:batch]})
        np.testing.assert_allclose(logits, expected[:batch], atol=1e-4, strict=True)
    assert {node.domain for node in model.graph.node} == {""}
    return collections.Counter(node.op_type for node in model.graph.node)


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_each_network_gives_its_logits_in_batches_of_any_size(name, monkeypatch):
    monkeypatch.setattr(dinov2, "_WIDTH", 12)
    monkeypatch.setattr(dinov2, "_TRAINED_GRID", 5)
    monkeypatch.setattr(vgg.VGG11, "widths", (4, 4, 8, 8, 8))
    monkeypatch.setattr("raunet_jax.models.ternausnet._DECODER", [(8, 8)] * 5)
    operators = assert_same_logits(*NETWORKS[name])
    # Channels stay first from the input to the output. Only self-attention needs them elsewhere.
    assert operators["Transpose"] <= 2 + (2 * 12 if name == "dinov2" else 0)
    assert not operators["Where"]


def test_batch_norm_becomes_part_of_its_convolution():
    operators = assert_same_logits(UNet(3, (4,), depth=2), FRAME)
    assert operators == {"Transpose": 2, "Conv": 3, "Relu": 2, "Identity": 1}


def test_a_mean_over_two_million_voxels_keeps_its_digits():
    """Most of a CT window is one value, air, so rounding errors add up and do not cancel."""
    window = np.full((1, 128**3, 1), -2.7, np.float32)
    model = to_onnx(lambda _, x: x.mean(1), {}, window.shape[1:])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    np.testing.assert_allclose(session.run(None, {"window": window})[0], -2.7, rtol=5e-6)


class FlaxLayers(nn.Module):
    @nn.compact
    def __call__(self, images):
        x = nn.GroupNorm(2)(nn.Conv(4, (3, 3), kernel_dilation=2)(images))
        x = nn.max_pool(x, (2, 2), (2, 2)) + nn.avg_pool(x, (3, 3), (2, 2), "SAME")
        ups = [nn.ConvTranspose(4, (n, n), (2, 2))(x) for n in (1, 2, 3)]
        ups += [jax.image.resize(x, ups[0].shape, method) for method in ("nearest", "linear")]
        x = nn.remat(nn.Dense)(4)(jnp.concatenate([*ups, jnp.ones_like(ups[0])], -1))
        x = nn.LayerNorm()(x) * jnp.stack(jnp.split(x, 2, -1), -1).reshape(x.shape)
        x = x + nn.MultiHeadAttention(2)(x) + x[:, :1, 2:3] - x.min((1, 2), keepdims=True)
        functions = nn.gelu, nn.silu, nn.elu, nn.softplus, nn.relu6, nn.log_softmax, nn.leaky_relu
        return sum(function(x) for function in functions) / 10


@pytest.mark.slow
def test_the_layers_of_flax_that_a_users_network_may_have():
    assert_same_logits(FlaxLayers(), (6, 8, 3))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: jnp.sort(x, -1), "operation `sort`"),
        (lambda x: x.reshape(len(x), -1), r"`len\(x\)`"),
        (lambda x: x / x.shape[0], "has no translation"),
        (lambda x: x[..., np.array([0, 1]), np.array([1, 0])], "several axes"),
    ],
)
def test_what_has_no_translation_is_named(function, reason):
    with pytest.raises(NotConvertible, match=reason):
        to_onnx(lambda _, x: function(x), {}, FRAME)
