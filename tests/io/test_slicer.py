import nrrd
import numpy as np
import pytest

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry

LIKE = Geometry((6, 7, 8), np.diag([-1.0, -2, 3, 1]))
KIDNEY, TUMOUR = np.zeros((2, *LIKE.shape), np.uint8)
KIDNEY[1:4, 2:5, 3:6] = 1
TUMOUR[3:5, 2:5, 3:6] = 1
FLAT = np.where(TUMOUR, 2, KIDNEY).astype(np.uint8)
ONE_LAYER = [("kidney", 0, 1), ("tumour: left", 0, 2)]


def table(*order):
    return ClassTable(("b", "k", "t"), ((0,), ("kidney",), ("tumour: left",)), segment_order=order)


@pytest.fixture
def save(tmp_path):
    def save(array, segments, origin=(0, 0, 0)):
        layered = array.ndim - 3
        header = {
            "space": "left-posterior-superior",
            "space directions": np.vstack([np.full((layered, 3), np.nan), np.diag([1, 2, 3])]),
            "space origin": np.array(origin, float),
            "kinds": ["list"] * layered + ["domain"] * 3,
        }
        for n, segment in enumerate(segments):
            for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=False):
                header[f"Segment{n}_{key}"] = str(value)
        nrrd.write(str(tmp_path / "a.seg.nrrd"), array, header)
        return tmp_path / "a.seg.nrrd"

    return save


def test_segments_are_read_by_name_not_by_number(save):
    path = save(np.array([0, 5, 1], np.uint8)[FLAT], [("tumour: left", 0, 1), ("kidney", 0, 5)])
    assert io.read_values(path).counts() == {0: 300, "kidney": 18, "tumour: left": 18}
    assert np.array_equal(io.read_labels(path, table(), LIKE)[0], FLAT)
    with pytest.raises(InputError, match='\n    "tumour: left": "tumour: left"'):
        io.read_labels(path, ClassTable(("b", "k", "t"), ((0,), (5,), (1,))))


@pytest.mark.parametrize(
    "segments",
    [[("kidney", 0, 1), ("tumour: left", 1, 1)], [("kidney",), ("tumour: left",)]],
    ids=["current", "before 4.11"],
)
def test_overlaps_need_an_order(save, segments):
    path = save(np.stack([KIDNEY, TUMOUR]), segments)
    for order in ((), ("kidney",)):
        with pytest.raises(InputError, match=r"(?s)overlap.* in 9 voxels.*segment_order: \["):
            io.read_labels(path, table(*order))
    assert np.array_equal(io.read_labels(path, table("kidney", "tumour: left"))[0], FLAT)
    below = io.read_labels(path, table("tumour: left", "kidney"))[0]
    assert np.array_equal(below, np.where(KIDNEY, 1, 2 * TUMOUR))
    apart = save(np.stack([KIDNEY > TUMOUR, TUMOUR]), segments)
    assert np.array_equal(io.read_labels(apart, table())[0], FLAT)


def test_a_cropped_segmentation_is_padded(save):
    crop = FLAT[1:5, 2:5, 3:6]
    assert np.array_equal(io.read_labels(save(crop, ONE_LAYER, (1, 4, 9)), table(), LIKE)[0], FLAT)
    beyond = save(np.pad(FLAT, 1), ONE_LAYER, (-1, -2, -3))
    assert np.array_equal(io.read_labels(beyond, table(), LIKE)[0], FLAT)
    for origin in ((1.5, 4, 9), (4, 4, 9), (-40, 4, 9)):
        with pytest.raises(InputError, match="different grid"):
            io.read_labels(save(crop, ONE_LAYER, origin), table(), LIKE)


def test_an_empty_segmentation_of_one_voxel(save):
    path = save(np.zeros((1, 1, 1), np.uint8), ONE_LAYER, (0.5, 99, 0))
    assert np.array_equal(io.read_labels(path, table(), LIKE)[0], np.zeros(LIKE.shape))
