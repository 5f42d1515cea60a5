"""The GPU's paths are ordinary JAX, so any device can check that they compute the right thing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from raunet_jax.models.layers import ConvBlock
from raunet_jax.ops import compiler, plain, pyramid
from raunet_jax.ops.gpu import lowering, pooling
from raunet_jax.ops.gpu import pyramid as gpu_pyramid
from raunet_jax.ops.relu import relu

RNG = np.random.default_rng(0)


def assert_same(ours, theirs, *arguments):
    def with_gradients(function, *arguments):
        y, pull = jax.vjp(function, *arguments)
        return y, pull(jnp.cos(jnp.arange(y.size, dtype=y.dtype)).reshape(y.shape))

    with jax.default_matmul_precision("float32"):
        got, expected = jax.jit(lambda *a: [with_gradients(f, *a) for f in (ours, theirs)])(
            *arguments
        )
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5 * np.abs(b).max(), rtol=0)


@pytest.mark.parametrize(
    ("name", "kernel_size", "stride", "padding"),
    [
        ("conv", (7, 7), (2, 2), (3, 3)),
        ("conv", (2, 2), (1, 1), (1, 1)),
        ("conv", (3, 2, 1), (1, 1, 1), (0, 1, 0)),
        ("conv", (7, 3), (1, 1), (3, 1)),  # No longer than its kernel along one axis.
        ("conv_transpose", (4, 3), (2, 2), (1, 0)),
        ("conv_transpose", (2, 2, 1), (2, 2, 1), (0, 0, 0)),
    ],
)
def test_convolutions_and_their_gradients_match_xlas(name, kernel_size, stride, padding):
    assert_same(
        lambda x, k: getattr(lowering, name)(x, k, stride, padding),
        lambda x, k: getattr(plain, name)(x, k, stride, padding),
        RNG.standard_normal((2, *(7, 8, 5)[: len(stride)], 3), np.float32),
        RNG.standard_normal((*kernel_size, 3, 11), np.float32),
    )


def test_a_pointwise_convolution_of_tokens_matches_xlas():
    assert_same(
        lambda x, k: lowering.conv(x, k, (1, 1), (0, 0)),
        lambda x, k: plain.conv(x, k, (1, 1), (0, 0)),
        RNG.standard_normal((2, 1, 9, 3), np.float32),
        RNG.standard_normal((1, 1, 3, 5), np.float32),
    )


def test_a_convolution_of_parts_is_that_of_their_joined_channels():
    sizes = (1, 1, 1), (1, 1, 1)
    assert_same(
        lambda parts, k: lowering.conv_of_parts(parts, k, *sizes),
        lambda parts, k: plain.conv(jnp.concatenate(parts, -1), k, *sizes),
        [RNG.standard_normal((2, 4, 5, 3, n), np.float32) for n in (8, 3, 2)],
        RNG.standard_normal((3, 3, 3, 13, 4), np.float32),
    )


@pytest.mark.parametrize("shape", [(7, 10, 1), (2, 5)])
def test_steps_between_scales_match_the_matrix_products(shape):
    fine = RNG.standard_normal((2, *shape, 3), np.float32)
    assert_same(gpu_pyramid.downsample, pyramid.downsample, fine)
    assert_same(
        lambda x: gpu_pyramid.upsample(x, shape),
        lambda x: pyramid.upsample(x, shape),
        pyramid.downsample(fine),
    )


def test_relu_and_its_gradient_are_jaxs():
    assert_same(relu, jax.nn.relu, np.float32([-7, -1e-30, 0, 1e-30, 0.5, 1, 1.5, 7]))


@pytest.mark.parametrize("size", [(8, 6), (7, 9), (1, 2)])
def test_pooling_gives_a_tie_to_the_same_pixel_as_xla(size):
    x = np.float32(RNG.integers(-2, 2, (2, *size, 5)))
    assert_same(pooling.max_pool, plain.max_pool, x)


@pytest.mark.parametrize("relu", [True, False])
def test_a_block_has_the_gradients_that_jax_would_derive(relu):
    block = ConvBlock(5, 3, use_bias=False, relu=relu)
    x = RNG.standard_normal((3, 6, 7, 2), np.float32)
    with compiler.plain_xla():
        variables = jax.jit(block.init, static_argnums=2)(jax.random.key(0), x, False)
    params = jax.tree.map(lambda p: RNG.standard_normal(p.shape, np.float32), variables["params"])

    def traced_for(target):
        def run(params, x):
            with compiler._TARGET(target):
                return block.apply(variables | {"params": params}, x, True, mutable=True)[0]

        return run

    assert "custom_vjp" in str(jax.make_jaxpr(traced_for("gpu"))(params, x))
    assert_same(traced_for("gpu"), traced_for("plain"), params, x)
