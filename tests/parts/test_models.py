import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from raunet_jax.errors import InputError
from raunet_jax.models import AAM, RAUNet, ResNet34, ResUNet
from raunet_jax.models.pretrained import IMAGENET, resnet34_variables
from raunet_jax.ops.pyramid import downsample, upsample

RNG = np.random.default_rng(0)


def random_variables(model, *inputs):
    """No weight is 0 or 1, so that each one shows in the output."""

    def draw(path, leaf):
        if path[-1].key in ("var", "scale"):
            return RNG.uniform(0.7, 1.3, leaf.shape).astype(np.float32)
        fan_in = np.prod(leaf.shape[:-1]) if leaf.ndim > 1 else 50
        return RNG.standard_normal(leaf.shape, np.float32) / np.float32(fan_in**0.5)

    return jax.tree.map_with_path(draw, jax.eval_shape(model.init, jax.random.key(0), *inputs))


@pytest.mark.parametrize(
    ("options", "count"),
    [({}, 22_057_195), ({"project": True}, 22_144_555), ({"attention": "none"}, 21_796_011)],
)
def test_raunet_has_the_papers_parameter_count(options, count):
    shapes = jax.eval_shape(
        RAUNet(11, **options).init, jax.random.key(0), jnp.zeros((1, 32, 32, 3))
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == count


def test_the_encoder_matches_timm():
    torch = pytest.importorskip("torch")
    parts = ["", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets"]
    for part in [*parts, ".models", ".models.feature_extraction"]:
        # timm imports torchvision, which its ResNet does not use.
        stand_in = mock.MagicMock(__spec__=None, FrozenBatchNorm2d=type("Frozen", (), {}))
        sys.modules.setdefault(f"torchvision{part}", stand_in)
    timm = pytest.importorskip("timm")
    theirs = timm.create_model(IMAGENET.removeprefix("timm/"), pretrained=True, features_only=True)
    images = RNG.standard_normal((2, 97, 128, 3), np.float32)
    with torch.no_grad():
        expected = theirs.eval()(torch.from_numpy(images).permute(0, 3, 1, 2))[1:]
    features = jax.jit(ResNet34().apply)(resnet34_variables(), images)
    for ours, reference in zip(features, expected, strict=True):
        np.testing.assert_allclose(ours, reference.permute(0, 2, 3, 1), atol=1e-4, rtol=0)


def test_the_decoder_matches_pytorch():
    torch = pytest.importorskip("torch")
    F = torch.nn.functional
    model, images = RAUNet(5), RNG.standard_normal((3, 64, 32, 3), np.float32)
    variables = random_variables(model, images)
    forward = jax.jit(
        lambda v: model.apply(v, images, train=True, mutable=True, capture_intermediates=True)
    )
    logits, changed = forward(variables)
    (stages,) = changed["intermediates"]["encoder"]["__call__"]
    p = jax.tree.map(torch.tensor, variables["params"])

    def conv(w, x, **options):
        return F.conv2d(x, w["kernel"].permute(3, 2, 0, 1), w["bias"], **options)

    def up(w, x, **options):
        return F.conv_transpose2d(x, w["kernel"].permute(2, 3, 0, 1), w["bias"], 2, **options)

    def block(w, x, layer=conv, **options):
        x, norm = layer(w["conv"], x, **options), w["norm"]
        return F.batch_norm(x, None, None, norm["scale"], norm["bias"], training=True).relu()

    *skips, x = (torch.tensor(np.array(s)).permute(0, 3, 1, 2) for s in stages)
    for i in range(4):
        w = p[f"decoder{i}"]
        x = block(w["widen"], block(w["up"], block(w["narrow"], x), up, padding=1))
        if skips:
            w, low = p[f"attention{i}"], skips.pop()
            pooled = block(w["high"], x.mean((2, 3), True)) + block(
                w["low"], low.mean((2, 3), True)
            )
            x = x + low * conv(w["mix"], pooled).softmax(1)
    x = conv(p["logits"], conv(p["head_conv"], up(p["head_up"], x).relu()).relu(), padding=1)
    np.testing.assert_allclose(logits, x.permute(0, 2, 3, 1), atol=1e-4)


def test_weights_that_cannot_be_had_are_an_error(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        resnet34_variables(str(tmp_path / "missing.safetensors"))
    save_file({"other": np.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="no ResNet34"):
        resnet34_variables(str(tmp_path / "other.safetensors"))
    with (
        mock.patch("huggingface_hub.hf_hub_download", side_effect=ConnectionError),
        pytest.raises(InputError, match="cannot be downloaded"),
    ):
        resnet34_variables()


def test_aam_refuses_to_train_on_one_sample():
    x = jnp.ones((1, 4, 4, 4, 8))
    with pytest.raises(ValueError, match="batch of 1"):
        AAM().apply(random_variables(AAM(), x, x), x, x, train=True, mutable=True)


def test_each_unit_receives_exactly_the_sum_of_its_ancestors():
    model, images = ResUNet(3, (4, 5, 6), 1), RNG.standard_normal((2, 11, 8, 9, 1), np.float32)
    forward = jax.jit(lambda v: model.apply(v, images, mutable="intermediates"))
    logits, state = forward(random_variables(model, images))
    units = state["intermediates"]
    shapes = [(11, 8, 9), (6, 4, 5), (3, 2, 3)]
    parents = {  # The U-Net's graph, skip connections included.
        "pre0": [],
        "pre1": ["pre0"],
        "pre2": ["pre1"],
        "post2": ["pre2"],
        "post1": ["pre1", "post2"],
        "post0": ["pre0", "post1"],
    }

    def ancestors(name):
        return {a for parent in parents[name] for a in {parent} | ancestors(parent)}

    def total(names, scale):
        def moved(name):
            x, own = units[name]["output"][0], int(name[-1])
            for _ in range(own, scale):
                x = downsample(x)
            for finer in reversed(range(scale, own)):
                x = upsample(x, shapes[finer])
            return x

        return sum(map(moved, names))

    assert units["pre0"]["ancestors"] == (None,)
    for name in list(parents)[1:]:
        expected = total(ancestors(name), int(name[-1]))
        np.testing.assert_allclose(units[name]["ancestors"][0], expected, atol=1e-5)
    np.testing.assert_allclose(logits, total(parents, 0), atol=1e-5)


def test_a_patch_and_a_large_window_give_the_same_logits():
    model, window = ResUNet(2, (4, 4), 1), np.zeros((1, 96, 96, 1), np.float32)
    window[:, 16:48, 16:48] = patch = RNG.standard_normal((1, 32, 32, 1))
    variables, forward = random_variables(model, window), jax.jit(model.apply)
    inner = forward(variables, np.float32(patch))[:, 10:22, 10:22]
    np.testing.assert_allclose(forward(variables, window)[:, 26:38, 26:38], inner, atol=1e-5)


def test_remat_and_bfloat16_keep_the_gradient():
    images = RNG.standard_normal((2, 16, 16, 1), np.float32)
    variables = random_variables(ResUNet(2, (8, 8), 1), images)

    def gradient(remat, dtype):
        def loss(params):
            inputs = {**variables, "params": params}, images.astype(dtype)
            logits, _ = ResUNet(2, (8, 8), 1, remat=remat).apply(*inputs, train=True, mutable=True)
            assert logits.dtype == jnp.float32
            return jnp.mean(logits**2)

        grads = jax.tree.leaves(jax.jit(jax.grad(loss))(variables["params"]))
        assert all(g.dtype == jnp.float32 for g in grads)
        return np.concatenate([g.ravel() for g in grads])

    plain = gradient(False, np.float32)
    np.testing.assert_allclose(gradient(True, np.float32), plain, atol=1e-5)
    assert np.linalg.norm(gradient(False, jnp.bfloat16) - plain) < 0.1 * np.linalg.norm(plain)
