import json

import numpy as np
import pytest
from etils import epath
from ruamel.yaml import YAML

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.dataset import find_dataset
from raunet_jax.data.discovery.describe_folder import describe_folder
from raunet_jax.data.discovery.guess_layout import guess_layouts
from raunet_jax.data.sources.folders import walk
from raunet_jax.data.sources.patterns import levels_of


def describe(root):
    """The description, its settings, and the data set that they give without any problem."""
    description = describe_folder(root)
    settings = DataSettings(**YAML(typ="safe").load(description.data_yaml)["data"])
    dataset = find_dataset(settings)
    assert dataset.problems == ()
    return description, settings, dataset


def sizes(dataset):
    return len(dataset.train), len(dataset.validation), len(dataset.test)


@pytest.mark.parametrize(
    ("images", "labels", "others"),
    [
        ("{group}/imaging.nii.gz", "{group}/segmentation.nii.gz",
         ["{group}/instances/kidney_instance-{name}_annotation-1.nii.gz"]),
        ("{group}/Images/{name}.png", "{group}/Labels/{name}.png", ["preview.png"]),
        ("{split}/images/{name}.png", "{split}/labels/{name}.png", ["test/images/{name}.png"]),
        ("images/{split}/{group}/{name}.jpg", "annotations/{split}/{group}/{name}.png", []),
        ("{split}_images/{name}.jpg", "{split}_masks/{name}.png", []),
        ("{split}/{name}.png", "{split}_labels/{name}.png", []),
        ("image/{name}.nii.gz", "label/{name}.nii.gz", ["image/extra.nii.gz"]),
        ("seg_data/rgb/{name}.png", "seg_data/GT/{name}_gt.png", []),
        ("{name}.png", "{name}_mask.png", []),
        ("{name}.jpg", "{name}.png", []),
        ("{name}.nrrd", "{name}.seg.nrrd", []),
        ("volume-{name}.nii", "segmentation-{name}.nii", []),
        ("{group}/{group}.nii.gz", "{group}/{group}_gt.nii.gz", []),
        ("{group}/DICOM/.", "{group}/mask.nii.gz", []),
        ("scans/{name}/.", "masks/{name}.nii.gz", []),
        (["{group}/{group}_t1.nii", "{group}/{group}_t2.nii"], "{group}/{group}_seg.nii", []),
        (["t1/{name}.nii", "t2/{name}.nii"], "labels/{name}.nii", []),
        (["imagesTr/{name}_0000.nii", "imagesTr/{name}_0001.nii"], "labelsTr/{name}.nii", []),
    ],
)  # fmt: skip
def test_layouts_are_worked_out(touch, images, labels, others):
    images = [images] if isinstance(images, str) else images
    for split, group in (("train", "p1"), ("train", "p2"), ("val", "p3")):
        for name in "123":
            texts = (*images, labels, *others)
            root = touch(*(t.format(split=split, group=group, name=name) for t in texts))
    root = epath.Path(root)
    files = {path: levels_of(path)[len(root.parts) :] for path in walk(root)}
    layout = next(guess_layouts(files, files))
    assert [p.text for p in layout.patterns] == [t.removesuffix("/.") for t in (*images, labels)]


def test_kits_like_volumes_give_a_canonical_median_shape(draw, tmp_path):
    slices_first = np.eye(4)[:, [2, 1, 0, 3]]
    for case, (slices, values) in enumerate([(6, [0, 1]), (8, [0, 2]), (30, [0, 3])]):
        for name in ("imaging", "segmentation"):
            draw(f"case_0000{case}/{name}.nii.gz", values, (slices, 5, 4), slices_first)
    description, _, dataset = describe(tmp_path)
    assert (description.rank, description.shape, sizes(dataset)) == (3, (4, 5, 8), (2, 1, 0))
    assert dataset.classes.values == ((0,), (1,), (2,), (3,))
    assert "TO FILL IN" in description.data_yaml


def test_cata7_like_frames(draw, tmp_path):
    for number, split in enumerate(["train"] * 5 + ["test"], 1):
        draw(f"{split}/images/{number}.png")
        draw(f"{split}/labels/{number}.png", [0, 20 * number])
    description, _, dataset = describe(tmp_path)
    assert (description.rank, description.shape, sizes(dataset)) == (2, (12, 8), (5, 0, 1))
    assert "TO FILL IN: no video or patient" in description.data_yaml
    assert dataset.classes.values == tuple((20 * number,) for number in range(7))


def test_cadis_like_frames_without_a_zero(draw, tmp_path):
    for video in (1, 2):
        for frame in (90, 100):
            for folder in ("Images", "Labels"):
                draw(f"Video0{video}/{folder}/Video{video}_frame{frame:06d}.png", [4, 6])
    _, settings, dataset = describe(tmp_path)
    assert (settings.images, settings.background) == ("{group}/Images/{name}.png", None)
    assert sizes(dataset) == (2, 2, 0)


def test_users_text_stays_text(draw, tmp_path):
    root = tmp_path / 'a: #"b" \u00e9'
    for name in ("imagesTr/a_0000.nii", "labelsTr/a.nii"):
        draw(f"{root.name}/{name}")
    labels = {"null": 0, "1e3": 1, "x: #y\n": 2}
    (root / "dataset.json").write_text(json.dumps({"labels": labels}))
    _, settings, dataset = describe(root)
    assert (settings.root, dataset.classes.names) == (str(root), tuple(labels))
    assert dataset.classes.background


def test_a_manifest_among_other_tables(draw, tmp_path):
    for name in "abcd":
        draw(f"{name}.png", [[0, 0, 0], [255, 0, 0]] if name == "b" else [0])
    (tmp_path / "ages.csv").write_text("patient,age\n1,50\n")
    (tmp_path / "cases.csv").write_text("image,label,split\na.png,b.png,01\nc.png,d.png,02\n")
    _, settings, dataset = describe(tmp_path)
    assert (settings.manifest, settings.split.validation) == ("cases.csv", ("02",))
    assert dataset.classes.values == (("#000000",), ("#ff0000",))


@pytest.mark.parametrize("names", [["notes.txt"], ["a/1.png", "b/1.png"], ["a.png", "masks/b.png"]])
def test_an_unclear_folder_gets_an_example(touch, names):
    with pytest.raises(InputError, match=r'images: "\{group\}/images/\{name\}\.jpg"'):
        describe_folder(touch(*names))


@pytest.mark.parametrize(
    ("name", "images", "shape", "values", "split"),
    [
        ("cataract", "{split}/images/{group}_{name}.jpg", (768, 1024), [0, 1], (5, 5, 5)),
        ("laparoscopy", "{group}/images/{name}.jpg", (256, 320), [0, 255], (653, 164, 0)),
        ("hippocampus", None, (35, 50, 36), [0, 1, 2], (168, 40, 0)),
    ],
)
def test_real_folders(real_data, name, images, shape, values, split):
    description, settings, dataset = describe(real_data / name)
    assert (settings.images, description.rank, sizes(dataset)) == (images, len(shape), split)
    np.testing.assert_allclose(description.shape, shape, atol=3)
    assert list(settings.classes.values()) == values
