import weakref

import numpy as np
import pytest
from scipy import ndimage

from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.overlay import HEAT, blend, class_colours, draw_planes, overlay_sheet


def table(count, **options):
    numbers = range(count)
    return ClassTable(tuple(map(str, numbers)), tuple((i,) for i in numbers), **options)


CLASSES = table(3)
COLOURS = class_colours(CLASSES)


def outlines(sheet, number):
    """The `(top, left, height, width)` of each patch of a class's colour, after the legend's."""
    patches, _ = ndimage.label((np.asarray(sheet) == COLOURS[number]).all(-1))
    boxes = ndimage.find_objects(patches)[1:]
    return np.array([(y.start, x.start, y.stop - y.start, x.stop - x.start) for y, x in boxes])


def frame_row(shape=(32, 32)):
    labels = np.zeros(shape, np.uint8)
    labels[8:16, 8:16] = 1
    scan = Scan(np.zeros((*shape, 3), np.uint8), Geometry(shape))
    return "frame", scan, {"truth": labels, "prediction": labels}


@pytest.fixture
def volume():
    """A 20 mm cube of class 1, and class 2 in its right, front, upper corner."""
    labels = np.zeros((40, 40, 20), np.uint8)
    labels[2:22, 2:22, 1:11] = 1
    labels[18:22, 18:22, 9:11] = 2
    image = np.random.default_rng(0).normal(100.0 * labels, 10)[..., None]
    return Scan(image, Geometry(labels.shape, np.diag([1.0, 1, 2, 1]))), labels


def test_colours_start_green_red_blue_and_stay_distinct():
    colours = class_colours(table(255))
    assert colours.dtype == np.uint8
    assert (colours[1:6] > 127).tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1]]
    assert len(np.unique(colours, axis=0)) == 255
    np.testing.assert_array_equal(class_colours(table(2, background=False)), colours[1:3])


def test_blend_tints_the_inside_and_outlines_the_edge():
    frame, labels = np.full((12, 16, 3), 100, np.uint8), np.zeros((12, 16), np.uint8)
    labels[2:9, 3:12] = 2
    result = blend(frame, labels, CLASSES)
    assert (frame == 100).all()
    assert (result[labels == 0] == 100).all()
    for edge in ((2, 6), (8, 6), (5, 3), (5, 11)):
        np.testing.assert_array_equal(result[edge], COLOURS[2])
    np.testing.assert_allclose(result[5, 6], 50 + COLOURS[2] / 2, atol=1)
    transposed = blend(frame.transpose(1, 0, 2), labels.T, CLASSES)
    np.testing.assert_array_equal(transposed, result.transpose(1, 0, 2))


def test_ignored_pixels_are_hatched_in_grey():
    result = blend(np.zeros((12, 12, 3), np.uint8), np.full((12, 12), IGNORE, np.uint8), CLASSES)
    assert (result == result[..., :1]).all()
    assert len(np.unique(result)) == 2


def test_class_zero_is_tinted_when_it_is_not_background():
    frame, labels = np.zeros((4, 4, 3), np.uint8), np.zeros((4, 4), np.uint8)
    assert blend(frame, labels, table(2, background=False)).all()


def test_labels_on_another_grid_are_refused():
    _, scan, _ = frame_row()
    labels = np.zeros((4, 4), np.uint8)
    with pytest.raises(ValueError, match="match the labels"):
        blend(scan.array, labels, CLASSES)
    with pytest.raises(ValueError, match="truth has shape"):
        overlay_sheet([("frame", scan, {"truth": labels})], CLASSES)


def test_planes_show_every_class_upright_and_to_scale(volume):
    scan, labels = volume
    sheet = overlay_sheet([("cube", scan, {"truth": labels})], CLASSES)
    cubes, corners = outlines(sheet, 1), outlines(sheet, 2)
    assert len(cubes) == len(corners) == 3
    np.testing.assert_allclose(corners[:, :2], cubes[:, :2], atol=1)
    np.testing.assert_allclose(cubes[:, 2:], 104, atol=1)


def test_the_axis_order_of_a_file_does_not_change_the_picture(volume):
    scan, labels = volume
    affine = scan.geometry.affine[:, [2, 0, 1, 3]] * [-1, 1, -1, 1]
    other = Geometry((20, 40, 40), affine)
    turned = Scan(other.from_canonical(scan.array), other)
    assert overlay_sheet([("cube", scan, {"truth": labels})], CLASSES) == overlay_sheet(
        [("cube", turned, {"truth": other.from_canonical(labels)})], CLASSES
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, np.nan])
def test_a_blank_volume_without_foreground_is_drawn(volume, value):
    scan, labels = volume
    blank = Scan(np.full_like(scan.array, value), scan.geometry)
    assert not len(outlines(overlay_sheet([("blank", blank, {"truth": 0 * labels})], CLASSES), 1))


def test_narrow_cases_share_a_line_and_wide_ones_do_not():
    for shape, lines in (((32, 32), 1), ((200, 400), 2)):
        boxes = outlines(overlay_sheet([frame_row(shape)] * 2, CLASSES), 1)
        assert (len(boxes), len(set(boxes[:, 0]))) == (4, lines)


def test_a_scan_is_released_before_the_next_is_read():
    arrays = []

    def read(_):
        assert all(array() is None for array in arrays)
        row = frame_row()
        arrays.append(weakref.ref(row[1].array))
        return row

    overlay_sheet(map(read, range(3)), CLASSES)
    assert len(arrays) == 3


def test_weights_lie_on_the_planes_of_the_labels_and_share_one_scale(volume):
    scan, labels = volume
    weights = np.where(labels == 2, 3.0, 0)
    planes = draw_planes(scan, {"truth": labels}, CLASSES, sizes=(40, 40), weights=weights)
    assert [(p.name, p.peak) for p in planes] == [("axial", 3), ("coronal", 3), ("sagittal", 3)]
    for plane in planes:
        hot = (np.asarray(plane.weights) == HEAT[-1]).all(-1)
        outline = (np.asarray(plane.overlays["truth"]) == COLOURS[2]).all(-1)
        assert hot.any()
        np.testing.assert_array_equal(hot, ndimage.binary_fill_holes(outline))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_weights_without_a_scale_are_black(value):
    _, scan, maps = frame_row()
    (plane,) = draw_planes(scan, maps, CLASSES, sizes=(32, 32), weights=np.full((32, 32), value))
    assert not np.asarray(plane.weights).any()


def test_the_prediction_picks_the_slices_when_the_truth_has_no_class(volume):
    scan, labels = volume
    for truth in (0 * labels, np.full_like(labels, IGNORE)):
        maps = {"truth": truth, "prediction": labels}
        for plane in draw_planes(scan, maps, CLASSES, sizes=(40, 40)):
            assert (np.asarray(plane.overlays["prediction"]) == COLOURS[2]).all(-1).any()
