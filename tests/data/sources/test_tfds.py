import json
import pickle
import socket
import sys
from dataclasses import replace

import grain
import numpy as np
import pytest
import tensorflow_datasets as tfds
from etils import epath
from PIL import Image

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.classes import IGNORE
from raunet_jax.core.errors import InputError
from raunet_jax.data.dataset import find_dataset
from raunet_jax.data.sources.tfds.builder import build_tfds

OBLIQUE = np.array([[0, 0.7, 0.1, -100.123456789], [0.8, 0, 0, 3], [0, -0.1, -5, 7], [0, 0, 0, 1]])
TWO = {"background": 0, "tool": 9}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    attempts = []

    def refuse(*args, **kwargs):
        attempts.append(args)
        raise OSError("tests are offline")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert not attempts
    assert "tensorflow" not in sys.modules


@pytest.fixture
def original(draw, tmp_path):
    def make(suffix="png"):
        for size, case in enumerate(["train/p/1", "train/p/\u00e9", "val/q/1", "test/r/1"], 4):
            shape = (12, size, 3) if "nii" in suffix else (12, size)
            draw(f"raw/{case}.{suffix}", [size, 200], shape, OBLIQUE)
            draw(f"raw/{case}_gt.{suffix}", [0, 70, 160, 9], shape, OBLIQUE)
        settings = DataSettings(
            root=str(tmp_path / "raw"),
            images="{split}/{group}/{name}.*",
            labels="{split}/{group}/{name}_gt.*",
            classes={"air": 0, "a": 160, "b": [70, 71]},
            background="air",
            ignore=[9],
        )
        return replace(find_dataset(settings), modalities=("ct",))

    return make


def load(root, name="mine", keys=(), **more):
    return find_dataset(DataSettings(root=str(root), tfds={"name": name, **dict(keys)}, **more))


def prepare(root, features, example, version="1.0.0"):
    """Writes a data set as another project's builder would."""
    folder = root / "theirs" / version
    folder.mkdir(parents=True)
    identity = tfds.core.DatasetIdentity("theirs", tfds.core.Version(version), str(folder), "x")
    info = tfds.core.DatasetInfo(builder=identity, features=tfds.features.FeaturesDict(features))
    writer = tfds.core.SequentialWriter(info, 2, file_format="array_record")
    writer.initialize_splits(["train", "validation"])
    writer.add_examples({"train": [example] * 3, "validation": [example]})
    writer.close_all()
    return folder


@pytest.mark.parametrize("suffix", ["png", "nii.gz"])
def test_round_trip(original, tmp_path, suffix):
    before = original(suffix)
    build_tfds(before, "mine", tmp_path / "out")
    after = pickle.loads(pickle.dumps(load(tmp_path / "out")))
    assert (after.classes, after.modalities) == (before.classes, ("ct",))
    for side in ("train", "validation", "test"):
        for old, new in zip(getattr(before, side), getattr(after, side), strict=True):
            assert (new.name, new.group) == (old.name, old.group)
            (scan, labels), (copy, copied) = old.read(before.classes), new.read(after.classes)
            np.testing.assert_array_equal(copy.array, scan.array)
            np.testing.assert_array_equal(copied, labels, strict=True)
            np.testing.assert_array_equal(copy.geometry.affine, scan.geometry.affine)
            assert copy.geometry.shape == scan.geometry.shape
    assert len({case.stamp() for case in after.train + after.validation}) == 3
    shapes = grain.MapDataset.source(after.train[0].records).map(lambda r: r[0].array.shape[:2])
    assert list(shapes) == [(12, 4), (12, 5)]


def test_stored_classes_can_be_merged_or_dropped_but_not_divided(original, tmp_path):
    build_tfds(original(), "mine", tmp_path)
    merged = load(tmp_path, classes={"background": 0, "all": [70, 71, 160]})
    assert merged.train[0].read(merged.classes)[1][::3, 0].tolist() == [0, 1, 1, IGNORE]
    dropped = load(tmp_path, ignore=[160])
    assert dropped.train[0].read(dropped.classes)[1][::3, 0].tolist() == [0, 1, IGNORE, IGNORE]
    with pytest.raises(InputError, match="build the data set again"):
        load(tmp_path, classes={"background": 0, "a": [70, 160], "b": 71})


def test_sixteen_bit_frames_are_stored_at_one_depth(draw, tmp_path):
    for name, peak in (("a", 4000), ("b", 60000)):
        draw(f"{name}_gt.png", [0, 9])
        ramp = np.linspace(1, peak, 96).astype(np.uint16).reshape(12, 8)
        Image.fromarray(ramp).save(tmp_path / f"{name}.png")
    data = {"images": "{name}.png", "labels": "{name}_gt.png", "split": {"validation": []}}
    data |= {"root": str(tmp_path), "classes": TWO}
    with pytest.raises(InputError, match=r"12 bits in a, 16 bits in b.*data\.frame_bits"):
        build_tfds(find_dataset(DataSettings(**data)), "mine", tmp_path / "out")
    build_tfds(find_dataset(DataSettings(**data, frame_bits=16)), "mine", tmp_path / "out")
    stored = load(tmp_path / "out", split={"validation": []})
    peaks = [case.read(stored.classes)[0].array.max() for case in stored.train]
    np.testing.assert_allclose(peaks, [4000 / 257, 60000 / 257], atol=1)


def test_a_failed_build_leaves_nothing_and_a_finished_one_is_kept(original, tmp_path):
    dataset = original()
    build_tfds(dataset, "mine", tmp_path / "out")
    with pytest.raises(InputError, match="exists already"):
        build_tfds(dataset, "mine", tmp_path / "out")
    with pytest.raises(InputError, match="not a TFDS name"):
        build_tfds(dataset, "My Data", tmp_path / "out")
    for case in (*dataset.validation, *dataset.test):
        case.labels.path.write_bytes(b"")
    with pytest.raises(InputError, match="2 problems"):
        build_tfds(dataset, "mine:2.0.0", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out/mine").iterdir()] == ["1.0.0"]


def test_a_build_is_copied_whole_to_a_bucket(original, tmp_path, bucket):
    build_tfds(original(), "mine", bucket)
    copy = epath.Path(tmp_path / "mine/1.0.0")
    copy.mkdir(parents=True)
    for file in (bucket / "mine/1.0.0").iterdir():
        (copy / file.name).write_bytes(file.read_bytes())
    dataset = load(tmp_path)
    assert dataset.test[0].read(dataset.classes)[0].array.shape == (12, 7, 3)


def test_image_features_of_another_builder(draw, tmp_path):
    features = {
        "frame": tfds.features.Image(),
        "truth": {"parts": tfds.features.Image(shape=(None, None, 1))},
        "species": tfds.features.ClassLabel(num_classes=2),
    }
    frame, mask = draw("f.png", [[1, 2, 3]]).read_bytes(), draw("m.png", [0, 9]).read_bytes()
    prepare(tmp_path, features, {"frame": frame, "truth": {"parts": mask}, "species": 1})
    keys = {"image": "frame", "mask": "truth/parts"}
    dataset = load(tmp_path, "theirs", keys, classes=TWO)
    assert [case.name for case in dataset.validation] == ["validation/000000"]
    scan, labels = dataset.train[2].read(dataset.classes)
    assert (scan.array[0, 0].tolist(), labels[::6, 0].tolist()) == ([1, 2, 3], [0, 1])
    with pytest.raises(InputError, match="class_9: 9"):
        load(tmp_path, "theirs", keys)
    with pytest.raises(InputError, match=r"data\.tfds\.image: .* frame, "):
        load(tmp_path, "theirs")


@pytest.mark.parametrize(
    ("image", "mask", "expected"),
    [
        ((4, 5), (4, 5), (4, 5, 3)),
        ((4, 5, 3), (4, 5, 1), (4, 5, 3)),
        ((4, 5, 6), (4, 5, 6), (4, 5, 6, 1)),
        ((4, 5, 6, 2), (4, 5, 6, 1), (4, 5, 6, 2)),
    ],
)
def test_tensor_features_of_another_builder(tmp_path, image, mask, expected):
    arrays = {"image": np.full(image, 7, np.uint8), "mask": np.full(mask, 9, np.int32)}
    features = {k: tfds.features.Tensor(shape=a.shape, dtype=a.dtype) for k, a in arrays.items()}
    prepare(tmp_path, features, arrays)
    dataset = load(tmp_path, "theirs", classes=TWO)
    scan, labels = dataset.train[0].read(dataset.classes)
    np.testing.assert_array_equal(scan.array, np.full(expected, 7, np.uint8), strict=True)
    np.testing.assert_array_equal(labels, np.ones(expected[:-1], np.uint8), strict=True)


def test_versions_and_formats(tmp_path):
    features = dict.fromkeys(("image", "mask"), tfds.features.Tensor(shape=(2, 2), dtype=np.uint8))
    example = dict.fromkeys(features, np.zeros((2, 2), np.uint8))
    old, _ = (prepare(tmp_path, features, example, version) for version in ("1.9.0", "1.10.0"))
    assert "1.10.0" in load(tmp_path, "theirs", classes=TWO).train[0].stamp()
    with pytest.raises(InputError, match=r"it holds theirs:1\.10\.0, theirs:1\.9\.0"):
        load(tmp_path, "mnist")
    info = old / "dataset_info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"fileFormat": "tfrecord"}))
    with pytest.raises(InputError, match=r"stored as tfrecord.*--file_format=array_record"):
        load(tmp_path, "theirs:1.9.*")


def test_a_build_of_the_last_release_declares_one_modality_for_all_channels(original, tmp_path):
    build_tfds(original(), "mine", tmp_path)
    path = tmp_path / "mine/1.0.0/raunet.json"
    stored = json.loads(path.read_text())
    del stored["modalities"]
    for modality, expected in {"other": ("other",) * 3, None: ()}.items():
        path.write_text(json.dumps(stored | {"modality": modality}))
        assert load(tmp_path).modalities == expected


def test_groups_that_were_chosen_stay_and_those_of_the_last_release_come_from_names(draw, tmp_path):
    for name in ("train/patient1_a", "val/patient1_b"):
        draw(f"{name}.png")
        draw(f"{name}_gt.png", [0, 9])
    layout = {"images": "{split}/{name}.png", "labels": "{split}/{name}_gt.png", "classes": TWO}
    settings = DataSettings(root=str(tmp_path), split={"groups": "patient1_{group}"}, **layout)
    build_tfds(find_dataset(settings), "mine", tmp_path / "caf\udce9")
    assert load(tmp_path / "caf\udce9").validation[0].group == "b"
    path = tmp_path / "caf\udce9/mine/1.0.0/raunet.json"
    stored = json.loads(path.read_text())
    del stored["groups_are_known"]
    cases = {side: [[name, name] for name, _ in own] for side, own in stored["cases"].items()}
    path.write_text(json.dumps(stored | {"cases": cases}))
    with pytest.raises(InputError, match="'patient1' is in train"):
        load(tmp_path / "caf\udce9")
