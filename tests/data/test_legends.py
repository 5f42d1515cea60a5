"""Masks whose numbers mean different things: palettes, and lists of names beside them."""

import json

import numpy as np
import pytest
from etils import epath
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from ruamel.yaml import YAML

from raunet_jax import io
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.data.class_table import class_table
from raunet_jax.data.label_formats import open_labels
from raunet_jax.data.label_formats.legends import MaskSurvey, check_legends, count_values

LABELS = np.repeat([0, 0, 0, 1, 1, 2], 12).reshape(6, 12).astype(np.uint8)
FRAME = Geometry(LABELS.shape)
COLOURS = np.uint8([[0, 0, 0], [255, 0, 0], [0, 255, 0]])
NAMES = ["_background_", "hook", "left grasper"]
NUMBERS = ClassTable(("background", "a", "b"), ((0,), (1,), (2,)))
BY_NAME = ClassTable(("background", "a", "b"), ((0,), ("hook",), ("left grasper",)))
seeded = settings(derandomize=True, deadline=None, max_examples=25, database=None)


def paletted(path, order=(0, 1, 2), colours=COLOURS, labels=LABELS):
    """`order` has the class of each index."""
    indices = np.zeros(3, np.uint8)
    indices[list(order)] = range(len(order))
    image = Image.fromarray(indices[labels])
    image.putpalette(colours[list(order)].tobytes())
    image.save(path)
    return open_labels(epath.Path(path))


def listed(folder, order=(0, 1, 2)):
    """As LabelMe leaves it: one palette for all, and the names in order."""
    folder.mkdir()
    (folder / "label_names.txt").write_text("\n".join(NAMES[each] for each in order))
    return paletted(folder / "label.png", labels=np.argsort(order)[LABELS])


def proposed(*sets):
    return count_values(*([MaskSurvey.of(each.values()) for each in masks] for masks in sets))


def table_of(values):
    return ClassTable(tuple(map(str, values)), tuple((value,) for value in values))


@seeded
@given(st.lists(st.permutations(range(3)), min_size=2, max_size=3), st.booleans())
def test_a_class_is_one_class_in_every_mask(tmp_path_factory, orders, has_lists):
    folder = tmp_path_factory.mktemp("masks")
    if has_lists:
        orders = [[0, *(each for each in order if each)] for order in orders]
        masks = [listed(folder / str(n), order) for n, order in enumerate(orders)]
    else:
        masks = [paletted(folder / f"{n}.png", order) for n, order in enumerate(orders)]
    (counts,) = proposed(masks)
    assert sorted(counts.values()) == [len(masks) * count for count in (12, 24, 36)]
    classes = table_of([value for value, _ in counts.most_common()])
    check_legends(classes, masks)
    for mask in masks:
        assert np.array_equal(mask.read(classes, FRAME), LABELS)

    if all(order == orders[0] for order in orders):
        assert set(counts) == {0, 1, 2}
        check_legends(NUMBERS, masks)
        return
    with pytest.raises(InputError, match=r"do not agree.*\.png") as refusal:
        check_legends(NUMBERS, masks)
    pasted = YAML(typ="safe").load(str(refusal.value).split("\n", 1)[1])
    classes = class_table(DataSettings(**pasted["data"]), None)
    check_legends(classes, masks)
    first, *others = (mask.read(classes, FRAME) for mask in masks)
    assert all(np.array_equal(first, other) for other in others)
    assert np.array_equal(first > 0, LABELS > 0)


def test_palettes_cut_to_the_colours_in_use(tmp_path):
    masks = [paletted(tmp_path / f"{n}.png", (0, n), labels=LABELS * (n == LABELS)) for n in (1, 2)]
    assert set(proposed(masks)[0]) == {"#000000", "#ff0000", "#00ff00"}
    with pytest.raises(InputError, match=r'1 is "#00ff00" in .*2.png, and "#ff0000" in .*1.png'):
        check_legends(NUMBERS, masks)


def test_palettes_cut_to_a_shared_colour_and_another(tmp_path):
    blue = np.uint8([[0, 0, 0], [255, 0, 0], [0, 0, 255]])
    masks = [paletted(tmp_path / "a.png"), paletted(tmp_path / "b.png", colours=blue)]
    with pytest.raises(InputError, match=r'2 is "#0000ff" in .*b.png, and "#00ff00" in .*a.png'):
        check_legends(NUMBERS, masks)


@pytest.mark.parametrize("labels", [LABELS, LABELS % 2])
def test_the_same_numbers_may_be_displayed_in_other_colours(tmp_path, labels):
    masks = [paletted(tmp_path / f"{n}.png", colours=COLOURS // n, labels=labels) for n in (1, 2)]
    check_legends(NUMBERS, masks)
    assert set(proposed(masks)[0]) == set(labels.flat)
    assert all(np.array_equal(mask.read(NUMBERS, FRAME), labels) for mask in masks)


def test_one_palette_in_two_orders_of_which_one_number_is_in_use(tmp_path):
    masks = [paletted(tmp_path / f"{n}.png", (0, n, 3 - n), labels=LABELS % 2 * n) for n in (1, 2)]
    with pytest.raises(InputError, match="do not agree"):
        check_legends(NUMBERS, masks)


def test_palettes_that_differ_only_where_unused_pass(tmp_path):
    other = np.uint8([[0, 0, 0], [255, 0, 0], [9, 9, 99]])
    masks = [
        paletted(tmp_path / "a.png"),
        paletted(tmp_path / "b.png", colours=other, labels=LABELS % 2),
    ]
    check_legends(NUMBERS, masks)
    assert set(proposed(masks)[0]) == {0, 1, 2}


def test_predictions_may_have_other_colours_but_not_the_same_in_another_order(tmp_path):
    truth = [paletted(tmp_path / "truth.png")]
    recoloured = [paletted(tmp_path / "a.png", colours=COLOURS // 2)]
    check_legends(NUMBERS, truth, recoloured)
    assert proposed(truth, recoloured) == [{0: 36, 1: 24, 2: 12}] * 2
    reordered = [paletted(tmp_path / "b.png", (0, 2, 1))]
    with pytest.raises(InputError, match=r'"#00ff00" is 2 in .*truth.png, and 1 in .*b.png'):
        check_legends(NUMBERS, truth, reordered)
    assert proposed(truth, reordered) == [{"#000000": 36, "#ff0000": 24, "#00ff00": 12}] * 2


def test_palettes_beside_rgb_masks_go_by_colour(tmp_path):
    Image.fromarray(COLOURS[LABELS]).save(tmp_path / "rgb.png")
    masks = [paletted(tmp_path / "a.png", (2, 0, 1)), open_labels(epath.Path(tmp_path / "rgb.png"))]
    assert proposed(masks) == [{"#000000": 72, "#ff0000": 48, "#00ff00": 24}]
    classes = table_of([0, "#ff0000", "#00ff00"])
    assert np.array_equal(masks[0].read(classes, FRAME), LABELS)


@pytest.mark.parametrize("levels", [(0, 1, 2), (0, 128, 255)])
def test_a_grey_mask_that_got_a_palette_keeps_its_levels(tmp_path, levels):
    greys = np.uint8(levels)[:, None].repeat(3, 1)
    masks = [
        paletted(tmp_path / f"{o[0]}.png", o, greys) for o in [(0, 1, 2), (2, 0, 1), (1, 2, 0)]
    ]
    assert set(proposed(masks)[0]) == set(levels)
    check_legends(table_of(levels), masks)
    for mask in masks:
        assert np.array_equal(mask.read(table_of(levels), FRAME), LABELS)


def test_greys_that_only_display_the_numbers_do_not_count(tmp_path):
    greys = np.uint8([0, 255, 0])[:, None].repeat(3, 1)
    mask = paletted(tmp_path / "a.png", (0, 1), greys, LABELS % 2)
    classes = ClassTable(("background", "tool"), ((0,), (1,)), ignore=(255,))
    assert np.array_equal(mask.read(classes, FRAME), LABELS % 2)


@pytest.fixture
def swapped(tmp_path):
    """A mask in which the grasper is 1 and the hook 2."""
    Image.fromarray(np.uint8([0, 2, 1])[LABELS]).save(tmp_path / "m.png")
    return open_labels(epath.Path(tmp_path / "m.png"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("label_names.txt", "\ufeff__ignore__\r\n_background_\r\nleft grasper\r\nhook\r\n"),
        ("m.txt", "Background\nleft grasper\nhook"),
        ("m_names.txt", "left grasper\nhook"),
        ("m.txt", "2: hook\n1: left grasper"),
        ("classes.txt", "background=0\nhook=2\nleft grasper=1"),
        ("m_ColorTable.ctbl", "# Color table\n1 left grasper 9 9 9 255\n2 hook 0 9 0 255"),
        (
            "m.label",
            '0 0 0 0 0 0 0 "Clear Label"\n1 9 0 0 1 1 1 "left grasper"\n2 0 9 0 0.5 1 1 "hook"',
        ),
        ("m.json", json.dumps({"labels": {"1": "left grasper", "2": "hook"}})),
        ("labels.json", json.dumps({"background": 0, "left grasper": 1, "hook": 2})),
        ("m.json", json.dumps(["background", "left grasper", "hook"])),
        ("m.json", json.dumps({"left grasper": 1, "hook": 2})),
        ("m.csv", "id,name\n0,background\n1,left grasper\n2,hook"),
        ("m.csv", "1,left grasper\n2,hook"),
        ("m.tsv", "name\tindex\tcolor\nhook\t2\t#00ff00\nleft grasper\t1\t#ff0000"),
        ("classes.csv", 'Label ID;Label;R;G;B\n2;hook;0;9;0\n1;"left grasper";9;0;0'),
        ("m_classes.txt", "background\nleft grasper\nhook"),
        ("m_label_names.txt", "background\nleft grasper\nhook"),
        ("m.names", "left grasper\nhook"),
        ("m.yaml", "label_names:\n- _background_\n- left grasper\n- hook"),
        ("m.labels.yml", "names: {1: left grasper, 2: hook}"),
        ("info.yaml", "label_names: [_background_, left grasper, hook]"),
    ],
)
def test_lists_of_names(tmp_path, swapped, name, text):
    before = swapped.stamp()
    (tmp_path / name).write_text(text)
    assert swapped.stamp() != before
    assert np.array_equal(swapped.read(BY_NAME, FRAME), LABELS)
    named_alike = ClassTable(("background", "Hook", "left grasper"), NUMBERS.values)
    assert np.array_equal(swapped.read(named_alike, FRAME), LABELS)
    assert np.array_equal(swapped.read(NUMBERS, FRAME), np.uint8([0, 2, 1])[LABELS])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.txt", "1 0.5 0.5 0.2 0.1\n2 0.1 0.1 0.1 0.1"),
        ("m.txt", "A hook touches the liver."),
        ("m.txt", ""),
        ("m.json", json.dumps({"EchoTime": 0.03, "Modality": "MR"})),
        ("m.json", json.dumps({"width": 12, "height": 6})),
        ("m.json", json.dumps({"shapes": [{"label": "hook"}]})),
        ("m.json", "{"),
        ("m.txt", "1 0.5 1e-05 0.2 0.1\n2 0.1 0.1 2e-05 0.1"),
        ("m.json", json.dumps({"frame": 1, "version": 100})),
        ("m.json", json.dumps({"gain": 1, "exposure": 40})),
        ("m.json", json.dumps({"annotator": 1, "round": 2})),
        ("m.yaml", "raterId: 2\nattempt: 1"),
        ("m.txt", "annotator: 1\nround: 2"),
        ("m.yaml", "a: [b"),
        ("m.csv", "id,label,x,y\n1,hook,3,4\n2,left grasper,5,6"),
        ("labels.csv", "file,label\nm.png,1\nn.png,2"),
        ("labels.csv", "m.png,1\nn.png,2"),
        ("labels.csv", "id,label\n1,benign\n2,benign\n3,malignant"),
    ],
)
def test_other_files_beside_a_mask_are_no_lists(tmp_path, swapped, name, text):
    before = swapped.stamp()
    (tmp_path / name).write_text(text)
    assert swapped.values().name_list is None
    assert swapped.stamp() == before


def test_names_that_cannot_be_followed_are_refused(tmp_path, swapped):
    (tmp_path / "m_names.txt").write_text("background\nscissors\nhook")
    with pytest.raises(InputError, match='undeclared label values: "scissors"'):
        swapped.read(BY_NAME, FRAME)
    (tmp_path / "m_names.txt").write_text("tissue\nleft grasper\nhook")
    with pytest.raises(InputError, match=r"m_names\.txt: does not say whether its first name is 0"):
        swapped.read(BY_NAME, FRAME)


def test_a_mask_without_a_list_is_refused_if_the_others_disagree(tmp_path, swapped):
    masks = [listed(tmp_path / "a"), swapped]
    check_legends(BY_NAME, masks)
    with pytest.raises(InputError, match=r"m\.png: has no list of names"):
        check_legends(BY_NAME, [*masks, listed(tmp_path / "b", (0, 2, 1))])


@seeded
@given(
    st.lists(st.integers(0, 2**16 - 1), min_size=4, max_size=9, unique=True),
    st.integers(2, 3),
    st.sampled_from(["m.png", "m.nii.gz"]),
)
def test_any_table_maps_its_values_and_writes_them_back(tmp_path_factory, values, count, name):
    ignored, *declared = values
    groups = tuple(tuple(declared[number::count]) for number in range(count))
    classes = ClassTable(tuple("abc"[:count]), groups, ignore=(ignored,))
    expected = np.uint8([IGNORE, *(np.arange(len(declared)) % count)]).reshape(1, -1)
    grid = Geometry(expected.shape)
    if name != "m.png":
        expected, grid = expected[..., None], Geometry((*expected.shape, 1), np.eye(4))
    stored = io.array_values(np.reshape(values, grid.shape), grid, name)
    assert np.array_equal(io.to_classes(stored, classes), expected)
    path = tmp_path_factory.mktemp("table") / name
    io.write_mask(path, expected, grid, classes)
    assert np.array_equal(io.read_labels(path, classes)[0], expected)
    assert set(io.read_values(path).counts()) == {ignored, *declared[:count]}


def test_lists_and_palettes_in_a_bucket(tmp_path, bucket):
    listed(tmp_path / "a", (0, 2, 1))
    for file in (tmp_path / "a").iterdir():
        (bucket / "listed" / file.name).write_bytes(file.read_bytes())
    assert np.array_equal(open_labels(bucket / "listed/label.png").read(BY_NAME, FRAME), LABELS)
    (bucket / "unlisted/label.png").write_bytes((tmp_path / "a/label.png").read_bytes())
    assert open_labels(bucket / "unlisted/label.png").legend() == COLOURS.tobytes().hex()
