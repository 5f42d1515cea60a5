import itertools

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry

ORIENTATIONS = list(
    itertools.product(itertools.permutations(range(3)), itertools.product([1, -1], repeat=3))
)
CLASSES = ClassTable(("a", "b", "c"), ((0,), (1,), (2,)))
LABELS = np.random.default_rng(0).integers(0, 3, (4, 5, 6), np.uint8)


def make_affine(angles=(10, -20, 5), spacing=(0.7, 1.1, 5.0)):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * spacing
    affine[:3, 3] = (-31.5, 12.25, 140)
    return affine


def restore(array, affine, order, signs):
    """The same voxels at the same places, stored in another order."""
    affine = affine[:, [*order, 3]]
    array = array.transpose(order)
    for axis in np.flatnonzero(np.array(signs) < 0):
        array = np.flip(array, axis)
        affine[:, 3] += affine[:, axis] * (array.shape[axis] - 1)
        affine[:, axis] *= -1
    return array, affine


def places(ids, affine):
    """The world position of each of the distinct `ids`, in their rising order."""
    indices = np.indices(ids.shape).reshape(3, -1).T[np.argsort(ids.ravel())]
    return nibabel.affines.apply_affine(affine, indices)


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(
    st.tuples(*[st.integers(1, 5)] * 3),
    st.tuples(*[st.floats(-180, 180)] * 3),
    st.tuples(*[st.floats(0.2, 8)] * 3),
)
@example((2, 3, 4), (0, 0, 45), (1, 1, 1))
@example((2, 3, 4), (45, 0, 45), (0.7, 1.3, 5))
@example((2, 3, 4), (40, 35, 42), (1, 2, 3))
def test_all_48_orientations_share_one_canonical_grid(shape, angles, spacing):
    ids = np.arange(np.prod(shape)).reshape(shape)
    affine = make_affine(angles, spacing)
    reference = Geometry(shape, affine)
    for order, signs in ORIENTATIONS:
        array, stored = restore(ids, affine, order, signs)
        geometry = Geometry(array.shape, stored)
        canonical = geometry.to_canonical(array)
        assert canonical.shape == geometry.canonical().shape
        assert np.allclose(places(canonical, geometry.canonical().affine), places(ids, affine))
        assert np.array_equal(canonical, reference.to_canonical(ids))
        assert np.array_equal(geometry.from_canonical(canonical), array)
        assert geometry.same_grid(reference)


def test_the_canonical_grid_is_ras():
    for order, signs in ORIENTATIONS:
        array, affine = restore(LABELS, make_affine(), order, signs)
        assert np.allclose(Geometry(array.shape, affine).canonical().affine, make_affine())


def test_labels_in_any_orientation_follow_the_image_and_are_written_in_place(tmp_path):
    like = Geometry(LABELS.shape, make_affine())
    for order, signs in ORIENTATIONS:
        array, affine = restore(LABELS, like.affine, order, signs)
        io.write_mask(tmp_path / "m.nii.gz", array, Geometry(array.shape, affine), CLASSES)
        written = nibabel.load(tmp_path / "m.nii.gz")
        assert np.array_equal(written.dataobj, array)
        assert np.allclose(written.affine, affine, atol=1e-4)
        labels, geometry = io.read_labels(tmp_path / "m.nii.gz", CLASSES, like)
        assert np.array_equal(labels, LABELS)
        assert geometry is like


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd"])
def test_lps_copies_lie_where_the_nifti_does(tmp_path, suffix):
    array, affine = restore(LABELS, make_affine(), (2, 0, 1), (1, -1, 1))
    nibabel.save(nibabel.Nifti1Image(array, affine), tmp_path / "a.nii")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nii"), tmp_path / f"a{suffix}", True)
    scan = io.read_image(tmp_path / f"a{suffix}")
    assert np.array_equal(scan.array[..., 0], array)
    assert np.allclose(scan.geometry.affine, affine, atol=1e-4)


def test_rounded_headers_are_accepted_and_other_grids_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Image(LABELS, make_affine().round(3)), tmp_path / "m.nii")
    labels, _ = io.read_labels(tmp_path / "m.nii", CLASSES, Geometry(LABELS.shape, make_affine()))
    assert np.array_equal(labels, LABELS)
    shifted = make_affine()
    shifted[0, 3] += 0.5
    for like in (
        Geometry(LABELS.shape, shifted),
        Geometry(LABELS.shape, make_affine(spacing=(0.7, 1.1, 4))),
        Geometry((4, 5, 7), make_affine()),
        Geometry((4, 5)),
    ):
        with pytest.raises(InputError, match=r"m\.nii.*different grid.*4x5x6 voxels") as error:
            io.read_labels(tmp_path / "m.nii", CLASSES, like)
        assert str(like) in str(error.value)


def test_channels_may_differ_in_axis_order_but_not_in_grid(tmp_path):
    paths = [tmp_path / "a_0000.nii", tmp_path / "a_0001.nii"]
    nibabel.save(nibabel.Nifti1Image(LABELS.astype(np.int32), make_affine()), paths[0])
    turned = restore(LABELS / np.float32(2), make_affine(), (1, 2, 0), (-1, 1, -1))
    nibabel.save(nibabel.Nifti1Image(*turned), paths[1])
    scan = io.read_image(paths)
    assert scan.array.dtype == np.float32
    assert np.array_equal(scan.array, np.stack([LABELS, LABELS / 2], -1))
    nibabel.save(nibabel.Nifti1Image(LABELS, np.eye(4)), paths[1])
    with pytest.raises(InputError, match=r"a_0001.*different grid from .*a_0000"):
        io.read_image(paths)


def test_a_sheared_affine_reaches_the_mask(tmp_path):
    affine = make_affine()
    affine[0, 2] += 0.02
    nibabel.save(nibabel.Nifti1Image(LABELS, affine), tmp_path / "a.nii")
    geometry = io.read_image(tmp_path / "a.nii").geometry
    io.write_mask(tmp_path / "m.nii.gz", LABELS, geometry, CLASSES)
    assert np.array_equal(nibabel.load(tmp_path / "m.nii.gz").affine, affine.astype(np.float32))
