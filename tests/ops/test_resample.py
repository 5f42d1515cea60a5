import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from raunet_jax.core.label_encoding import SOFTMAX
from raunet_jax.ops import resample
from raunet_jax.ops.warp import warp

RNG = np.random.default_rng(0)
SEEDED = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def sizes(most):
    return st.lists(st.integers(1, most), min_size=3, max_size=3)


@SEEDED
@given(source=sizes(9), extra=sizes(12), thickness=st.integers(1, 5), slab=st.integers(1, 500))
def test_enlarging_in_slabs_matches_scipy(source, extra, thickness, slab):
    x, target = RNG.random((*source, 2), np.float32), np.add(source, extra) - 1
    slabs = (x[i : i + thickness] for i in range(0, len(x), thickness))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resample, "_SLAB_PIXELS", slab)
        result = np.concatenate(list(resample.resample_linear(slabs, source, target)))
    expected = ndimage.zoom(x, (*target / source, 1), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_shrinking_matches_pillow(monkeypatch):
    monkeypatch.setattr(resample, "_SLAB_PIXELS", 200)
    x = RNG.random((108, 192), np.float32)
    slabs = resample.slabs_of(x[..., None], x.shape)
    result = np.concatenate(list(resample.resample_linear(slabs, x.shape, (25, 40))))
    expected = Image.fromarray(x).resize((40, 25), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(result[..., 0], expected, atol=1e-5)


def test_labels_are_resampled_like_pillow():
    labels = RNG.integers(0, 9, (31, 17), np.uint8)
    expected = Image.fromarray(labels).resize((41, 13), Image.Resampling.NEAREST)
    np.testing.assert_array_equal(resample.resample_nearest(labels, (13, 41)), expected)


def test_warp_matches_scipy():
    image, labels = RNG.random((7, 8, 9, 1), np.float32), RNG.integers(0, 3, (7, 8, 9), np.uint8)
    points = RNG.uniform(-2, 10, (3, 500)).astype(np.float32)

    def linear(x, outside=0):
        x = np.float64(x)
        return ndimage.map_coordinates(x, points, order=1, mode="grid-constant", cval=outside)

    batch = (np.stack([0 * each, each]) for each in (image, labels, image[..., 0] * 2))
    moved, marks, weights = (each[1] for each in warp(*batch, list(np.stack([points] * 2, 1))))
    np.testing.assert_allclose(moved[:, 0], linear(image[..., 0]), atol=1e-5)
    np.testing.assert_allclose(weights, 2 * moved[:, 0], atol=1e-5)
    votes = [*(linear(labels == c) for c in range(3)), linear(labels * 0, outside=1)]
    np.testing.assert_array_equal(marks, np.array([0, 1, 2, 255])[np.argmax(votes, 0)])


@pytest.mark.parametrize("target", [(61, 90, 77), (8, 90, 30), (20, 24, 30)])
@pytest.mark.parametrize("smoothing", [0, 9])
def test_the_quick_argmax_is_the_argmax_of_the_interpolation(target, smoothing):
    noise = np.random.default_rng(0).standard_normal((20, 24, 30, 4), np.float32)
    logits = ndimage.gaussian_filter(noise, (smoothing,) * 3 + (0,))
    arguments = [logits[:7], logits[7:]], logits.shape[:3], target
    quick = np.concatenate(list(resample.resample_and_decode(*arguments, SOFTMAX.decode_logits)))
    plain = np.concatenate(list(resample.resample_linear(*arguments)))
    assert len(np.unique(quick)) > 1
    np.testing.assert_array_equal(quick, plain.argmax(-1))


@pytest.mark.parametrize(
    ("source", "target", "channels"),
    [((12, 256, 256), (12, 256, 256), 118), ((100, 600, 600), (10, 60, 60), 4)],
)
def test_slabs_are_sized_in_bytes_on_both_grids(source, target, channels):
    logits = np.broadcast_to(np.float32(1), (*source, channels))
    matrices = list(map(resample.linear_matrix, source, target))
    pieces = resample._pieces(resample.slabs_of(logits, source, channels), matrices)
    sizes, rows = zip(*((slab.nbytes, m[0].shape[0]) for slab, m in pieces), strict=True)
    assert sum(rows) == target[0]
    assert max(sizes) < 2**27
