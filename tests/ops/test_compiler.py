import functools
import re
from types import SimpleNamespace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from raunet_jax.models.layers import Conv
from raunet_jax.models.network import Network
from raunet_jax.models.network_settings import OwnSettings
from raunet_jax.ops import compiler


def test_an_option_that_xla_does_not_know_is_left_out(monkeypatch):
    options = compiler._OPTIONS.get(jax.default_backend(), {}) | {"xla_since_renamed": True}
    monkeypatch.setitem(compiler._OPTIONS, jax.default_backend(), options)
    assert compiler.jit(lambda x: x + 1)(1) == 2


@pytest.mark.parametrize(
    ("platform", "capability", "precision"),
    [
        ("cpu", None, "float32"),
        ("gpu", "7.0", "float32"),  # V100
        ("gpu", "7.5", "float32"),  # T4
        ("gpu", "8.0", "bfloat16"),
        ("gpu", "10.0", "bfloat16"),
        ("tpu", None, "bfloat16"),
    ],
)
def test_the_usual_precision_is_one_that_the_device_has(
    platform, capability, precision, monkeypatch
):
    device = SimpleNamespace(platform=platform, compute_capability=capability)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert compiler.usual_precision() == precision


class Mixed(nn.Module):
    @nn.compact
    def __call__(self, images, train=False):
        x = Conv(4, 2, 2, transposed=True)(Conv(4, 3, 2)(images))
        return nn.Dense(2, dtype=images.dtype)(nn.Conv(4, (3, 3), dtype=images.dtype)(x))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_float32_is_float32_on_an_accelerator(platform):
    network = Network.build(OwnSettings(name="own"), (8, 8, 3), 2, "float32", Mixed())
    gradient = jax.jit(jax.grad(lambda v, x: jnp.square(network.forward(v, x)).sum()))
    exported = jax.export.export(gradient, platforms=[platform])
    text = exported(network.shapes(), jnp.zeros((1, 8, 8, 3))).mlir_module()
    products = re.findall(r"stablehlo.(?:convolution|dot_general).*", text)
    assert len(products) >= 11
    assert all("HIGHEST" in line for line in products)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ((2, 543, 959, 32), Conv(11, 2, padding=1)),
        ((2, 544, 960, 3), Conv(64, 7, 2)),
        ((2, 272, 480, 16), Conv(16, 4, 2, transposed=True)),
        ((2, 67, 67, 67, 32), Conv(6, 1)),
        ((1, 67, 67, 67, 16), Conv(16, 3)),
    ],
)
def test_gradients_in_bfloat16_are_within_a_percent_at_real_sizes(shape, layer):
    """Inputs of one sign make the sums grow, as they do after a ReLU."""
    x = np.random.default_rng(0).random(shape, np.float32)
    variables = jax.jit(layer.init)(jax.random.key(0), x[:1, *[slice(8)] * (len(shape) - 2)])

    def total(variables, x, dtype):
        return layer.apply(variables, x.astype(dtype)).astype(jnp.float32).sum()

    narrow, wide = (
        compiler.jit(jax.grad(functools.partial(total, dtype=dtype)))(variables, x)["params"]
        for dtype in (jnp.bfloat16, jnp.float32)
    )
    for name in ("kernel", "bias"):
        np.testing.assert_allclose(narrow[name], wide[name], rtol=0.01)
