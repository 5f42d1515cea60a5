import gc
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from samples import write_volumes

from raunet_jax import io
from raunet_jax.config import Config, apply_overrides
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Scan
from raunet_jax.data.cache import cache_folder
from raunet_jax.data.cache_space import prune
from raunet_jax.data.prepare import prepare_cases
from raunet_jax.data.sources.listing import FileCase
from raunet_jax.entropy import multiscale_entropy
from raunet_jax.workflows.check import check_cache, check_data


@pytest.fixture
def config(tmp_path):
    config = Config.model_validate(write_volumes(tmp_path / "data"))
    return apply_overrides(config, [f"data.cache={tmp_path}/cache", "preprocess.normalise=case"])


@pytest.fixture
def plain(config):
    """Without entropy maps, which take compiling."""
    return apply_overrides(config, ["loss.entropy=null"])


@pytest.fixture
def reads(monkeypatch):
    names, read = [], FileCase.read
    monkeypatch.setattr(FileCase, "read", lambda case, c: names.append(case.name) or read(case, c))
    return names


def prepare(config):
    data = check_data(config)
    dataset = data.dataset
    return prepare_cases(dataset.train, dataset.classes, data.plan, config.loss.entropy, data.cache)


def test_only_what_changed_is_built_again(config, reads, tmp_path):
    first = prepare(config)
    before = np.array(first[2].open("image"))
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0
    reads.clear()
    assert prepare(apply_overrides(config, ["seed=1", "augment.rotation=5"])) == first
    assert reads == []

    io.write_image(tmp_path / "data/p2/ct.nii.gz", io.read_image(tmp_path / "data/p2/seg.nii.gz"))
    changed = prepare(config)
    assert set(reads) == {"p2"}
    assert not np.array_equal(changed[2].open("image"), before)
    assert prepare(apply_overrides(config, ["preprocess.spacing=[4,4,3]"]))[0].shape == (12, 12, 16)
    swapped = prepare(apply_overrides(config, ["data.classes.kidney=850", "data.classes.mass=205"]))
    np.testing.assert_array_equal(swapped[0].open("labels") == 3, first[0].open("labels") == 1)


def test_a_cut_off_or_missing_file_is_built_again(config):
    cases = prepare(config)
    expected = [np.array(cases[0].open("image")), np.array(cases[1].open("weights"))]
    os.truncate(cases[0].files["image"].path, 500)
    cases[1].files["weights"].path.unlink()
    cases = prepare(config)
    np.testing.assert_equal([cases[0].open("image"), cases[1].open("weights")], expected)


def test_weights_are_those_of_the_whole_volume(config):
    case = prepare(config)[0]
    ratio = case.open("weights") / (
        multiscale_entropy(case.open("labels"), 4, sigmas=(1, 2)) + 0.05
    )
    np.testing.assert_allclose(ratio, ratio.mean(), rtol=1e-3)


def test_all_problems_are_listed_at_once(config, tmp_path):
    root = tmp_path / "data"
    scan = io.read_image(root / "p0/ct.nii.gz")
    io.write_image(root / "p0/ct.nii.gz", Scan(scan.array * np.float32("nan"), scan.geometry))
    os.truncate(root / "p1/ct.nii.gz", 900)
    (root / "p2/seg.nii.gz").unlink()
    (root / "p3/seg.nii.gz").write_bytes((root / "p4/seg.nii.gz").read_bytes())
    with pytest.raises(InputError, match="4 problems") as caught:
        check_data(config)
    for part in ("p0/ct", "NaN", "p1/ct", "p2/", "p3/seg", "different grid"):
        assert part in str(caught.value)


def arrays_in(folder):
    return set(folder.rglob("*.npy"))


def test_labels_replaced_with_the_same_size_and_time_are_noticed(tmp_path, draw):
    draw("images/a.bmp", (40, 200))
    label = draw("labels/a.bmp", (0, 1))
    data = {"root": str(tmp_path), "images": "images/{name}.bmp", "labels": "labels/{name}.bmp"}
    data |= {"classes": {"background": 0, "tool": 1}, "split": {"validation": []}}
    config = Config.model_validate({"data": data, "model": {"name": "resunet"}})
    assert prepare(config)[0].open("labels")[0, 0] == 0
    was = label.stat()
    draw("labels/a.bmp", (1, 0))
    os.utime(label, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert label.stat().st_size == was.st_size
    np.testing.assert_array_equal(prepare(config)[0].open("labels"), Image.open(label))


@pytest.mark.parametrize("damaged", [slice(None), slice(128, None), slice(700, 1100)])
def test_zeroed_files_are_built_again(plain, tmp_path, damaged):
    def contents():
        return [{part: np.array(c.open(part)) for part in c.files} for c in prepare(plain)]

    expected = contents()
    for path in (tmp_path / "cache").rglob("*.[nj][ps][yo]*"):
        was, data = path.stat(), np.fromfile(path, np.uint8)
        data[damaged] = 0
        data.tofile(path)
        os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    np.testing.assert_equal(contents(), expected)


def test_a_flipped_copy_has_files_of_its_own(plain, tmp_path):
    for name in ("ct.nii.gz", "seg.nii.gz"):
        scan = io.read_image(tmp_path / "data/p0" / name)
        io.write_image(tmp_path / "data/p1" / name, Scan(scan.array[::-1], scan.geometry))
    first, second, *_ = prepare(plain)
    for part in ("image", "labels"):
        np.testing.assert_array_equal(second.open(part), first.open(part)[::-1])


def test_a_case_that_changes_after_its_check_is_not_cached_under_its_old_name(plain, tmp_path):
    data = check_data(plain)
    shutil.copy(tmp_path / "data/p0/seg.nii.gz", tmp_path / "data/p0/ct.nii.gz")
    cases, classes = data.dataset.train, data.dataset.classes
    with pytest.raises(InputError, match="p0: has changed since"):
        prepare_cases(cases, classes, data.plan, None, data.cache, data.fingerprints)


def test_folds_and_small_changes_share_the_files(plain, tmp_path):
    base = apply_overrides(plain, ["preprocess.normalise=ct", "data.split={folds: 3}"])
    for fold in range(3):
        prepare(apply_overrides(base, [f"data.split.fold={fold}"]))
    built = arrays_in(tmp_path)
    assert len(built) == 7 * 3
    shutil.copytree(tmp_path / "data", tmp_path / "moved")
    renamed = "data.classes={background: 0, ren: 205, vas: 420, tumour: 850}"
    for change in (renamed, "preprocess.check_scale=false", f"data.root={tmp_path}/moved"):
        prepare(apply_overrides(base, [change]))
    assert arrays_in(tmp_path) == built


def test_named_validation_cases_have_no_part_in_the_plan(plain, tmp_path):
    config = apply_overrides(plain, ["preprocess.normalise=ct"])
    plan, scan = check_data(config).plan, io.read_image(tmp_path / "data/p4/ct.nii.gz")
    io.write_image(tmp_path / "data/p4/ct.nii.gz", Scan(scan.array + 20, scan.geometry))
    assert check_data(config).plan == plan


def test_the_cache_grows_with_the_classes_present(tmp_path, draw):
    draw("images/a.png", (40, 200, 90), (32, 32))
    labels = np.array(Image.open(draw("labels/a.png", (0, 149, 70), (32, 32))))
    data = {"root": str(tmp_path), "images": "images/{name}.png", "labels": "labels/{name}.png"}
    data |= {"classes": {f"c{i}": i for i in range(150)}, "background": "c0"}
    data |= {"split": {"validation": []}}
    (case,) = prepare(Config.model_validate({"data": data, "model": {"name": "resunet"}}))
    assert case.classes == (0, 70, 149)
    assert sum(file.path.stat().st_size for file in case.files.values()) < 20_000
    for number in case.classes:
        assert set(labels.ravel()[case.centres(number)]) == {number}


def test_the_cache_is_private_in_a_folder_that_is_not(plain, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache").chmod(0o777)
    cases = prepare(plain)
    assert cases
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "cache").rglob("*")} == {0}
    assert (tmp_path / "cache").stat().st_mode & 0o777 == 0o777


def test_the_size_is_known_and_checked_before_anything_is_written(config, tmp_path, monkeypatch):
    size, usage = check_cache(config, check_data(config)), shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=size - 1))
    with pytest.raises(InputError, match=r"kB is free\. Set data\.cache"):
        prepare(config)
    assert not arrays_in(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=size))
    prepare(config)
    assert sum(p.stat().st_size for p in arrays_in(tmp_path)) == pytest.approx(size, rel=0.01)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
    prepare(config)


def test_pruning_spares_what_is_in_use_or_recent_or_not_ours(plain, tmp_path, raunet):
    folder = tmp_path / "cache"
    prepare(apply_overrides(plain, ["preprocess.spacing=[4,4,4]"]))
    in_use = prepare(plain)
    used = {file.path for case in in_use for file in case.files.values()}
    (folder / "mine.npy").write_bytes(b"1")
    (folder / f"{'a' * 32}.image.npy").write_bytes(b"from the first release")
    gc.collect()
    assert "Freed 0 bytes" in raunet("cache", folder=folder, prune=1)
    for path in arrays_in(folder):
        os.utime(path, (time.time() - 2 * 86400,) * 2)
    raunet("cache", folder=folder, prune=1)
    assert arrays_in(folder) == used | {folder / "mine.npy"}
    del in_use
    gc.collect()
    assert "holds 0 bytes" in raunet("cache", "--prune", folder=folder)
    assert [path.name for path in folder.rglob("*") if path.is_file()] == ["mine.npy"]


def test_a_killed_run_keeps_nothing_from_being_pruned(tmp_path):
    cache = cache_folder(str(tmp_path))
    (cache / "a.npy").write_bytes(b"123")
    code = (
        "import os, pathlib, sys; from raunet_jax.data.cache_space import Claim\n"
        "cache = pathlib.Path(sys.argv[1]); claim = Claim(cache, [cache / 'a.npy'])\n"
        "print(flush=True); sys.stdin.read(); os._exit(1)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, cache], **pipes) as run:
        run.stdout.readline()
        assert prune(cache) == 0
    assert prune(cache) == 3
    assert not list(cache.iterdir())
