"""What releases stored still opens, predicts and resumes. `scripts/freeze.py` made the files."""

import json
import re
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from samples import read_metrics

from freeze import NETWORKS, variable_shapes
from raunet_jax import api
from raunet_jax.cli.main import main
from raunet_jax.config import load_config
from raunet_jax.core.errors import InputError
from raunet_jax.runs.resuming import begun_run
from raunet_jax.runs.run_folder import RunFolder

pytestmark = pytest.mark.slow

FROZEN = Path(__file__).parent / "frozen/format1"
IMAGES = {"volumes": "data/case3/ct.nii.gz", "frames": "data/case3/images/0.png"}


@pytest.fixture(params=IMAGES)
def task(request, tmp_path, monkeypatch):
    """Works in a copy of one task's files."""
    shutil.copytree(FROZEN / request.param, tmp_path / "copy")
    monkeypatch.chdir(tmp_path / "copy")
    return request.param


def assert_predicts_as(name, folder, task):
    model, expected = api.open_model(folder), np.load("expected.npz")
    assert len(np.unique(expected[f"{name}/mask"])) > 1
    np.testing.assert_array_equal(model.segment(IMAGES[task]).mask, expected[f"{name}/mask"])
    probabilities = model.segment(IMAGES[task], probabilities=True).probabilities
    np.testing.assert_allclose(np.int16(probabilities), expected[f"{name}/probabilities"], atol=1)


@pytest.mark.parametrize("name", ["finished", "interrupted", "bundle"])
def test_it_predicts_the_same_mask(task, name):
    assert_predicts_as(name, name, task)


def test_a_run_exports_a_bundle_with_the_same_mask(task):
    api.export("finished", "new")
    assert_predicts_as("finished", "new", task)


@pytest.mark.parametrize("name", ["finished", "bundle"])
def test_it_keeps_its_layout_and_its_way_of_scoring(task, name):
    assert api.open_model(name).segment_files("data/case3", "masks") == 1  # Not the label too.
    scores = api.evaluate("masks", "data/case3", "scores", model=name)
    stored = json.loads(Path("finished/validation/80/scores.json").read_text())
    assert scores.settings.model_dump(mode="json") == stored["settings"]
    assert list(scores.regions) == list(stored["regions"])
    assert scores.mean.dice == pytest.approx(stored["mean"]["dice"])


def test_an_interrupted_run_goes_on_as_it_would_have(task):
    before = read_metrics(Path("interrupted"))
    api.train("config.yaml", "interrupted")
    resumed, unbroken = read_metrics(Path("interrupted")), read_metrics(Path("finished"))
    assert resumed[: len(before)] == before
    assert [row["step"] for row in resumed] == [row["step"] for row in unbroken]
    # The line at step 45 averages only the steps since the run was resumed.
    for key, tolerance in {"learning_rate": 1e-6, "loss": 0.02}.items():
        ours, theirs = ([r[key] for r in rows if r["step"] > 45] for rows in (resumed, unbroken))
        assert ours == pytest.approx(theirs, rel=tolerance)
    assert resumed[-1]["validation/score"] == pytest.approx(
        unbroken[-1]["validation/score"], abs=0.02
    )


def test_a_run_keeps_its_split_and_its_long_warm_up(task, monkeypatch):
    file = Path("interrupted/run.json")
    stored = json.loads(file.read_text())
    stored["config"]["optimiser"]["warmup_steps"] = 60
    stored["config"]["data"]["split"] |= {"validation": None, "folds": 2}  # They would differ.
    file.write_text(json.dumps(stored))
    monkeypatch.setattr("raunet_jax.workflows.train.fit", mock.Mock(side_effect=KeyboardInterrupt))
    assert main(["train", "--workdir", "interrupted"]) == 130
    record = RunFolder("interrupted").read_record()
    assert (record.split, record.unfinished) == (stored["split"], True)
    assert record.schedule(50) == pytest.approx(0.03 * (1 - 50 / 80) * 51 / 61)
    assert len(record.spec.trained_on) == 3


def test_a_run_that_kept_its_borders_resumes_with_a_config_that_says_so(task):
    run, config = RunFolder("interrupted"), "config.yaml"
    assert begun_run(run, load_config(config, ["preprocess.crop_borders=false"]))
    with pytest.raises(InputError, match="crop_borders was None"):
        begun_run(run, load_config(config, ["preprocess.crop_borders=true"]))


def test_a_finished_run_resumes_from_its_folder_alone(task, capsys):
    assert main(["train", "--workdir", "finished"]) == 0
    assert "80 steps already" in capsys.readouterr().err
    assert Path("finished/report.html").exists()
    assert_predicts_as("finished", "finished", task)


@pytest.mark.parametrize("name", NETWORKS)
def test_each_network_keeps_the_names_and_shapes_of_its_variables(name):
    frozen = json.loads((FROZEN / "variables.json").read_text())
    assert variable_shapes(*NETWORKS[name]) == frozen[name]


def test_the_files_hold_no_path():
    for file in filter(Path.is_file, FROZEN.rglob("*")):
        assert not re.search(rb"/(home|root|tmp|work|Users)/", file.read_bytes()), file
