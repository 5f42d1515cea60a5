"""A scan has its true spacing, and its outputs lie on it in nibabel and in SimpleITK."""

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import CORNER, PIXELS, write_enhanced
from etils import epath
from hypothesis import example, given, settings
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from raunet_jax import io
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.core.shear import straightening

CLASSES = ClassTable(("a", "b", "c"), ((0,), (1,), (2,)))
LABELS = np.random.default_rng(0).integers(0, 3, (4, 5, 6), np.uint8)
SPACING = (1.5, 1.25, 10)
TRUE = from_matvec(np.diag([-1.5, -1.25, 10]), (7, -8, 9))
UNIT = np.diag([-1.0, -1, 1, 1])
LPS_TO_RAS = np.diag([-1, -1, 1, 1])
seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def save(path, qform, qform_code, sform, sform_code, unit="mm"):
    header = nibabel.Nifti1Header()
    header.set_qform(qform, qform_code)
    header.set_sform(sform, sform_code)
    header.set_xyzt_units(unit)
    nibabel.save(nibabel.Nifti1Image(LABELS, None, header), path)
    return path


def itk_affine(path):
    image = sitk.ReadImage(path)
    rank = image.GetDimension()
    axes = np.reshape(image.GetDirection(), (rank, rank)) * image.GetSpacing()
    return LPS_TO_RAS @ from_matvec(axes[:3, :3], image.GetOrigin()[:3])


def write_outputs(folder, labels, geometry):
    paths = folder / "m.nii.gz", folder / "m.probabilities.nii.gz"
    io.write_mask(paths[0], labels, geometry, CLASSES)
    io.write_probabilities(paths[1], 255 * np.eye(3, dtype=np.uint8)[labels], geometry)
    return paths


@st.composite
def placements(draw):
    angles = draw(st.tuples(*[st.sampled_from([0, 17, -64, 90, 180])] * 3))
    signs = draw(st.tuples(*[st.sampled_from([1, -1])] * 3))
    rotation = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    return from_matvec(rotation * signs * SPACING, draw(st.tuples(*[st.integers(-99, 99)] * 3)))


@seeded
@given(
    placements(),
    st.integers(0, 2),
    placements(),
    st.integers(0, 4),
    st.sampled_from([("mm", 1), ("unknown", 1), ("micron", 1e-3), ("meter", 1e3)]),
)
@example(np.diag([*SPACING, 1]), 1, np.diag([*SPACING, 1]) * [1, 1, -1, 1], 2, ("mm", 1))
def test_outputs_keep_the_forms(tmp_path_factory, qform, qform_code, sform, sform_code, unit):
    folder = tmp_path_factory.mktemp("forms")
    path = save(folder / "a.nii", qform, qform_code, sform, sform_code, unit[0])
    geometry, scan = io.read_image(path).geometry, nibabel.load(path)
    assert np.allclose(geometry.spacing, np.multiply(SPACING, unit[1]))
    assert np.allclose(geometry.affine[:3], scan.affine[:3] * unit[1])
    by_itk = itk_affine(path)
    assert np.allclose(io.as_itk_places(geometry).affine, by_itk, atol=1e-3 * unit[1])
    for output in write_outputs(folder, LABELS, geometry):
        header = nibabel.load(output).header
        assert (header["qform_code"], header["sform_code"]) == (qform_code, sform_code)
        assert np.array_equal(header.get_qform(), scan.header.get_qform())
        assert np.array_equal(header.get_sform(), scan.header.get_sform())
        assert np.array_equal(header.get_best_affine(), scan.affine)
        assert np.allclose(itk_affine(output), by_itk)

    # Labels that were drawn in a program built on ITK belong to the scan.
    sitk.WriteImage(sitk.ReadImage(path), folder / "drawn.nrrd")
    assert np.array_equal(io.read_labels(folder / "drawn.nrrd", CLASSES, geometry)[0], LABELS)


@pytest.mark.parametrize(
    "forms",
    [
        (TRUE, 1, UNIT, 2),
        (TRUE, 1, UNIT, 1),
        (TRUE, 0, UNIT, 2),
        (TRUE, 1, np.diag([1.1, 0.9, 1.2, 1]) @ TRUE, 4),
        (UNIT, 1, TRUE, 2),
        (UNIT, 0, TRUE, 1),
    ],
    ids=["unit sform", "unit scanner", "only pixdim", "registered", "unit qform", "only sform"],
)
def test_the_form_with_the_true_spacing_counts(tmp_path, forms):
    path = save(tmp_path / "a.nii", *forms)
    geometry = io.read_image(path).geometry
    assert np.allclose(geometry.affine[:3, :3], TRUE[:3, :3])
    mask, _ = write_outputs(tmp_path, LABELS, geometry)
    assert np.allclose(itk_affine(mask), itk_affine(path))
    assert np.allclose(io.as_itk_places(geometry).affine, itk_affine(path))
    assert np.allclose(io.read_labels(mask, CLASSES)[1].spacing, SPACING)

    nibabel.save(nibabel.Nifti1Image(LABELS, nibabel.load(path).affine), tmp_path / "drawn.nii")
    assert np.array_equal(io.read_labels(tmp_path / "drawn.nii", CLASSES, geometry)[0], LABELS)


@pytest.mark.parametrize("codes", [(1, 1), (1, 2), (0, 2)])
def test_two_spacings_with_nothing_to_choose_by_are_refused(tmp_path, codes):
    path = save(tmp_path / "a.nii", TRUE, codes[0], TRUE @ np.diag([2, 2, 1, 1]), codes[1])
    with pytest.raises(InputError, match=r"a\.nii: .*3x2\.5x10 in the sform.*1\.5x1\.25x10 in"):
        io.read_image(path)


def test_a_tilted_sform_agrees_with_the_distance_between_its_planes(tmp_path):
    tilted = TRUE.copy()
    tilted[1, 2] = 4
    geometry = io.read_image(save(tmp_path / "a.nii", TRUE, 1, tilted, 1)).geometry
    assert np.allclose(geometry.affine, tilted)
    mask, _ = write_outputs(tmp_path, LABELS, geometry)
    assert np.array_equal(nibabel.load(mask).dataobj, LABELS)
    assert np.allclose(itk_affine(mask), itk_affine(tmp_path / "a.nii"))
    assert np.allclose(io.as_itk_places(geometry).affine, itk_affine(mask))


@pytest.mark.parametrize(
    ("unit", "millimetres"),
    [("mm", 1), ("um", 1e-3), ("µm", 1e-3), ("Microns", 1e-3), ("cm", 10), ("metres", 1e3)],
)
def test_nrrd_and_metaimage_units(tmp_path, unit, millimetres):
    space = {"space": "RAS", "space directions": TRUE[:3, :3].T, "space origin": TRUE[:3, 3]}
    nrrd.write(str(tmp_path / "a.nrrd"), LABELS, space | {"space units": ["@"] * 3})
    data = (tmp_path / "a.nrrd").read_bytes()
    (tmp_path / "a.nrrd").write_bytes(data.replace(b"@", unit.encode(), 3))
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nrrd"), tmp_path / "a.mha")
    data = (tmp_path / "a.mha").read_bytes()
    field = f"DistanceUnits = {unit}\nDimSize".encode()
    (tmp_path / "a.mha").write_bytes(data.replace(b"DimSize", field, 1))
    for name in ("a.nrrd", "a.mha"):
        affine = io.read_image(tmp_path / name).geometry.affine
        assert np.allclose(affine[:3], TRUE[:3] * millimetres)


def test_units_of_each_axis_and_unknown_ones(tmp_path):
    path = str(tmp_path / "a.nrrd")
    nrrd.write(path, LABELS, {"spacings": [500, 500, 2], "units": ["um", "um", "mm"]})
    assert io.read_image(path).geometry.spacing == pytest.approx((0.5, 0.5, 2))
    nrrd.write(path, LABELS, {"spacings": [1, 1, 2], "units": ["mm", "mm", "ms"]})
    with pytest.raises(InputError, match="'ms', which is no known unit"):
        io.read_image(path)


@pytest.mark.parametrize("degrees", [20, -30])
def test_the_mask_of_a_tilted_series_lies_on_it_in_both(tmp_path, degrees):
    cosine, sine = np.cos(np.radians(degrees)).round(6), np.sin(np.radians(degrees)).round(6)
    (tmp_path / "ct").mkdir()
    write_enhanced(tmp_path / "ct/a", range(6), orientation=[1, 0, 0, 0, cosine, -sine])
    geometry = io.read_image(tmp_path / "ct").geometry
    labels = np.zeros(PIXELS.T.shape, np.uint8)
    labels[0, 0, 0], labels[49, 39, 5] = 1, 2
    far = CORNER + [49 * 0.75, 39 * 0.5 * cosine, 10 - 39 * 0.5 * sine]  # noqa: RUF005
    mask, probabilities = write_outputs(tmp_path, labels, geometry)
    written = np.asarray(nibabel.load(mask).dataobj)
    assert np.array_equal(nibabel.load(probabilities).get_fdata().round(3), np.eye(3)[written])
    for affine in (nibabel.load(mask).affine, itk_affine(mask), itk_affine(probabilities)):
        for value, place in {1: CORNER, 2: far}.items():
            (found,) = apply_affine(LPS_TO_RAS @ affine, np.argwhere(written == value))
            assert np.linalg.norm(found - place) <= 0.26

    # It serves as the series' label, and is scored against a truth on the tilted grid.
    assert np.array_equal(io.read_labels(mask, CLASSES, geometry)[0], labels)
    truth = nibabel.Nifti1Image(labels, geometry.affine).slicer[:, ::-1]
    nibabel.save(truth, tmp_path / "truth.nii")
    _, grid = io.read_labels(mask, CLASSES)
    scored, _ = io.read_labels(tmp_path / "truth.nii", CLASSES, grid)
    assert np.array_equal(scored[scored != IGNORE], written[scored != IGNORE])
    assert np.array_equal(np.bincount(scored.ravel())[:3], np.bincount(labels.ravel()))
    maps = list(io.read_class_probabilities(epath.Path(mask), grid, 3))
    assert np.array_equal(np.argmax(maps, 0), written)


@seeded
@given(placements(), st.tuples(*[st.floats(-0.4, 0.4)] * 3), st.permutations(range(3)))
def test_straightening_moves_no_voxel_far_and_is_undone_exactly(affine, slants, order):
    shear = np.eye(4)
    shear[np.triu_indices(3, 1)] = slants
    ids = 1 + np.arange(9 * 8 * 7).reshape(9, 8, 7)
    sheared = Geometry(ids.shape, (shear @ affine)[:, [*order, 3]])
    if way := straightening(sheared):
        axes = way.straight.affine[:3, :3] / way.straight.spacing
        assert np.allclose(axes.T @ axes, np.eye(3))
        straight = way.apply(ids, 0)
        assert np.array_equal(way.undo(straight), ids)
        to_straight = np.linalg.solve(way.straight.affine, sheared.affine)
        exact = apply_affine(to_straight, np.argwhere(ids))
        found = np.argwhere(straight)[np.argsort(straight[straight > 0])]
        assert np.abs(found - exact).max() < 0.52


def test_an_oblique_grid_is_not_straightened():
    rotation = Rotation.from_euler("xyz", (17, -40, 5), degrees=True).as_matrix().round(5)
    assert straightening(Geometry((512, 512, 300), from_matvec(rotation * SPACING))) is None
