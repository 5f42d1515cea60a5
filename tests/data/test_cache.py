import os

import numpy as np
import pytest
from samples import write_volumes

from raunet_jax import io
from raunet_jax.config import Config, apply_overrides
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Scan
from raunet_jax.data.prepare import prepare_cases
from raunet_jax.data.sources.listing import FileCase
from raunet_jax.entropy import multiscale_entropy
from raunet_jax.workflows.check import check_data


@pytest.fixture
def config(tmp_path):
    config = Config.model_validate(write_volumes(tmp_path / "data"))
    return apply_overrides(config, [f"data.cache={tmp_path}/cache", "preprocess.normalise=case"])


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
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0
    reads.clear()
    assert prepare(apply_overrides(config, ["seed=1", "augment.rotation=5"])) == first
    assert reads == []

    io.write_image(tmp_path / "data/p2/ct.nii.gz", io.read_image(tmp_path / "data/p2/seg.nii.gz"))
    changed = prepare(config)
    assert set(reads) == {"p2"}
    assert not np.array_equal(changed[2].open("image"), first[2].open("image"))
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
