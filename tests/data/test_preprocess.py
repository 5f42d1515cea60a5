import numpy as np
import pytest
from scipy import ndimage, stats

from raunet_jax import io
from raunet_jax.config.preprocess_settings import PreprocessSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.fingerprint import take_fingerprint
from raunet_jax.data.phantoms import phantom
from raunet_jax.data.plan import Extent, Plan, make_plan
from raunet_jax.data.preprocess import (
    check_fit,
    preprocess_image,
    preprocess_labels,
    restore_logits,
)

CLASSES = ClassTable(tuple("abcdef"), tuple((i,) for i in range(6)))
CT, LABELS = phantom("renal", (32, 32, 20), 0)


def plan_for(*scans, modalities=(), **settings):
    fingerprints = [take_fingerprint(scan, LABELS, CLASSES) for scan in scans]
    return make_plan(fingerprints, PreprocessSettings(**settings), modalities)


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
    image = preprocess_image(shifted, plan_for(shifted, modalities=["ct"]))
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
        preprocess_image(scaled(spacing=(2000,) * 3), plan_for(scaled(), check_scale=False))


def test_labels_come_back_from_a_finer_grid():
    scan, plan = scaled(spacing=(2, 2, 6)), plan_for(scaled(), spacing=(1, 2, 2))
    one_hot = np.eye(6)[preprocess_labels(LABELS, scan, plan)]
    back = np.concatenate(list(restore_logits([one_hot.swapaxes(0, 2)], scan, plan)))
    np.testing.assert_array_equal(back.argmax(-1), scan.geometry.to_slices(LABELS))


def padded(scan, value):
    """As a scanner leaves it, with `value` outside a round field of view."""
    x, y = np.mgrid[-1:1:32j, -1:1:32j]
    array = np.where((np.hypot(x, y) > 1)[..., None, None], np.float32(value), scan.array)
    return Scan(array, scan.geometry)


def stacked(*arrays):
    return Scan(np.concatenate(arrays, -1, dtype=np.float32), scaled().geometry)


@pytest.mark.parametrize("padding", [None, -1024, -1500, -2048, -3024, -32768, 0, 3071])
def test_an_offset_is_refused_however_the_scans_are_padded(padding):
    training = scaled() if padding is None else padded(scaled(), padding)
    plan = plan_for(training, modalities=["ct"])
    for scan in (scaled(), padded(scaled(), -3024), padded(scaled(), -2000)):
        for drift in (0, 25, -25):
            check_fit(Scan(scan.array + drift, scan.geometry), plan)
        for offset in (1024, 500, 200, -200, -1024, 32768):
            with pytest.raises(InputError, match=r"preprocess\.check_scale=false"):
                check_fit(Scan(scan.array + offset, scan.geometry), plan)


def test_the_refusal_gives_the_offset():
    with pytest.raises(InputError, match=r"offset by about \+(190|200|210),"):
        check_fit(scaled(offset=200), plan_for(scaled()))


def test_a_model_of_clipped_scans_takes_whole_ones_but_no_other_units():
    clipped = Scan(scaled().array.clip(-125, 275), scaled().geometry)
    plan = plan_for(clipped, modalities=["ct"])
    check_fit(scaled(), plan)
    check_fit(clipped, plan_for(scaled()))
    for array in (clipped.array + 200, clipped.array - 200, (clipped.array + 125) * 255 / 400):
        with pytest.raises(InputError, match="units of the training data"):
            check_fit(Scan(array, clipped.geometry), plan)


def test_scans_in_two_units_are_not_both_learnt_as_usual():
    scans = [scaled(offset=offset) for offset in (0, 0, 0, 200, 200)]
    plan = plan_for(*scans)
    check_fit(scans[0], plan)
    with pytest.raises(InputError, match="offset"):
        check_fit(scans[-1], plan)


def test_a_real_scan_and_its_crops_pass_unless_they_are_offset(real_data):
    scan, labels = (io.read_image(real_data / f"abdomen_ct/{n}.nii.gz") for n in ("ct", "labels"))
    kidney = labels.array[..., 0] == 2
    plan = make_plan([take_fingerprint(scan, np.uint8(kidney), CLASSES)], PreprocessSettings())
    crop = scan.array[ndimage.find_objects(np.uint8(kidney))[0]]
    others = ("slicerio/CTChest4.nrrd", "dicom_ct_totalseg/series")
    for each in (
        Scan(crop, Geometry(crop.shape[:3], scan.geometry.affine)),
        *(io.read_image(real_data / "formats" / name) for name in others),
    ):
        check_fit(each, plan)
        with pytest.raises(InputError, match="units of the training data"):
            check_fit(Scan(each.array + 200, each.geometry), plan)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_real_scan_is_refused_if_it_is_multiplied(real_data, factor):
    scan, labels = (io.read_image(real_data / f"abdomen_ct/{n}.nii.gz") for n in ("ct", "labels"))
    kidney = np.uint8(labels.array[..., 0] == 2)
    plan = make_plan([take_fingerprint(scan, kidney, CLASSES)], PreprocessSettings())
    check_fit(Scan(scan.array.clip(-500, 500), scan.geometry), plan)
    with pytest.raises(InputError, match=f"multiplied by about {factor}.*check_scale"):
        check_fit(Scan(scan.array * factor, scan.geometry), plan)


def test_padding_counts_in_no_statistic():
    labels = LABELS.copy()
    labels[:3, :3] = 1  # They reach out of the field of view.
    scans = [padded(scaled(), value) for value in (-3024, -2048)]
    plans = [make_plan([take_fingerprint(s, labels, CLASSES)], PreprocessSettings()) for s in scans]
    assert plans[0] == plans[1]
    assert plans[0].windows[0].low > -1100
    inside = scans[0].array[scans[0].array > -3024]
    expected = (scans[0].array.clip(inside.min()) - inside.mean()) / inside.std()
    for scan in scans:
        image = preprocess_image(scan, plan_for(scan, normalise="case"))
        np.testing.assert_allclose(image, expected, atol=3e-3)


def test_a_plan_of_format_1_works_as_it_did():
    scan, fields = padded(scaled(), -3024), {"channels": 1, "spacing": [2, 2, 2], "size": None}
    plan = Plan.model_validate(fields | {"normalise": "case", "windows": [], "levels": []})
    expected = (scan.array - scan.array.mean()) / scan.array.std()
    np.testing.assert_allclose(preprocess_image(scan, plan), expected, atol=3e-3)
    fields["windows"] = [{"low": -30, "high": 370, "mean": 170, "std": 100}]
    fields["levels"] = [{"spread": 1350, "tissue": [36, 48]}]
    plan = Plan.model_validate(fields | {"normalise": "ct"})
    expected = (CT.array.clip(-30, 370) - 170) / 100
    np.testing.assert_allclose(preprocess_image(scaled(), plan), expected, atol=3e-3)
    with pytest.raises(InputError, match="units of the training data"):
        check_fit(scaled(offset=1024), plan)


@pytest.mark.parametrize(
    ("given", "schemes"),
    [
        ({}, ("case", "ct", "case")),
        ({"modalities": ["unscaled", "ct", "other"]}, ("none", "ct", "case")),
        (
            {"modalities": ["other"] * 3, "normalise": ["none", "ct", "case"]},
            ("none", "ct", "case"),
        ),
    ],
)
def test_each_channel_has_its_own_scheme(given, schemes):
    prior, mri = 0.8 * (LABELS[..., None] > 0), np.abs(CT.array) * 3.0
    scan = stacked(prior, CT.array, mri)
    plan = plan_for(scan, **given)
    assert plan.normalise == schemes
    assert Plan.model_validate_json(plan.model_dump_json()) == plan
    assert "channel 1 clipped to" in str(plan)
    expected = [
        prior if schemes[0] == "none" else stats.zscore(prior, None),
        preprocess_image(scaled(), plan_for(scaled())),
        stats.zscore(mri, None),
    ]
    np.testing.assert_allclose(preprocess_image(scan, plan), np.concat(expected, -1), atol=3e-3)
    check_fit(stacked(prior, CT.array, 50 * mri), plan)
    with pytest.raises(InputError, match="channel 1 has intensities"):
        check_fit(stacked(prior, CT.array + 1024, mri), plan)


def test_schemes_that_cannot_work_are_refused():
    with pytest.raises(InputError, match="lists 2 schemes, but the cases have 1"):
        plan_for(scaled(), normalise=["ct", "none"])
    with pytest.raises(InputError, match="unscaled"):
        check_fit(scaled(1000), plan_for(scaled(), normalise="none"))


@pytest.mark.parametrize("normalise", ["ct", "case"])
@pytest.mark.parametrize("unit", [1 / 1000, 1 / 25.4, 1 / 10, 10, 1000])
def test_a_header_in_other_units_is_refused(unit, normalise):
    plan = plan_for(scaled(), normalise=normalise)
    with pytest.raises(InputError, match=r"centimetres.*preprocess\.check_scale=false"):
        preprocess_image(scaled(spacing=np.array([2, 2, 3]) * unit), plan)


@pytest.mark.parametrize(
    ("shape", "spacing"),
    [
        ((512, 512, 1800), (1.4, 1.4, 1)),  # The whole body
        ((120, 120, 150), (0.55, 0.55, 0.55)),  # One kidney
        ((512, 512, 12), (0.8, 0.8, 0.5)),  # A few thin slices
        ((24, 256, 256), (8, 1.2, 1.2)),  # Thick sagittal slices
        ((50, 50, 50), (8, 8, 8)),  # Resampled
    ],
)
def test_an_ordinary_extent_passes_in_millimetres_only(shape, spacing):
    extent = Extent.of([(512, 512, 100)], [(0.8, 0.8, 3)])
    plan = Plan(channels=1, normalise="case", spacing=(0.8, 0.8, 3), extent=extent)
    plan.check_extent(shape, spacing)
    plan.shape(shape, spacing)
    with pytest.raises(InputError, match="centimetres"):
        plan.check_extent(shape, np.divide(spacing, 1000))


def test_a_volume_that_resampling_would_flatten_is_refused():
    with pytest.raises(InputError, match="under one voxel thick"):
        preprocess_image(scaled(spacing=(2, 2, 0.002)), plan_for(scaled()))
