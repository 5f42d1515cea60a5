import numpy as np
import pytest

from raunet_jax.config.preprocess_settings import PreprocessSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.fingerprint import take_fingerprint
from raunet_jax.data.phantoms import phantom
from raunet_jax.data.plan import make_plan
from raunet_jax.data.preprocess import preprocess_image, preprocess_labels, restore_logits

CLASSES = ClassTable(tuple("abcdef"), tuple((i,) for i in range(6)))
CT, LABELS = phantom("renal", (32, 32, 20), 0)


def plan_for(*scans, modality=None, **settings):
    fingerprints = [take_fingerprint(scan, LABELS, CLASSES) for scan in scans]
    return make_plan(fingerprints, PreprocessSettings(**settings), modality)


def scaled(factor=1, offset=0, spacing=(2, 2, 2)):
    grid = Geometry(LABELS.shape, np.diag([*spacing, 1.0]))
    return Scan(np.float32(CT.array) * factor + offset, grid)


def test_ct_is_clipped_to_its_foreground_and_resampled_to_the_median_spacing():
    plan = plan_for(*(scaled(spacing=(2, 2, z)) for z in (1, 2, 5)))
    assert (plan.normalise, plan.spacing) == ("ct", (2, 2, 2))
    foreground = np.tile(CT.array[LABELS > 0].ravel(), 3)
    low, high = np.percentile(foreground, [0.5, 99.5])
    foreground = foreground.clip(low, high)
    expected = (CT.array.clip(low, high) - foreground.mean()) / foreground.std()
    np.testing.assert_allclose(preprocess_image(scaled(), plan), expected, atol=3e-3)
    assert preprocess_image(scaled(spacing=(2, 2, 5)), plan).shape == (32, 32, 50, 1)


def test_ct_stored_with_an_offset_gives_the_same_input():
    shifted = scaled(offset=1024)
    image = preprocess_image(shifted, plan_for(shifted, modality="ct"))
    np.testing.assert_allclose(image, preprocess_image(scaled(), plan_for(scaled())), atol=3e-3)


def test_mri_of_any_scale_gives_the_same_input():
    faint, bright = scaled(0.08, 90), scaled(1200, 1200 * 1125)
    plan = plan_for(faint, bright)
    assert plan.normalise == "case"
    expected = (CT.array - CT.array.mean()) / CT.array.std()
    for scan in (faint, bright):
        np.testing.assert_allclose(preprocess_image(scan, plan), expected, atol=3e-3)


@pytest.mark.parametrize(("factor", "offset"), [(1 / 1500, 2 / 3), (255 / 1500, 170), (1, 1024)])
def test_ct_in_other_units_is_refused(factor, offset):
    with pytest.raises(InputError, match="units of the training data"):
        preprocess_image(scaled(factor, offset), plan_for(scaled()))


def test_ct_cropped_to_the_kidney_is_accepted():
    crop = CT.array[4:28, 10:22]
    scan = Scan(crop, Geometry(crop.shape[:3], scaled().geometry.affine))
    assert preprocess_image(scan, plan_for(scaled())).shape == crop.shape


def test_a_wrong_spacing_is_refused_before_memory_is_allocated():
    with pytest.raises(InputError, match="spacing in its header"):
        preprocess_image(scaled(spacing=(2000, 2000, 2000)), plan_for(scaled()))


def test_labels_come_back_from_a_finer_grid():
    scan, plan = scaled(spacing=(2, 2, 6)), plan_for(scaled(), spacing=(1, 2, 2))
    one_hot = np.eye(6)[preprocess_labels(LABELS, scan.geometry, plan)]
    back = np.concatenate(list(restore_logits([one_hot.swapaxes(0, 2)], scan.geometry, plan)))
    np.testing.assert_array_equal(back.argmax(-1), scan.geometry.to_slices(LABELS))
