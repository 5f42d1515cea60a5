import functools
import os
import platform
import re
import subprocess
import sys
from types import SimpleNamespace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from raunet_jax.models.layers import Conv
from raunet_jax.models.network import Network
from raunet_jax.models.network_settings import OwnSettings
from raunet_jax.ops import compiler, plain
from raunet_jax.ops.conv import conv
from raunet_jax.ops.cpu import processor


def test_an_option_that_xla_does_not_know_is_left_out(monkeypatch):
    options = compiler._OPTIONS.get(jax.default_backend(), {}) | {"xla_since_renamed": True}
    monkeypatch.setitem(compiler._OPTIONS, jax.default_backend(), options)
    assert compiler.jit(lambda x: x + 1)(1) == 2


@pytest.mark.parametrize(
    ("platform", "capability", "precision"),
    [
        ("gpu", "7.0", "float32"),  # V100
        ("gpu", "7.5", "float32"),  # T4
        ("gpu", "8.0", "bfloat16"),
        ("gpu", "10.0", "bfloat16"),
        ("tpu", None, "bfloat16"),
    ],
)
def test_an_accelerators_precision_is_one_that_the_device_has(
    platform, capability, precision, monkeypatch
):
    device = SimpleNamespace(platform=platform, compute_capability=capability)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert compiler.precision_here(None) == compiler.precision_here("fastest") == precision


@pytest.mark.parametrize(
    ("flags", "fastest"),
    [("avx2 fma", "float32"), ("avx2 avx512f", "float32"), ("avx512f avx512_bf16", "bfloat16")],
)
def test_a_cpu_takes_bfloat16_if_it_has_it_and_the_model_was_not_stored_in_float32(
    flags, fastest, monkeypatch
):
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(platform="cpu")])
    monkeypatch.setattr(compiler, "_has_onednn", lambda: True)
    monkeypatch.setattr(processor, "_description", lambda: {"flags": flags})
    assert compiler.precision_here("fastest") == fastest
    assert compiler.precision_here(None) == compiler.precision_here("float32") == "float32"


@pytest.mark.skipif(
    (sys.platform, platform.machine(), jax.default_backend()) != ("linux", "x86_64", "cpu"),
    reason="XLA has oneDNN only there",
)
def test_every_convolution_of_a_step_goes_to_onednn():
    def total(variables, x):
        return jnp.square(layers.apply(variables, x)).sum()

    layers = nn.Sequential([Conv(4, 3), Conv(4, 3, 2), Conv(4, 4, 2, transposed=True), Conv(2, 2)])
    x = jnp.ones((2, 8, 8, 8, 3))
    step = compiler.jit(jax.grad(total), onednn=True)
    text = step.lower(layers.init(jax.random.key(0), x), x).compile().as_text()
    assert text.count('"__onednn$convolution"') == 7
    assert " convolution(" not in text


@pytest.mark.parametrize("shape", [(8,), (8, 1), (8, 1, 1), (8, 1, 1, 1)])
@pytest.mark.parametrize("ours", [True, False])
def test_a_term_after_a_convolution_is_added_along_its_own_axis(shape, ours):
    """oneDNN would take any vector of the right length for a bias."""
    rng = np.random.default_rng(0)
    x, kernel, term = (rng.standard_normal(s, np.float32) for s in [(8,) * 4, (3, 3, 8, 8), shape])
    convolve = functools.partial(conv if ours else plain.conv, stride=(1, 1), padding=(1, 1))
    got = compiler.jit(lambda x, k, t: convolve(x, k) + t, onednn=ours)(x, kernel, term)
    np.testing.assert_allclose(got, np.array(convolve(x, kernel)) + term, atol=1e-4)


def test_a_relu_after_a_convolution_keeps_nan():
    layer = compiler.jit(lambda x, k: nn.relu(conv(x, k)), onednn=True)
    assert np.isnan(layer(jnp.ones((1, 8, 8, 8)), jnp.full((3, 3, 8, 8), jnp.nan))).all()


@pytest.mark.slow
def test_a_program_cached_on_one_core_does_not_abort_on_more(tmp_path):
    script = """
import jax.numpy as jnp
from raunet_jax.ops import compiler, conv
compiler.cache_compilations()
y = compiler.jit(conv.conv, onednn=True)(jnp.ones((2, 16, 32, 32, 32)), jnp.ones((3, 3, 3, 32, 32)))
assert jnp.allclose(y, 27 * 32)
"""
    for threads in "14":
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PJRT_NPROC": threads}
        subprocess.run([sys.executable, "-c", script], check=True, env=env)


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

    def gradient(dtype, onednn):
        function = jax.grad(functools.partial(total, dtype=dtype))
        return compiler.jit(function, onednn=onednn)(variables, x)["params"]

    wide = gradient(jnp.float32, onednn=True)
    for narrow in (gradient(jnp.bfloat16, onednn) for onednn in (True, False)):
        for name in ("kernel", "bias"):
            np.testing.assert_allclose(narrow[name], wide[name], rtol=0.01)
