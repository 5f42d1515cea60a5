import numpy as np
import pytest
from nibabel import aff2axcodes
from scipy import ndimage

from raunet_jax.config.data_settings import PhantomSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.phantoms import phantom, phantom_dataset
from raunet_jax.data.phantoms.canvas import Canvas

PARENCHYMA, ARTERY, VEIN, COLLECTING_SYSTEM, MASS = range(1, 6)
SMALL = {"renal": (24, 20, 16), "instruments": (32, 48)}


def pieces(mask):
    return ndimage.label(mask, np.ones((3,) * mask.ndim))[1]


@pytest.fixture(scope="module")
def renal_cases():
    return [phantom("renal", (64, 64, 48), seed) for seed in range(6)]


@pytest.mark.parametrize("kind", SMALL)
def test_cases_depend_only_on_their_index(kind):
    cases, classes, _ = phantom_dataset(PhantomSettings(kind=kind, shape=SMALL[kind], count=3))
    assert [case.name for case in cases] == ["synthetic_000", "synthetic_001", "synthetic_002"]
    assert len({case.group for case in cases}) == 3
    scan, labels = cases[2].read(classes)
    same_scan, same_labels = phantom(kind, SMALL[kind], 2)
    np.testing.assert_array_equal(scan.array, same_scan.array)
    np.testing.assert_array_equal(labels, same_labels)
    assert labels.dtype == np.uint8
    assert labels.shape == scan.geometry.shape == SMALL[kind]
    assert (labels != cases[1].read(classes)[1]).any()


def test_datasets_declare_their_classes_and_modalities():
    _, classes, modalities = phantom_dataset(PhantomSettings(kind="renal", shape=(16, 16, 16)))
    assert classes.names[1:] == ("parenchyma", "artery", "vein", "collecting_system", "mass")
    assert (classes.values, modalities) == (tuple((i,) for i in range(6)), ("ct",))
    _, classes, modalities = phantom_dataset(PhantomSettings(kind="instruments", shape=(16, 16)))
    assert (classes.names, modalities) == (("background", "cannula", "forceps", "knife"), ())


def test_stamps_tell_cases_and_shapes_apart():
    settings = [PhantomSettings(kind="instruments", shape=(n, 32), count=2) for n in (16, 32)]
    assert len({case.stamp() for s in settings for case in phantom_dataset(s)[0]}) == 4


@pytest.mark.parametrize(
    ("kind", "shape"), [("renal", (64, 64)), ("renal", (64, 64, 8)), ("instruments", (32, 32, 32))]
)
def test_a_bad_shape_is_refused_before_any_case_is_read(kind, shape):
    with pytest.raises(InputError, match="sizes of at least 16"):
        phantom_dataset(PhantomSettings(kind=kind, shape=shape))


def test_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="renal, instruments"):
        phantom("liver", (32, 32, 32), 0)


def test_a_ball_has_its_volume_on_an_uneven_grid():
    canvas = Canvas((40, 80, 20), np.zeros(3), np.full(3, 40.0))
    canvas.ball(1, np.zeros(3), 15)
    canvas.ball(1, np.full(3, -100.0), 15)
    assert canvas.voxels.sum() == pytest.approx(4 / 3 * np.pi * 15**3, rel=0.02)


@pytest.mark.parametrize("shape", [(16, 16, 16), (16, 70, 23), (48, 48, 32)])
def test_any_grid_holds_every_class_and_one_artery_tree(shape):
    for seed in range(6):
        _, labels = phantom("renal", shape, seed)
        assert np.unique(labels).tolist() == list(range(6))
        assert pieces(labels == ARTERY) == 1


def test_vessels_branch(renal_cases):
    for _, labels in renal_cases:
        for vessel in (ARTERY, VEIN):
            assert max(pieces(sagittal == vessel) for sagittal in labels) >= 3


def test_renal_phantoms_look_like_arterial_phase_ct(renal_cases):
    for scan, labels in renal_cases:
        assert scan.array.dtype == np.int16
        assert aff2axcodes(scan.geometry.affine) == ("R", "A", "S")
        assert scan.geometry.spacing == (2, 2, 2)
        order = [0, COLLECTING_SYSTEM, MASS, VEIN, PARENCHYMA, ARTERY]
        medians = [np.median(scan.array[labels == number]) for number in order]
        assert np.diff(medians).min() > 25
        aorta, cava = (np.nonzero(labels[..., -1] == v)[0].mean() for v in (ARTERY, VEIN))
        assert aorta < cava, "the aorta lies to the patient's left"


def test_up_to_two_thin_instruments_enter_from_the_edge():
    found = []
    for seed in range(10):
        scan, labels = phantom("instruments", (96, 128), seed)
        assert (scan.array.dtype, scan.array.shape) == (np.uint8, (96, 128, 3))
        assert scan.geometry.affine is None
        kinds = set(labels[labels > 0].tolist())
        assert kinds <= set(np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]].tolist())
        assert (labels > 0).mean() < 0.15
        found.append(kinds)
    assert {len(kinds) for kinds in found} == {0, 1, 2}
    assert set.union(*found[:3]) == {1, 2, 3}
