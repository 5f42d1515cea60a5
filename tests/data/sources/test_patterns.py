import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from etils import epath
from ruamel.yaml import YAML

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.classes import IGNORE
from raunet_jax.core.errors import InputError
from raunet_jax.data.dataset import find_dataset


def find(root, images="i/{name}.*", labels="l/{name}.*", **more):
    more = {"classes": {"background": 0, "tool": 1}, "split": {"validation": []}} | more
    return find_dataset(DataSettings(root=str(root), images=images, labels=labels, **more))


def files(dataset, root):
    return {
        case.name: [str(path.relative_to(root)) for path in (*case.images, case.labels.path)]
        for case in dataset.train
    }


@pytest.mark.parametrize(
    ("images", "labels", "image", "label", "name", "group"),
    [
        ("{group}/imaging.nii.gz", "{group}/segmentation.nii.gz",
         "case_00000/imaging.nii.gz", "case_00000/segmentation.nii.gz", "case_00000", "case_00000"),
        ("{group}/Images/{name}.png", "{group}/Labels/{name}.png",
         "Video01/Images/V1_f9.png", "Video01/Labels/V1_f9.png", "Video01/V1_f9", "Video01"),
        ("{split}/images/{name}.png", "{split}/labels/{name}.png",
         "train/images/1.png", "train/labels/1.png", "train/1", "train/1"),
        ("i/{group}_{n}.jpg", "l/{n}-{group}.png", "i/a_5_03.JPG", "l/03-a_5.Png", "a_5_03", "a_5"),
        ("{name}.png", "{name}_mask.png", "a b.v1.png", "a b.v1_mask.png", "a b.v1", "a b.v1"),
        ("{name}_img.png", "{name}.png", "a_img.png", "a.png", "a", "a"),
        ("{name}.*", "{name}.seg.nrrd", "a.nrrd", "a.seg.nrrd", "a", "a"),
        ("{p}/{p}_ct*.*", "{p}/gt.*", "x/x_ct (2).NII.GZ", "x/gt.mha", "x", "x"),
        ("[a]+/{name}.png", "l/{name}.png", "[a]+/{1}.png", "l/{1}.png", "{1}", "{1}"),
    ],
)  # fmt: skip
def test_layouts(touch, images, labels, image, label, name, group):
    root = touch(image, label)
    dataset = find(root, images, labels)
    assert files(dataset, root) == {name: [image, label]}
    assert (dataset.train[0].group, dataset.problems) == (group, ())


def test_dicom_folders_are_images(touch):
    root = touch("p1/1.2.840/.", "p1/seg.nii.gz", "p1/notes/a.txt")
    dataset = find(root, "{group}/*", "{group}/seg.nii.gz")
    assert files(dataset, root) == {"p1": ["p1/1.2.840", "p1/seg.nii.gz"]}


def test_clutter_is_skipped_and_accents_pair_in_either_spelling(touch):
    clutter = ["i/._x.png", "i/.DS_Store", "l/Thumbs.db", "i/notes.txt", "i/clip.mp4"]
    root = touch("i/Jose\u0301.png", "l/Jos\u00e9.png", *clutter)
    dataset = find(root)
    assert files(dataset, root) == {"Jos\u00e9": ["i/Jose\u0301.png", "l/Jos\u00e9.png"]}
    assert dataset.problems == ()


def test_unpaired_files_are_all_listed_and_shift_no_pair(touch):
    root = touch("i/a.jpg", "i/b.jpg", "l/b.png", "l/c.png", "i/d.jpg", "i/d.png", "l/d.png")
    dataset = find(root)
    assert files(dataset, root) == {"b": ["i/b.jpg", "l/b.png"]}
    first, second, third = sorted(dataset.problems)
    assert "a.jpg has no label" in first
    assert all(text in second for text in ("d.jpg", "d.png", "data.images"))
    assert "c.png has no image" in third


def test_one_file_name_in_two_folders_is_two_cases(touch):
    root = touch("a/i/0.jpg", "a/l/0.png", "b/i/0.jpg", "b/l/0.png")
    assert files(find(root, "{group}/i/{name}.jpg", "{group}/l/{name}.png"), root) == {
        "a/0": ["a/i/0.jpg", "a/l/0.png"],
        "b/0": ["b/i/0.jpg", "b/l/0.png"],
    }
    with pytest.raises(InputError, match="tell them apart"):
        find(root, "*/i/{name}.jpg", "*/l/{name}.png")


def test_channels_are_read_in_the_order_of_their_patterns(draw, tmp_path):
    for name, values in {
        "a/t2": [2],
        "a/t1": [1],
        "a/gt": [0, 1],
        "b/t2": [2],
        "b/gt": [0],
    }.items():
        draw(f"{name}.nii.gz", values)
    dataset = find(tmp_path, ["{group}/t2.*", "{group}/t1.*"], "{group}/gt.*")
    scan, labels = pickle.loads(pickle.dumps(dataset.train[0])).read(dataset.classes)
    assert scan.array[0, 0, 0].tolist() == [2, 1]
    assert labels[:, 0, 0].tolist() == [0] * 6 + [1] * 6
    assert ["has no image channel" in problem for problem in dataset.problems] == [True]


def test_the_stamp_follows_both_files(touch):
    root = touch("i/a.png", "l/a.png")
    (case,) = find(root).train
    stamps = {case.stamp()}
    for name in ("i/a.png", "l/a.png"):
        os.utime(root / name, (1, 1))
        stamps.add(case.stamp())
    assert len(stamps) == 3


def test_faults_of_the_root_and_patterns_name_their_setting(touch):
    root = touch("i/a.png", "masks/a.png")
    with pytest.raises(InputError, match=r"data\.labels: nothing .* holds i, masks"):
        find(root)
    with pytest.raises(InputError, match=r"data\.root .*nowhere does not exist"):
        find(root / "nowhere")
    with pytest.raises(InputError, match="is a file"):
        find(root / "i/a.png")
    with pytest.raises(InputError, match=r"--set data\.root="):
        find_dataset(DataSettings())


def test_the_background_comes_first(touch):
    root = touch("i/a.png", "l/a.png")
    table = find(root, classes={"tool": [255, 7], "Background": 0}, ignore=[9]).classes
    assert (table.names, table.values) == (("Background", "tool"), ((0,), (255, 7)))
    assert (table.ignore, table.background) == ((9,), True)
    classes = {"pupil": 0, "skin": 5}
    assert find(root, classes=classes, background="skin").classes.names == ("skin", "pupil")
    assert list(find(root, classes=classes, background=None).classes.foreground) == [0, 1]
    with pytest.raises(InputError, match=r"data\.background .* pupil, skin.* null"):
        find(root, classes=classes)


@pytest.mark.parametrize("values", [[0, 70, 160], [[0, 0, 0], [0, 0, 255], [255, 0, 0]]])
def test_missing_classes_are_refused_with_lines_that_work(draw, tmp_path, values):
    for name, own in (("a", values), ("b", values[:1])):
        draw(f"i/{name}.png")
        draw(f"l/{name}.png", own)
    with pytest.raises(InputError, match=r"data\.classes is not set") as error:
        find(tmp_path, classes=None)
    dataset = find(tmp_path, **YAML(typ="safe").load(str(error.value).split("\n", 1)[1]))
    assert dataset.train[0].read(dataset.classes)[1][::4, 0].tolist() == [0, 1, 2]


def test_a_root_may_be_a_bucket(draw, bucket):
    for name in ("i/a.png", "l/a.png"):
        (bucket / name).write_bytes(epath.Path(draw(name, [0, 1, 9])).read_bytes())
    dataset = find(bucket, ignore=[9])
    assert dataset.train[0].read(dataset.classes)[1][::4, 0].tolist() == [0, 1, IGNORE]


def test_phantoms_need_no_root():
    dataset = find_dataset(DataSettings(phantoms={"kind": "renal", "count": 10, "shape": [16] * 3}))
    assert (len(dataset.train), len(dataset.validation), dataset.modalities) == (8, 2, ("ct",))


def test_importing_loads_neither_jax_nor_tfds():
    code = "import sys, raunet_jax.data.sources; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "tensorflow_datasets"} & set(loaded)


def test_laparoscopy(real_data):
    dataset = find(
        real_data / "laparoscopy",
        "{group}/images/{name}.jpg",
        "{group}/masks/{name}.png",
        classes={"background": 0, "instrument": 255},
        split={"validation": ["rektum_3"]},
    )
    assert (len(dataset.train), len(dataset.validation), dataset.problems) == (677, 140, ())
    scan, labels = dataset.validation[0].read(dataset.classes)
    assert scan.array.shape == (256, 320, 3)
    assert set(np.unique(labels)) <= {0, 1}
