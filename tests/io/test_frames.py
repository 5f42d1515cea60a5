import dataclasses

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image, ImageOps

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry

GREY = np.random.default_rng(0).integers(0, 256, (11, 17), np.uint8)
GREY[0, 0] = 255
RGB = np.stack([GREY] * 3, -1)
COLOUR = np.dstack([GREY, GREY[::-1], 255 - GREY])
CLASSES = ClassTable(("a", "b"), ((0,), (255,)))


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


def save_deep(path, pixels):
    sitk.WriteImage(sitk.GetImageFromArray(pixels.astype(np.uint16), pixels.ndim == 3), path)
    return path


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("twin", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_deep_frame_is_its_8_bit_twin(tmp_path, suffix, twin, bits):
    path = save_deep(tmp_path / f"a{suffix}", np.rint(twin * ((2**bits - 1) / 255)))
    assert np.array_equal(io.read_image(path).array, Image.fromarray(twin).convert("RGB"))


@pytest.mark.parametrize(
    ("options", "turns"),
    [
        ({"tile": (16, 16)}, 0),
        ({"planarconfig": "separate", "compression": "zlib"}, 0),
        ({"byteorder": ">", "bigtiff": True}, 0),
        ({"extratags": [(0x0112, "H", 1, 6)]}, -1),
    ],
)
def test_deep_colour_in_any_tiff_layout(tmp_path, options, turns):
    deep = np.rint(COLOUR * (4095 / 255)).astype(np.uint16)
    stored = np.moveaxis(deep, -1, 0) if "planarconfig" in options else deep
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **options)
    assert np.array_equal(io.read_image(tmp_path / "a.tif").array, np.rot90(COLOUR, turns))


def test_deep_colour_with_lzw(tmp_path):
    deep = sitk.GetImageFromArray(np.rint(COLOUR * (4095 / 255)).astype(np.uint16), isVector=True)
    sitk.WriteImage(deep, tmp_path / "a.tif", True, imageIO="TIFFImageIO", compressor="LZW")
    with Image.open(tmp_path / "a.tif") as image:
        assert image.info["compression"] == "tiff_lzw"
    assert np.array_equal(io.read_image(tmp_path / "a.tif").array, COLOUR)


@pytest.mark.parametrize(
    ("twin", "factor"), [(COLOUR, 16), (COLOUR // 2, 16), (COLOUR // 20, 257), (RGB * 0, 1)]
)
def test_a_frame_keeps_its_brightness(tmp_path, twin, factor):
    path = save_deep(tmp_path / "a.png", twin.astype(int) * factor)
    assert np.array_equal(io.read_image(path).array, twin)


def test_a_frame_of_unclear_depth_needs_the_setting(tmp_path):
    path = save_deep(tmp_path / "a.png", COLOUR // 5 * np.uint16(16))
    with pytest.raises(InputError, match=r"a\.png: .*brightest value is 816.*data\.frame_bits=10"):
        io.read_image(path)
    assert np.array_equal(io.read_image(path, bits=12).array, COLOUR // 5)
    with pytest.raises(InputError, match="do not fit in 8 bits"):
        io.read_image(path, bits=8)


def save_tagged(path, pixels, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path, exif=exif)
    return path


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("width", [24, 32])
def test_a_mask_lies_on_its_turned_picture_or_is_refused(tmp_path, suffix, orientation, width):
    stored = np.zeros((24, width), np.uint8)
    stored[:8, :16] = 255
    with Image.open(save_tagged(tmp_path / "tagged.png", stored, orientation)) as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    scan = io.read_image(save_tagged(tmp_path / f"a{suffix}", stored, orientation))
    assert np.array_equal(scan.array[..., 0] > 127, upright > 0)
    labels, _ = io.read_labels(tmp_path / "tagged.png", CLASSES, scan.geometry)
    assert np.array_equal(labels, upright > 0)

    # What `predict` writes is upright, is its picture's label, and stands in for it in `evaluate`.
    io.write_mask(tmp_path / "out.png", labels, scan.geometry, CLASSES)
    with Image.open(tmp_path / "out.png") as image:
        assert np.array_equal(ImageOps.exif_transpose(image), upright)
    assert np.array_equal(io.read_labels(tmp_path / "out.png", CLASSES, scan.geometry)[0], labels)
    predicted_grid = io.read_labels(tmp_path / "out.png", CLASSES)[1]

    for drawn_on, pixels in {"upright": upright, "stored": stored}.items():
        Image.fromarray(pixels).save(path := tmp_path / "plain.png")
        told = dataclasses.replace(CLASSES, masks_drawn_on=drawn_on)
        for grid in (scan.geometry, predicted_grid):
            assert np.array_equal(io.read_labels(path, told, grid)[0], labels)
            if orientation == 1 or upright.shape != stored.shape:
                assert np.array_equal(io.read_labels(path, CLASSES, grid)[0], labels)
            else:
                with pytest.raises(InputError, match=r"plain\.png: .*EXIF.*data\.masks_drawn_on"):
                    io.read_labels(path, CLASSES, grid)


def test_a_turn_that_only_the_mask_has_is_refused_too(tmp_path):
    path = save_tagged(tmp_path / "m.png", (GREY > 99) * np.uint8(255), 3)
    with pytest.raises(InputError, match="masks_drawn_on"):
        io.read_labels(path, CLASSES, Geometry(GREY.shape))
    told = dataclasses.replace(CLASSES, masks_drawn_on="stored")
    assert np.array_equal(io.read_labels(path, told, Geometry(GREY.shape))[0], GREY > 99)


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
