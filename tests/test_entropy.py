import itertools

import jax
import nibabel
import numpy as np
import pytest
from scipy import ndimage, special

from raunet_jax import entropy
from raunet_jax.data.phantoms import phantom
from raunet_jax.entropy import SIGMAS, multiscale_entropy


def with_scipy(labels, classes, sigmas=SIGMAS, spacing=1):
    def smooth(x, sigma):
        return ndimage.gaussian_filter(x, sigma / np.asarray(spacing))

    levels = [
        np.array([smooth(np.float64(labels == c), s) for c in range(classes)]) for s in sigmas
    ]
    return sum(
        smooth(special.rel_entr(p, q).sum(0), coarse - fine)
        for (fine, p), (coarse, q) in itertools.pairwise(zip(sigmas, levels, strict=True))
    )


def assert_close(labels, classes, **options):
    weights = np.asarray(multiscale_entropy(labels, classes, **options))
    expected = with_scipy(labels, classes, **options)
    assert weights.dtype == np.float32
    assert weights.min() >= 0
    assert np.linalg.norm(weights - expected) < 1e-3 * np.linalg.norm(expected)


def test_a_frame_matches_scipy():
    assert_close(phantom("instruments", (150, 201), 1)[1], 4)


def test_one_pixel_by_the_edge_of_a_large_frame_matches_scipy():
    labels = np.zeros((300, 401), np.uint8)
    labels[297, 150] = 1
    assert_close(labels, 2)


@pytest.mark.parametrize("options", [{}, {"spacing": (0.8, 0.8, 5), "sigmas": (0.5, 1.5, 2, 7)}])
def test_a_volume_matches_scipy(options):
    assert_close(phantom("renal", (33, 30, 21), 0)[1], 6, **options)


def test_a_real_kidney_matches_scipy(real_data):
    labels = np.uint8(nibabel.load(real_data / "kidney_labels/case_00061.nii.gz").dataobj)
    assert_close(labels[:, 200:400:4, 80:440:4], 4, sigmas=SIGMAS[:6])


@pytest.mark.parametrize("value", [0, 1, 255])
def test_a_map_of_one_class_has_no_entropy(value):
    assert np.abs(multiscale_entropy(np.full((40, 50), value, np.uint8), 2)).max() < 1e-5


def test_it_runs_under_jit_and_vmap():
    labels = np.stack([phantom("instruments", (24, 30), seed)[1] for seed in (0, 1)])
    batched = jax.jit(jax.vmap(lambda y: multiscale_entropy(y, 4, sigmas=(1, 2, 4))))(labels)
    np.testing.assert_allclose(batched[1], with_scipy(labels[1], 4, (1, 2, 4)), atol=2e-4)


def test_scans_of_many_shapes_share_a_program():
    before = entropy._sum_terms._cache_size()
    for size in range(30, 60, 3):
        multiscale_entropy(np.eye(size, size + 2, dtype=np.uint8), 2, sigmas=(1, 3))
    assert entropy._sum_terms._cache_size() == before + 1


@pytest.mark.parametrize("options", [{"sigmas": (2, 1)}, {"sigmas": (1,)}, {"spacing": (1,)}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        multiscale_entropy(np.eye(4, dtype=int), 2, **options)
