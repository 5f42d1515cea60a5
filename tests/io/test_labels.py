import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image, ImageFilter
from ruamel.yaml import YAML

from raunet_jax import io
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry

RADIUS = np.hypot(*(np.indices((40, 50)) - 20))
LABELS = (RADIUS < 15).astype(np.uint8) + (RADIUS < 7)
FRAME = Geometry(LABELS.shape)
VOLUME = Geometry((40, 50, 1), np.diag([1.0, 2, 3, 1]))
COLOURS = np.array([[0, 0, 0], [255, 0, 16], [128, 128, 128]], np.uint8)


def table(*values, **options):
    values = tuple(v if isinstance(v, tuple) else (v,) for v in values)
    return ClassTable(tuple(map(str, range(len(values)))), values, **options)


COLOUR_TABLE = table("#000000", "#FF0010", "#808080")


@pytest.fixture
def read(tmp_path):
    def read(image, classes, name="m.png"):
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(tmp_path / name)
        return io.read_labels(tmp_path / name, classes)[0]

    return read


def with_palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    return image


@pytest.mark.parametrize("values", [(0, 70, 160), (205, 420, 850), (255, 0, 3)])
def test_values_are_mapped_and_mapped_back(tmp_path, values):
    stored = np.array(values)[LABELS]
    io.write_mask(tmp_path / "new/m.png", LABELS, FRAME, table(*values))
    io.write_mask(tmp_path / "new/m.nii.gz", LABELS[..., None], VOLUME, table(*values))
    with Image.open(tmp_path / "new/m.png") as image:
        assert np.array_equal(image, stored)
    volume = nibabel.load(tmp_path / "new/m.nii.gz")
    assert np.array_equal(volume.dataobj[..., 0], stored)
    assert volume.get_data_dtype() == (np.uint16 if max(values) > 255 else np.uint8)
    for name in ("m.png", "m.nii.gz"):
        labels, _ = io.read_labels(tmp_path / "new" / name, table(*values))
        assert labels.dtype == np.uint8
        assert np.array_equal(labels.squeeze(), LABELS)


@pytest.mark.parametrize(
    "image",
    [
        with_palette(LABELS, COLOURS[::-1]),
        Image.fromarray(LABELS).convert("RGB"),
        Image.fromarray(LABELS).convert("RGBA"),
        Image.fromarray(LABELS).convert("LA"),
        Image.fromarray(LABELS.astype(np.uint16)),
    ],
    ids=lambda image: image.mode,
)
def test_class_numbers_are_read_as_stored(tmp_path, read, image):
    assert np.array_equal(read(image, table(0, 1, 2)), LABELS)
    counts = io.decode_values((tmp_path / "m.png").read_bytes(), "m").counts()
    assert counts == dict(enumerate(np.bincount(LABELS.ravel())))


def test_one_bit(read):
    assert np.array_equal(read(LABELS > 0, table(0, 1)), LABELS > 0)


def test_colours(tmp_path, read):
    assert np.array_equal(read(COLOURS[LABELS], COLOUR_TABLE), LABELS)
    assert list(io.read_values(tmp_path / "m.png").counts()) == ["#000000", "#808080", "#ff0010"]
    assert np.array_equal(read(COLOURS[LABELS], table(0, "#ff0010", 128)), LABELS)
    assert np.array_equal(read(with_palette(2 - LABELS, COLOURS[::-1]), COLOUR_TABLE), LABELS)
    for grey in (LABELS * 0, LABELS // 2 * 2):
        assert np.array_equal(read(COLOURS[grey], COLOUR_TABLE), grey)
    io.write_mask(tmp_path / "out.png", LABELS, FRAME, COLOUR_TABLE)
    with Image.open(tmp_path / "out.png") as image:
        assert np.array_equal(image, COLOURS[LABELS])


def test_merged_and_ignored_values_without_a_background():
    classes = table((4, 0), (7, 300), ignore=(-1,), background=False)
    values = io.array_values(np.array([[0, 4, 7, 300, -1]]), Geometry((1, 5)), "m")
    assert io.to_classes(values, classes).tolist() == [[0, 0, 1, 1, IGNORE]]


@pytest.mark.parametrize(
    ("classes", "stored"),
    [
        (table(0, "ribs", "lung"), [0, 1, 2]),
        (table(0, "ribs", 1), [0, 2, 1]),
        (table(0, ("ribs", 9), "lung"), [0, 9, 2]),
        (COLOUR_TABLE, [0, 1, 2]),
    ],
)
def test_values_that_a_volume_cannot_hold_become_numbers(tmp_path, classes, stored):
    path = tmp_path / "m.nii.gz"
    io.write_mask(path, LABELS[..., None], VOLUME, classes)
    assert np.array_equal(nibabel.load(path).dataobj[..., 0], np.array(stored)[LABELS])
    assert np.array_equal(io.read_labels(path, classes)[0][..., 0], LABELS)


@pytest.mark.parametrize(
    ("image", "first", "expected"),
    [
        (LABELS * 70, 0, {"class_70": 70, "class_140": 140}),
        (COLOURS[LABELS], "#000000", {"class_808080": "#808080", "class_ff0010": "#ff0010"}),
    ],
)
def test_undeclared_values_come_with_counts_and_lines_to_paste(read, image, first, expected):
    with pytest.raises(InputError, match=r"m\.png: has undeclared.*data\.ignore") as error:
        read(image, table(first))
    text, lines = str(error.value).split("\n", 1)
    assert f"({(LABELS == 1).sum()} pixels)" in text
    assert YAML(typ="safe").load(lines) == {"data": {"classes": expected}}


def test_many_crisp_values_are_undeclared_and_not_smeared(read):
    with pytest.raises(InputError, match="class_35: 35"):
        read(np.arange(36, dtype=np.uint8).reshape(6, 6).repeat(8, 1), table(0))


def test_floats_are_rounded():
    stored = np.array([-0.01, 0.988, 2.024], np.float32)[LABELS[..., None]]
    labels = io.to_classes(io.array_values(stored, VOLUME, "m"), table(0, 1, 2))
    assert np.array_equal(labels[..., 0], LABELS)
    stored[3, 4] = 0.5
    with pytest.raises(InputError, match=r"run of grey levels.*0\.5"):
        io.array_values(stored, VOLUME, "m")


def test_runs_of_grey_levels_are_refused_with_their_cause(read):
    mask = Image.fromarray((LABELS > 0) * np.uint8(255))
    for image, name in [
        (mask, "m.jpg"),
        (COLOURS[LABELS], "m.jpg"),
        (mask.filter(ImageFilter.GaussianBlur(1)), "m.png"),
        (mask.resize((100, 80), Image.Resampling.BILINEAR), "m.png"),
    ]:
        with pytest.raises(InputError, match="run of grey levels"):
            read(image, table(0, 255), name)


def test_masks_that_would_read_as_empty_are_refused(tmp_path, read):
    with pytest.raises(InputError, match="only in its transparency"):
        read(np.dstack([LABELS * 0] * 3 + [LABELS]), table(0, 1, 2))
    deep = sitk.GetImageFromArray(np.dstack([LABELS] * 3).astype(np.uint16), isVector=True)
    sitk.WriteImage(deep, tmp_path / "deep.png")
    with pytest.raises(InputError, match="channels of 16 bits"):
        io.read_values(tmp_path / "deep.png")


def test_maps_larger_than_a_slab_in_any_memory_layout():
    blocks = np.random.default_rng(0).integers(0, 3, (13, 12, 11), np.uint8)
    big = np.kron(blocks, np.ones((10, 10, 10), np.uint8))
    for labels in (big, big.T, big.transpose(1, 2, 0)[::-1, :, ::-1]):
        values = io.array_values(labels, Geometry(labels.shape, np.eye(4)), "m")
        assert values.counts() == dict(enumerate(np.bincount(blocks.ravel()) * 1000))
        assert np.array_equal(io.to_classes(values, table(2, 1, 0)), 2 - labels)


def test_a_number_in_quotes_is_that_number(tmp_path):
    Image.fromarray(np.uint8([[0, 255]])).save(tmp_path / "mask.png")
    classes = ClassTable(("background", "tool"), (("0",), ("255",)))
    labels, grid = io.read_labels(tmp_path / "mask.png", classes)
    io.write_mask(tmp_path / "out.png", labels, grid, classes)
    assert labels.tolist() == [[0, 1]]
    assert np.array(Image.open(tmp_path / "out.png")).tolist() == [[0, 255]]
