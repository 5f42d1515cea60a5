import io as bytes_io

import numpy as np
import pytest
from PIL import Image
from samples import write_frames

from raunet_jax import io
from raunet_jax.config import Config
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.borders import picture_box
from raunet_jax.data.prepare import prepare_cases
from raunet_jax.workflows.check import check_data
from raunet_jax.workflows.predict import open_model

MARGINS = ((3, 5), (20, 14))


def framed(array, value=0):
    return np.pad(array, (*MARGINS, (0, 0))[: array.ndim], constant_values=value)


def test_the_box_of_a_round_picture_in_a_jpeg():
    rows, columns = np.ogrid[:540, :960]
    inside = np.hypot(rows - 270, columns - 500) < 300
    frame = np.uint8(inside[..., None] * np.array([150, 40, 30]) + 2)
    Image.fromarray(frame).save(file := bytes_io.BytesIO(), "JPEG")
    rows, columns = picture_box(np.array(Image.open(file)))
    assert rows == slice(0, 540)
    np.testing.assert_allclose([columns.start, columns.stop], [201, 800], atol=8)


@pytest.mark.parametrize(
    "lit", [np.s_[:0], np.s_[:, :], np.s_[40:60, 40:60], np.s_[10:90:9, 10:90]]
)
def test_a_black_a_full_or_a_mostly_dark_frame_has_no_border(lit):
    frame = np.zeros((100, 100, 3), np.uint8)
    frame[lit] = 200
    assert picture_box(frame) is None


def prepared(root, cache, *, border, **changes):
    config = write_frames(root)
    for path in root.glob("*/*/*.png") if border is not None else ():
        is_mask = path.parent.name == "masks"
        Image.fromarray(framed(np.array(Image.open(path)), border * is_mask)).save(path)
    config["data"] |= {"cache": str(cache), **changes}
    data = check_data(Config(**config))
    cases = prepare_cases(data.dataset.train, data.dataset.classes, data.plan, None, data.cache)
    return data.plan, [(case.open("image"), case.open("labels")) for case in cases]


def test_training_sees_the_same_pixels_with_and_without_borders(tmp_path):
    plan, cases = prepared(tmp_path / "plain", tmp_path / "a", border=None)
    other_plan, others = prepared(tmp_path / "framed", tmp_path / "b", border=0)
    assert plan == other_plan
    np.testing.assert_equal(cases, others)


def test_borders_that_are_labelled_or_have_no_background_are_kept(tmp_path):
    labelled, _ = prepared(tmp_path / "a", tmp_path / "cache", border=255)
    scored, _ = prepared(tmp_path / "b", tmp_path / "cache", border=0, background=None)
    assert labelled.size == scored.size == (48, 98)
    assert not labelled.crop_borders
    assert not scored.crop_borders


@pytest.mark.slow
def test_borders_change_no_prediction(frames):
    model = open_model(frames / "run")
    image = io.read_image(frames / "data/v1/images/0.png").array
    plain, bordered = (
        model.segmenter(Scan(each, Geometry(each.shape[:2])), probabilities=True)
        for each in (image, framed(image))
    )
    assert plain.labels.any()
    np.testing.assert_array_equal(bordered.labels, framed(plain.labels))
    np.testing.assert_array_equal(
        bordered.probabilities[..., 0], framed(plain.probabilities[..., 0], 255)
    )
