import errno
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from etils import epath
from PIL import Image

from raunet_jax import api
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.discovery.find_inputs import find_inputs
from raunet_jax.runs.anonymise import anonymous_patterns
from raunet_jax.runs.bundle import is_bundle, new_bundle_folder, write_bundle
from raunet_jax.runs.loading import read_spec, read_variables
from raunet_jax.runs.run_folder import RunFolder

FROZEN = Path(__file__).parent / "frozen/format1"


def test_a_bundle_holds_what_prediction_needs_and_no_training_setting(tmp_path):
    api.export(FROZEN / "frames/finished", tmp_path / "new")
    stored = json.loads((tmp_path / "new/bundle.json").read_text())
    assert set(stored) == {
        *("folds", "averages_logits"),
        *("format", "weights_crc32", "network", "classes", "plan", "patch", "mirror_axes"),
        *("precision", "predict", "patterns", "scores", "crc32", "fold"),
        *("trained_on", "validated_on", "trained_labels", "validated_labels", "shared_labels"),
        *("trained_checksums", "validated_checksums"),
    }
    new, old = read_spec(tmp_path / "new"), read_spec(FROZEN / "frames/bundle")
    checksums = json.loads((FROZEN / "frames/finished/run.json").read_text())["checksums"]
    assert new.trained_checksums | new.validated_checksums == set(checksums.values())
    assert {key for key, value in new if value != getattr(old, key)} == {
        *("trained_checksums", "validated_checksums")
    }
    assert "unfinished" not in (tmp_path / "new/README.md").read_text()
    assert '"learning_rate": 0.03' in (tmp_path / "new/README.md").read_text()


@pytest.fixture
def edited(tmp_path):
    """A copy of a frozen folder, with a change to its JSON file."""

    def copy(name, change):
        folder = shutil.copytree(FROZEN / "frames" / name, tmp_path / name)
        (file,) = folder.glob("*.json")
        fields = json.loads(file.read_text())
        change(fields)
        file.write_text(json.dumps(fields))
        return folder

    return copy


def test_a_bundle_opens_whatever_has_become_of_the_training_settings(edited):
    def rename(fields):
        fields["config"]["optimiser"] = {"a_key_that_is_gone": 1}

    assert read_spec(edited("bundle", rename)) == read_spec(FROZEN / "frames/bundle")


@pytest.mark.parametrize("name", ["bundle", "finished"])
def test_raunet_of_format_1_has_a_resnet34(edited, name):
    model = {"name": "raunet", "weights": None, "attention": "gau", "project": True}
    folder = edited(name, lambda fields: fields["config"].update(model=model))
    assert dict(read_spec(folder).network) == model | {"encoder": "resnet34"}


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 99}, "newer raunet_jax"), ({"format": 0}, "damaged"), ({"config": 1}, "damaged")],
)
@pytest.mark.parametrize("name", ["bundle", "finished"])
def test_a_file_that_cannot_be_understood_is_refused(edited, name, change, message):
    with pytest.raises(InputError, match=message):
        read_spec(edited(name, lambda fields: fields.update(change)))


@pytest.fixture(params=["bundle.json", "run.json"])
def stored(request, tmp_path):
    """That file, in today's format."""
    record = RunFolder(FROZEN / "volumes/finished").read_record()
    if request.param == "run.json":
        RunFolder(tmp_path).write_record(record)
    else:
        write_bundle(epath.Path(tmp_path), record.spec, {})
    return tmp_path / request.param


@pytest.mark.parametrize(("old", "new"), [("7.0", "3.5"), ('"kidney"', '"x"'), ('"none"', '"aam"')])
def test_an_edited_model_is_refused_and_one_saved_again_is_not(stored, old, new):
    before, text = read_spec(stored.parent), stored.read_text()
    again = json.dumps(json.loads(text), indent=4, sort_keys=True).replace("7.0,", "7,")
    stored.write_text(again, "utf-8-sig", newline="\r\n")
    assert read_spec(stored.parent) == before
    stored.write_text(text.replace(old, new))
    with pytest.raises(InputError, match=f"{stored.name} has been edited"):
        read_spec(stored.parent)


@pytest.mark.parametrize(
    "content",
    [b"", b"\0" * 99, b"\xff{", b"[]", b"null", b'{"format": 2}', b"[" * 99_999, b"1" * 9999],
    ids=range(8),
)
def test_a_damaged_file_gives_one_line(stored, content):
    stored.write_bytes(content)
    with pytest.raises(InputError, match=f"^[^\n]*{stored.name} is damaged[^\n]*$"):
        read_spec(stored.parent)


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
@pytest.mark.parametrize("writes", range(5))
def test_a_bundle_that_was_cut_short_is_written_again(tmp_path, monkeypatch, writes, fault):
    spec, variables = read_spec(FROZEN / "frames/bundle"), {"params": {"w": np.float32([1, 2])}}
    others = {"network.stablehlo": b"program", "README.md": b"card"}
    left = iter(range(writes, -1, -1))

    def write_half(path, data):
        is_whole = next(left)
        Path(path).write_bytes(data if is_whole else data[: len(data) // 2])
        if not is_whole:
            raise fault

    with monkeypatch.context() as patch:
        patch.setattr(type(epath.Path(tmp_path)), "write_bytes", write_half)
        with pytest.raises((InputError, KeyboardInterrupt)):
            write_bundle(new_bundle_folder(tmp_path), spec, variables, others)
    assert not is_bundle(tmp_path)
    write_bundle(new_bundle_folder(tmp_path), spec, variables, others)
    assert {*os.listdir(tmp_path)} == {*others, "bundle.json", "weights.safetensors"}
    np.testing.assert_equal(read_variables(tmp_path), variables)


def test_a_bundle_in_a_bucket(bucket):
    spec, variables = read_spec(FROZEN / "frames/bundle"), {"params": {"w": np.float32([1, 2])}}
    write_bundle(new_bundle_folder(bucket), spec, variables)
    assert sorted(path.name for path in bucket.iterdir()) == ["bundle.json", "weights.safetensors"]
    np.testing.assert_equal(read_variables(bucket), variables)


@pytest.mark.parametrize(
    "names", [["README.md", "weights.safetensors"], ["network.stablehlo", "notes.txt"]]
)
def test_a_folder_with_anothers_files_gets_no_bundle(tmp_path, names):
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="not an empty folder"):
        new_bundle_folder(tmp_path)


def test_a_bundle_can_be_adjusted_as_its_run_can():
    spec = read_spec(FROZEN / "volumes/bundle")
    changes = ["predict.window=[8,8,8]", "preprocess.check_scale=false", "train.precision=bfloat16"]
    new = spec.adjusted(changes)
    assert (spec.window, len(spec.plan.levels), spec.precision) == ((12, 12, 9), 1, None)
    assert (new.window, new.plan.levels, new.precision) == ((8, 8, 8), (), "bfloat16")
    assert new.predict.min_size == 1000
    for setting, message in {
        "predict.mirror=true": "trained with axes",
        "predict.window=[8,8]": "need 3",
        "predict.overlp=0": "Did you mean overlap",
    }.items():
        with pytest.raises(InputError, match=message):
            spec.adjusted([setting])


@pytest.mark.parametrize(
    ("images", "labels", "expected"),
    [
        ("ann_lee/img/lee_{name}.png", "ann_lee/gt/lee_{name}.png", "*_*/img/*_{name}.*"),
        ("scans_lee/lee{name}.png", "gt/lee*_{name}.png", "scans_*/{name}.*"),
        ("lee/{name}.jpg", "lee/{name}.png", "*/{name}.jpg"),
        (
            ["{group}/{group}_t1.nii", "{group}/{group}_t2.nii"],
            "{group}/seg.nii",
            "{group}/{group}_t1.*",
        ),
    ],
)
def test_a_bundle_keeps_only_the_words_that_tell_files_apart(images, labels, expected):
    patterns = anonymous_patterns(DataSettings(root="/lee", images=images, labels=labels).patterns)
    assert (
        DataSettings(images=patterns.images, labels=patterns.labels).patterns.images[0] == expected
    )
    assert "lee" not in str(patterns)


@pytest.mark.parametrize(
    ("images", "labels", "files"),
    [
        ("{name}.png", "{name}_manual.png", ["a_1", "a_1_manual", "b_2", "c"]),
        ("ann/{name}.png", "lee/{name}.png", ["ann/a", "ann/b", "lee/a"]),
        ("lee_{name}.png", "lee_{name}_lee.png", ["lee_a_1", "lee_a_1_lee", "lee_b_2", "lee_c"]),
    ],
)
def test_a_bundle_finds_the_same_inputs_as_its_run(tmp_path, images, labels, files):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (4, 4)).save(tmp_path / f"{name}.png")
    patterns = DataSettings(images=images, labels=labels).patterns
    anonymous = anonymous_patterns(patterns)
    assert not re.search("manual|ann|lee", str(anonymous))
    ours, theirs = (list(find_inputs(tmp_path, each, 3)) for each in (anonymous, patterns))
    assert ours == theirs
    assert len(ours) == len(files) - 1
