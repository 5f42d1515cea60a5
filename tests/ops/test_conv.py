import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from raunet_jax.models.layers import Conv
from raunet_jax.ops import compiler, pyramid
from raunet_jax.ops import conv as ops
from raunet_jax.ops.cpu import winograd

pytestmark = pytest.mark.slow


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def layout(x):
    spatial = "DHW"[5 - x.ndim :]
    return f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"


def xla_conv(x, kernel, stride, padding):
    stride, padding = (np.broadcast_to(each, x.ndim - 2).tolist() for each in (stride, padding))
    edges = [(p, p) for p in padding]
    return jax.lax.conv_general_dilated(x, kernel, stride, edges, dimension_numbers=layout(x))


def xla_conv_transpose(x, kernel, stride, padding):
    stride, padding = (np.broadcast_to(each, x.ndim - 2).tolist() for each in (stride, padding))
    edges = [(k - 1 - p,) * 2 for k, p in zip(kernel.shape, padding, strict=False)]
    kernel = kernel.swapaxes(-1, -2)
    return jax.lax.conv_transpose(x, kernel, stride, edges, None, layout(x), transpose_kernel=True)


def value_and_gradients(function, x, kernel):
    y, pull = jax.vjp(function, x, kernel)
    return y, *pull(jnp.cos(jnp.arange(y.size, dtype=y.dtype)).reshape(y.shape))


def assert_same(ours, theirs, x, kernel):
    """Under our `jit`, which has oneDNN, and under a user's, which has not."""
    both = jax.jit(lambda x, k: [value_and_gradients(f, x, k) for f in (ours, theirs)])
    for_users, results = both(x, kernel)
    for_us = compiler.jit(functools.partial(value_and_gradients, ours), onednn=True)(x, kernel)
    for got, expected in zip([*for_users, *for_us], 2 * results, strict=True):
        np.testing.assert_allclose(got, expected, atol=2e-5 * np.abs(expected).max(), rtol=0)


@pytest.mark.parametrize(
    ("shape", "kernel_size", "stride", "padding"),
    [
        ((2, 9, 14), 3, 1, 1),
        ((3, 67, 53), 3, 1, 0),  # Several blocks of rows, the last one short.
        ((6, 20, 21), 2, 1, 1),  # Blocks that span images.
        ((2, 13, 16), 7, 2, 3),
        ((2, 9, 8), 3, 2, 1),
        ((1, 1, 2), 3, 1, 1),  # Fewer pixels than channels.
        ((2, 9, 8), 1, 2, 0),
        ((2, 5, 8, 7), 3, 1, 1),
        ((1, 6, 4, 8), 2, 2, 0),
        ((1, 7, 6, 5), 3, 2, 1),
    ],
)
@pytest.mark.parametrize(("cin", "cout"), [(3, 5), (8, 20)])
def test_conv_and_its_gradients_match_xla(shape, kernel_size, stride, padding, cin, cout):
    x, kernel = normal(*shape, cin), normal(*[kernel_size] * (len(shape) - 1), cin, cout, seed=1)
    assert_same(
        lambda x, k: ops.conv(x, k, stride=stride, padding=padding),
        lambda x, k: xla_conv(x, k, stride, padding),
        x,
        kernel,
    )


@pytest.mark.parametrize("height", [2, 13, 24])
def test_a_depthwise_convolution_and_its_gradients_match_xla(height):
    x, kernel = normal(2, height, 9, 5), normal(7, 3, 1, 5, seed=1)
    options = {"dimension_numbers": layout(x), "feature_group_count": 5}
    assert_same(
        lambda x, k: ops.conv(x, k, padding=(3, 1), groups=5),
        lambda x, k: jax.lax.conv_general_dilated(x, k, (1, 1), "SAME", **options),
        x,
        kernel,
    )


@pytest.mark.parametrize(("size", "stride"), [((3, 3, 3), (2, 2, 2)), ((1, 3, 3), (1, 2, 2))])
def test_a_strided_volume_matches_xla_when_no_gradient_is_taken(size, stride):
    x, kernel, padding = normal(2, 7, 6, 5, 8), normal(*size, 8, 4, seed=1), [n // 2 for n in size]
    got = ops.conv(x, kernel, stride=stride, padding=padding)
    np.testing.assert_allclose(got, xla_conv(x, kernel, stride, padding), atol=1e-4)


def test_channels_that_fill_no_whole_vector_match_xla():
    x, kernel = normal(2, 5, 6, 11), normal(3, 3, 11, 4, seed=1)
    assert_same(
        lambda x, k: ops.conv(x, k, padding=1), lambda x, k: xla_conv(x, k, 1, 1), x, kernel
    )


@pytest.mark.parametrize(
    ("shape", "kernel_shape", "padding"),
    [
        ((2, 23, 25, 130), (3, 3, 130, 128), 1),
        ((1, 40, 33, 128), (3, 3, 128, 128), 0),
        ((2, 9, 11, 13, 48), (3, 3, 3, 48, 50), 1),
        ((2, 18, 17, 19, 32), (3, 3, 1, 32, 48), (1, 1, 0)),
    ],
)
def test_winograd_matches_xla(shape, kernel_shape, padding):
    x = normal(*shape)
    assert winograd.pays(x, kernel_shape, (1,))
    assert_same(
        lambda x, k: ops.conv(x, k, padding=padding),
        lambda x, k: xla_conv(x, k, 1, padding),
        x,
        normal(*kernel_shape, seed=1),
    )


@pytest.mark.parametrize(
    ("shape", "kernel_size", "padding"),
    [((2, 5, 6), 4, 1), ((2, 5, 6), 3, 0), ((2, 3, 4, 5), 2, 0)],
)
def test_transposed_conv_and_its_gradients_match_xla(shape, kernel_size, padding):
    assert_same(
        lambda x, k: ops.conv_transpose(x, k, stride=2, padding=padding),
        lambda x, k: xla_conv_transpose(x, k, 2, padding),
        normal(*shape, 3),
        normal(*[kernel_size] * (len(shape) - 1), 3, 5, seed=1),
    )


PER_AXIS = [
    ((1, 3, 3), 1, (0, 1, 1)),
    ((3, 3, 1), (2, 2, 1), (1, 1, 0)),
    ((3, 3, 3), (1, 2, 2), 1),
    ((2, 2, 1), (2, 2, 1), 0),
    ((3, 1, 4), (3, 2, 1), (2, 0, 1)),
    ((1, 5), (1, 1), (0, 2)),
    ((7, 3), (2, 1), (3, 1)),
    ((1, 3), 1, 1),  # More padding than the kernel reaches over.
]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("kernel_size", "stride", "padding"), PER_AXIS)
def test_a_kernel_and_a_stride_for_each_axis_match_xla(kernel_size, stride, padding, transposed):
    ours, theirs = (ops.conv_transpose, xla_conv_transpose) if transposed else (ops.conv, xla_conv)
    assert_same(
        lambda x, k: ours(x, k, stride=stride, padding=padding),
        lambda x, k: theirs(x, k, stride, padding),
        normal(2, *(7, 8, 9)[: len(kernel_size)], 9),
        normal(*kernel_size, 9, 4, seed=1),
    )


@pytest.mark.parametrize("groups", [2, 6])
def test_groups_are_separate_convolutions(groups):
    def separately(x, kernel):
        parts = zip(jnp.split(x, groups, -1), jnp.split(kernel, groups, -1), strict=True)
        return jnp.concatenate([xla_conv(*part, (2, 1), (1, 2)) for part in parts], -1)

    layer = Conv(12, (3, 5), (2, 1), groups=groups, use_bias=False)
    x, kernel = normal(2, 9, 8, 6), normal(3, 5, 6 // groups, 12, seed=1)
    assert_same(lambda x, k: layer.apply({"params": {"kernel": k}}, x), separately, x, kernel)


def test_a_stride_for_another_rank_is_refused():
    with pytest.raises(ValueError, match="each of the 2 spatial axes"):
        ops.conv(normal(1, 4, 4, 1), normal(3, 3, 1, 1), stride=(1, 2, 2))


@pytest.mark.parametrize("shape", [(8, 10), (7, 9)])
def test_max_pool_matches_xla(shape):
    def theirs(x, _):
        padding = ((0, 0), (1, 1), (1, 1), (0, 0))
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)

    assert_same(lambda x, _: ops.max_pool(x), theirs, normal(2, *shape, 3), np.float32(1))


def test_accelerators_keep_the_plain_convolution():
    gradient = jax.jit(jax.grad(lambda k, x: ops.conv(x, k, stride=2, padding=3).sum()))
    for platform, strided in [("cuda", True), ("tpu", True), ("cpu", False)]:
        exported = jax.export.export(gradient, platforms=[platform])
        text = exported(normal(7, 7, 4, 4), normal(8, 128, 128, 4)).mlir_module()
        assert ("stablehlo.while" not in text) == ("rhs_dilate = [2, 2]" in text) == strided


@pytest.mark.parametrize("size", [66, 67])
def test_a_ramp_stays_in_place_between_scales(size):
    ramp = np.arange(size, dtype=np.float32)[None, :, None, None] * np.ones(
        (1, 1, 4, 1), np.float32
    )
    coarse = pyramid.downsample(ramp)
    np.testing.assert_allclose(coarse[0, :33, 0, 0], 2 * np.arange(33) + 0.5)
    np.testing.assert_allclose(pyramid.upsample(coarse, (size, 4))[:, 1:65], ramp[:, 1:65])
