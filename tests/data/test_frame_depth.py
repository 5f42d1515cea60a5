"""The 16-bit pictures of a data set, and those given to its model, are read at one depth."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from raunet_jax import io
from raunet_jax.config import Config, apply_overrides
from raunet_jax.core.classes import UsualBits
from raunet_jax.core.errors import InputError
from raunet_jax.runs.loading import read_spec
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.workflows.check import check_data
from raunet_jax.workflows.train_record import new_record

TWINS = np.random.default_rng(0).integers(20, 210, (5, 24, 32)).astype(np.uint16)
FROZEN = Path(__file__).parents[1] / "runs/frozen/format1/frames"


def save(path, pixels):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def data_set(root, frames):
    for n, pixels in enumerate(frames):
        save(root / f"v{n}/image.png", pixels)
        save(root / f"v{n}/mask.png", np.uint8(TWINS[n] > 150))
    data = {"root": str(root), "images": "{group}/image.png", "labels": "{group}/mask.png"}
    data |= {"classes": {"background": 0, "tool": 1}, "split": {"validation": ["v4"]}}
    return Config.model_validate({"data": data, "model": {"name": "resunet"}})


def as_read(config):
    dataset = check_data(config).dataset
    cases = dataset.train + dataset.validation
    return np.array([case.read(dataset.classes)[0].array[..., 0] for case in cases])


@pytest.mark.parametrize("case", [1, 4])
def test_a_hot_pixel_becomes_white(tmp_path, case):
    frames, expected = TWINS * 16, TWINS.copy()
    frames[case, 0, 0], expected[case, 0, 0] = 65535, 255
    assert np.array_equal(as_read(data_set(tmp_path, frames)), expected)


def test_dim_and_blank_frames_take_the_depth_of_the_others(tmp_path):
    frames = TWINS * 290
    frames[1], frames[2] = TWINS[1] * 60 + 1, 0
    assert np.array_equal(as_read(data_set(tmp_path, frames)), np.rint(frames / 257))


def test_a_frame_that_seems_to_have_fewer_bits_than_the_others_needs_the_setting(tmp_path):
    frames = TWINS * 290
    frames[1] = TWINS[1] * 15
    config = data_set(tmp_path, frames)
    with pytest.raises(InputError, match=r"v1/image\.png: .*grey level.*data\.frame_bits=16"):
        check_data(config)
    told = apply_overrides(config, ["data.frame_bits=16"])
    assert np.array_equal(as_read(told), np.rint(frames / 257))


def test_a_frame_with_more_bits_than_the_others_is_refused(tmp_path):
    frames = TWINS * 16
    frames[1] = TWINS[1] * 290
    with pytest.raises(InputError, match=r"v1/image\.png: .*fit in 12 bits.*data\.frame_bits"):
        check_data(data_set(tmp_path, frames))


def test_a_frame_that_would_be_flat_or_black_is_refused(tmp_path):
    ct, hot, captioned = TWINS[0] * 7 + 31768, TWINS[0] * 16, TWINS[0] * 16
    ct[:4], hot[0, 0], captioned[:2] = 0, 65535, 65535
    for pixels in (ct, hot, captioned):
        with pytest.raises(InputError, match=r"a\.png: .*grey level.*data\.frame_bits"):
            io.read_image(save(tmp_path / "a.png", pixels))
    drawing = np.where(TWINS[0] > 99, 50000, 1000).astype(np.uint16)
    assert set(io.read_image(save(tmp_path / "a.png", drawing)).array.flat) == {4, 195}


@pytest.mark.parametrize(
    ("frames", "bits"), [(np.uint8(TWINS), None), (TWINS * 16, UsualBits(12))], ids=["8", "12"]
)
def test_a_model_keeps_the_depth_of_its_training(tmp_path, frames, bits):
    config = data_set(tmp_path, frames)
    stored = new_record(config, check_data(config)).model_dump_json()
    assert RunRecord.model_validate_json(stored).spec.classes.frame_bits == bits
    twin = TWINS[0] // 5 if bits else TWINS[0]
    scan = io.read_image(save(tmp_path / "a.png", twin * 16), bits=bits)
    assert np.array_equal(scan.array[..., 0], twin)


@pytest.mark.parametrize("name", ["finished", "bundle"])
def test_a_model_of_format_1_reads_as_it_did_or_asks(tmp_path, name):
    spec = read_spec(FROZEN / name)

    def read(pixels, *overrides):
        bits = spec.adjusted(overrides).classes.frame_bits
        return io.read_image(save(tmp_path / "a.png", pixels), bits=bits).array[..., 0]

    for pixels in (TWINS[0] * 290, TWINS[0] * 60 + 1, TWINS[0] // 20 * 257):
        assert np.array_equal(read(pixels), np.rint(pixels / 257))
    twelve = TWINS[0] * 16
    with pytest.raises(InputError, match=r"data\.frame_bits=12.*data\.frame_bits=16"):
        read(twelve)
    assert np.array_equal(read(twelve, "data.frame_bits=12"), TWINS[0])
    assert np.array_equal(read(twelve, "data.frame_bits=16"), np.rint(twelve / 257))
