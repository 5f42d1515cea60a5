"""SEG and RTSTRUCT files as labels. highdicom writes the former; Matplotlib fills the latter."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import AXIAL, square, write_contours, write_scan, write_seg
from matplotlib.path import Path as Outline
from pydicom import uid
from scipy.spatial.transform import Rotation

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.data.label_formats import open_labels

SHAPE = (23, 19, 8)  # A frame of bits then ends within a byte.
OBLIQUE = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix().T[:2].ravel()
TWO_STEPS = [0, 2, 4, 6, 12, 18, 24, 30]
KIDNEY, TUMOUR = np.zeros((2, *SHAPE), bool)
KIDNEY[3:15, 3:15, 2:6], TUMOUR[6:9, 6:9, 3:5] = True, True
BOTH = KIDNEY + TUMOUR.astype(int)
SQUARES = {
    "tumour": [(n, square(6, 9)) for n in (3, 4)],
    "kidney": [(n, square(3, 15)) for n in range(2, 6)],
}


def table(order=("kidney", "tumour"), background=(0,), kidney=("kidney",)):
    values = (background, kidney, ("tumour",))
    return ClassTable(("background", "kidney", "tumour"), values, segment_order=order)


@pytest.fixture
def scan(tmp_path):
    def make(name="ct", shape=SHAPE, **options):
        sources = write_scan(tmp_path / name, np.zeros(shape), **options)
        return sources, io.read_image(tmp_path / name).geometry

    return make


@pytest.fixture
def path(tmp_path):
    return tmp_path / "labels"


def read(path, grid, classes=None):
    return open_labels(path).read(classes or table(), grid)


@pytest.mark.parametrize("orientation", [AXIAL, OBLIQUE], ids=["axial", "oblique"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("BINARY", {}),
        ("BINARY", {"omit_empty_frames": False}),
        ("FRACTIONAL", {"transfer_syntax_uid": uid.RLELossless}),
        ("LABELMAP", {}),
    ],
)
def test_a_seg_gives_the_mask_that_was_written(scan, path, orientation, kind, options):
    sources, grid = scan(orientation=orientation)
    masks = {"tumour": TUMOUR, "kidney": KIDNEY & ~TUMOUR if kind == "LABELMAP" else KIDNEY}
    if kind == "FRACTIONAL":
        masks = {name: np.where(mask, 0.55, 0.45) for name, mask in masks.items()}
    write_seg(path, sources, masks, kind, **options)
    assert np.array_equal(read(path, grid), BOTH)
    assert open_labels(path).values().counts().items() >= {"tumour": TUMOUR.sum()}.items()
    turned = grid.with_axes("SAL")
    expected = turned.from_canonical(grid.to_canonical(BOTH))
    assert np.array_equal(read(path, turned), expected)


def test_overlaps_need_an_order_unless_they_change_no_class(scan, path):
    sources, grid = scan()
    write_seg(path, sources, {"kidney": KIDNEY, "tumour": TUMOUR})
    with pytest.raises(InputError, match=r"in 18 voxels(?s:.*)segment_order"):
        read(path, grid, table(order=()))
    assert np.array_equal(read(path, grid, table(order=("tumour", "kidney"))), KIDNEY)
    one = ClassTable(("background", "both"), ((0,), ("kidney", "tumour")))
    assert np.array_equal(read(path, grid, one), KIDNEY)


def test_a_segment_that_is_background_cuts_no_hole_and_an_undeclared_one_is_refused(scan, path):
    sources, grid = scan()
    write_seg(path, sources, {"kidney": KIDNEY, "PTV": TUMOUR})
    assert np.array_equal(read(path, grid, table(("kidney", "PTV"), (0, "PTV"))), KIDNEY)
    with pytest.raises(InputError, match=r'undeclared label values: "PTV" \(18 voxels'):
        read(path, grid)


@pytest.mark.parametrize(
    ("crop", "zoom"), [((2, 1, 1), (1, 1, 1)), ((0, 0, 0), (3, 3, 2)), ((1, 2, 0), (1, 1, 3))]
)
def test_a_seg_on_a_grid_of_its_own(scan, path, crop, zoom):
    hd = pytest.importorskip("highdicom")
    sources, grid = scan(shape=(24, 24, 12))
    coarse = np.random.default_rng(0).random((6, 7, 4)) > 0.5
    affine = np.diag([-1, -1, 1, 1]) @ grid.affine
    affine[:3, 3] += affine[:3, :3] @ (crop + (np.array(zoom) - 1) / 2)
    affine[:3, :3] *= zoom
    volume = hd.Volume(coarse.T, affine[:, [2, 1, 0, 3]], "PATIENT")
    volume_options = {
        "plane_positions": volume.get_plane_positions(),
        "plane_orientation": volume.get_plane_orientation(),
        "pixel_measures": volume.get_pixel_measures(),
    }
    write_seg(path, sources, {"kidney": coarse}, **volume_options)
    fine, expected = np.kron(coarse, np.ones(zoom)), np.zeros(grid.shape)
    expected[*(slice(n, n + size) for n, size in zip(crop, fine.shape, strict=True))] = fine
    assert np.array_equal(read(path, grid), expected)


def test_a_slice_thicker_than_its_step_marks_no_neighbour(scan, path):
    sources, grid = scan(SliceThickness=7)
    lesion = TUMOUR & (np.arange(8) == 3)
    write_seg(path, sources, {"tumour": lesion})
    data = pydicom.dcmread(path)
    data.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].pop("SpacingBetweenSlices", 0)
    data.save_as(path)
    assert np.array_equal(read(path, grid), 2 * lesion)


@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT", "folder", "ITK"])
def test_labels_on_two_slice_steps_take_the_nearest_slice(scan, path, kind):
    sources, grid = scan(heights=TWO_STEPS)
    expected = BOTH[:, :, np.abs(np.subtract.outer(np.arange(0, 31, 2), TWO_STEPS)).argmin(1)]
    classes = table()
    if kind == "SEG":
        write_seg(path, sources, {"kidney": KIDNEY, "tumour": TUMOUR})
    elif kind == "RTSTRUCT":
        write_contours(path, sources, SQUARES)
    else:
        write_scan(path, 100 * BOTH, heights=TWO_STEPS)
        classes = ClassTable(classes.names, ((0,), (100,), (200,)))
    if kind == "ITK":
        stacked = sitk.ReadImage(sorted(path.iterdir()))
        sitk.WriteImage(stacked, path := path.with_suffix(".nii"))
    assert np.array_equal(read(path, grid, classes), expected)


@pytest.mark.parametrize("orientation", [AXIAL, OBLIQUE], ids=["axial", "oblique"])
@pytest.mark.parametrize("seed", range(3))
def test_a_contour_encloses_the_centres_that_matplotlib_finds(scan, path, orientation, seed):
    sources, grid = scan(shape=(60, 50, 3), orientation=orientation)
    angles, rng = np.linspace(0, 2 * np.pi, 40, endpoint=False), np.random.default_rng(seed)
    ring = 28 + rng.uniform(5, 38, (40, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    write_contours(path, sources, {"kidney": [(1, ring)], "isocentre": [(0, [[3, 3]])]})
    inside = Outline(ring).contains_points(np.indices((60, 50)).reshape(2, -1).T)
    labels = read(path, grid)
    assert not labels[:, :, [0, 2]].any()
    # Points are written to a micrometre, which may move an edge across a centre.
    assert np.count_nonzero(labels[:, :, 1].ravel() != inside) <= 1


OUTER, HOLE, ISLAND = square(2, 16), square(5, 12), square(7, 9)
KEYHOLE = [*OUTER, OUTER[0], HOLE[0], *HOLE[::-1], OUTER[0]]


@pytest.mark.parametrize(
    ("rings", "kind", "boxes"),
    [
        ([ISLAND, OUTER, HOLE], "CLOSED_PLANAR", [(2, 16, 1), (5, 12, 0), (7, 9, 1)]),
        ([OUTER, OUTER], "CLOSED_PLANAR", [(2, 16, 1)]),
        ([square(2, 9), square(6, 12)], "CLOSED_PLANAR", [(2, 9, 1), (6, 12, 1)]),
        ([square(2, 9), square(6, 12)], "CLOSEDPLANAR_XOR", [(2, 9, 1), (6, 12, 1), (6, 9, 0)]),
        ([square(2.5, 15.5), square(4.5, 12.5)], "CLOSED_PLANAR", [(2, 16, 1), (5, 12, 0)]),
    ],
    ids=["island in a hole", "twice", "crossing", "xor", "traced through centres"],
)
def test_holes(scan, path, rings, kind, boxes):
    sources, grid = scan()
    write_contours(path, sources, {"kidney": [(4, ring) for ring in rings]}, kind)
    expected = np.zeros(SHAPE)
    for start, stop, value in boxes:
        expected[start:stop, start:stop, 4] = value
    assert np.array_equal(read(path, grid), expected)


def test_a_keyhole_leaves_no_channel(scan, path):
    sources, grid = scan()
    write_contours(path, sources, {"kidney": [(4, KEYHOLE)]})
    expected = np.zeros(SHAPE)
    expected[2:16, 2:16, 4], expected[5:12, 5:12, 4] = 1, 0
    assert np.array_equal(read(path, grid), expected)


def test_contours_of_another_series_are_resampled_at_any_angle(scan, path):
    sources, grid = scan(shape=(4, 4, 21), heights=np.arange(21) * 1.5)
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    circle = np.column_stack([np.cos(angles) / 0.75, np.sin(angles) / 0.5])
    rings = [(n, circle * np.sqrt(14**2 - (1.5 * n - 15) ** 2)) for n in range(1, 20)]
    write_contours(path, sources, {"kidney": rings})
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xy", [30, 20], degrees=True).as_matrix()
    affine[:3, 3] = (grid.affine @ [0, 0, 10, 1])[:3] - affine[:3, :3] @ [20, 20, 20]
    ball = np.linalg.norm(np.indices((40, 40, 40)) - 20, axis=0) < 14
    labels = read(path, Geometry(ball.shape, affine)) == 1
    assert 2 * (labels & ball).sum() / (labels.sum() + ball.sum()) > 0.97


def test_labels_of_another_scan_are_refused(scan, path):
    sources, grid = scan()
    write_contours(path, sources, SQUARES)
    with pytest.raises(InputError, match="labels: was drawn on another scan"):
        read(path, scan("other")[1])
    far = grid.affine.copy()
    far[2, 3] += 500
    with pytest.raises(InputError, match="labels: lies wholly outside"):
        read(path, Geometry(SHAPE, far))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT"])
def test_a_file_that_is_cut_short_never_gives_part_of_its_labels(scan, path, kind):
    sources, grid = scan()
    if kind == "SEG":
        write_seg(path, sources, {"kidney": KIDNEY, "tumour": TUMOUR})
    else:
        write_contours(path, sources, SQUARES)
    data = path.read_bytes()
    for size in range(400, len(data) - 2, len(data) // 60):
        path.write_bytes(data[:size])
        with pytest.raises(InputError, match="labels: "):
            read(path, grid)
