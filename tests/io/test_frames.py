import numpy as np
import pytest
from PIL import Image

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError

GREY = np.random.default_rng(0).integers(0, 256, (11, 17), np.uint8)
RGB = np.stack([GREY] * 3, -1)


@pytest.mark.parametrize(
    ("image", "suffix"),
    [
        (Image.fromarray(GREY), ".png"),
        (Image.fromarray(GREY).convert("P"), ".png"),
        (Image.fromarray(np.dstack([GREY, 255 - GREY])), ".png"),
        (Image.fromarray(np.dstack([RGB, 255 - GREY])), ".PNG"),
        (Image.fromarray(GREY.astype(np.uint16) * 257), ".png"),
        (Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), ".tiff"),
        (Image.fromarray(RGB), ".bmp"),
    ],
)
def test_every_frame_becomes_8_bit_rgb(tmp_path, image, suffix):
    image.save(tmp_path / f"a{suffix}")
    scan = io.read_image(tmp_path / f"a{suffix}")
    assert scan.array.dtype == np.uint8
    assert np.array_equal(scan.array, RGB)
    assert scan.geometry.shape == (11, 17)
    assert scan.geometry.affine is None


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_picture_and_mask_are_each_upright_by_their_own_tag(tmp_path, suffix, orientation, turns):
    stored = np.zeros((16, 32), np.uint8)
    stored[:8, :8] = 255
    upright = np.rot90(stored, turns)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / f"a{suffix}", exif=exif)
    Image.fromarray(stored).save(tmp_path / "tagged.png", exif=exif)
    Image.fromarray(upright).save(tmp_path / "plain.png")
    scan = io.read_image(tmp_path / f"a{suffix}")
    assert np.array_equal(scan.array[..., 0] > 127, upright > 0)
    classes = ClassTable(("a", "b"), ((0,), (255,)))
    for name in ("tagged.png", "plain.png"):
        labels, _ = io.read_labels(tmp_path / name, classes, scan.geometry)
        assert np.array_equal(labels, upright > 0)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp"])
@pytest.mark.parametrize("kept", [0, 0.8])
def test_truncated_frames_are_refused(tmp_path, name, kept):
    Image.fromarray(RGB).save(tmp_path / name)
    data = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match=f"{name}: cannot be read"):
        io.decode_frame(data[: int(len(data) * kept)], name)


def test_stacks_floats_and_huge_headers_are_refused(tmp_path):
    image = Image.fromarray(GREY)
    image.save(tmp_path / "stack.tif", save_all=True, append_images=[image])
    with pytest.raises(InputError, match="stack of pages"):
        io.read_image(tmp_path / "stack.tif")
    image.convert("F").save(tmp_path / "float.tif")
    with pytest.raises(InputError, match="floating-point"):
        io.read_image(tmp_path / "float.tif")
    image.save(tmp_path / "a.bmp")
    data = bytearray((tmp_path / "a.bmp").read_bytes())
    data[18:26] = (60000).to_bytes(4, "little") * 2
    with pytest.raises(InputError, match="claims too many pixels"):
        io.decode_frame(bytes(data), "a.bmp")
