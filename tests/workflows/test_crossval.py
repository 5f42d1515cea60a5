"""`raunet crossval`, against its folds' own runs."""

import csv
import json
import shutil
import socket
from pathlib import Path

import nibabel
import numpy as np
import pytest
from samples import save_config, write_frames, write_volumes
from trainer import Trainer

from raunet_jax import api
from raunet_jax.config import load_config
from raunet_jax.data.dataset import find_dataset
from raunet_jax.evaluation.score_files import read_scores
from raunet_jax.runs.crossval_folder import CrossvalFolder
from raunet_jax.runs.loading import read_spec
from raunet_jax.workflows import crossval, crossval_record, crossval_summary
from raunet_jax.workflows.check import check_data

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("crossval")]

QUICK = {
    "model": {"name": "unet", "widths": [4, 4]},
    "augment": {"spatial_share": 0, "intensity_share": 0},
    "loss": {},
    "train": {"steps": 120, "batch_size": 2},
}


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """A folder with `data`, its `config.yaml`, and the two folds of `cv`. p6 is a test case."""
    folder = tmp_path_factory.mktemp("crossval")
    config = write_volumes(folder / "data") | QUICK
    config["data"]["split"] = {"folds": 2, "test": ["p6"]}
    config["patches"] = {"size": [16, 16, 12], "sampling": "classes"}
    api.crossval(save_config(folder / "config.yaml", config), folder / "cv")
    return folder


def refuse(*_, **__):
    raise AssertionError("this was done already")


def rewind(source, target, predicted):
    """A copy, as a kill would have left it once this many folds had their masks."""
    folder = CrossvalFolder(shutil.copytree(source, target))
    changes = {"predicted": predicted, "summary": None}
    folder.write_record(folder.read_record().model_copy(update=changes))
    folder.report_file.unlink()
    return folder


def dice(truth, mask, value):
    return 2 * np.sum((truth == value) & (mask == value)) / np.sum([truth == value, mask == value])


def test_each_case_is_scored_by_the_fold_that_held_it_out(done):
    result = api.crossval(done / "config.yaml", done / "cv")
    assert sorted(result.before.groups.values()) == [f"p{i}" for i in range(6)]
    with open(done / "cv/fold_scores.csv") as file:
        rows = {(row["fold"], row["class"]): row for row in csv.DictReader(file)}
    for fold in "01":
        split = json.loads((done / f"cv/fold{fold}/run.json").read_text())["split"]
        assert [result.before.groups.get(name) for name in split["test"]] == [None]
        model, expected = api.open_model(done / f"cv/fold{fold}"), []
        for name in split["validation"]:
            case = done / "data" / result.before.groups[name]
            truth = np.asarray(nibabel.load(case / "seg.nii.gz").dataobj)
            expected.append(dice(truth, model.segment(case / "ct.nii.gz").mask, 205))
            assert result.before.cases[name]["kidney"].dice == pytest.approx(expected[-1])
        assert float(rows[fold, "kidney"]["dice_before"]) == pytest.approx(np.mean(expected))
        assert np.mean(expected) > 0.2
    assert result.after.mean.dice >= result.before.mean.dice
    assert len(list((done / "cv/out_of_fold").rglob("*.nii.gz"))) == 6


def test_the_folder_is_an_ensemble_with_the_chosen_postprocessing(raunet, done, monkeypatch):
    rewind(done / "cv", "cv", 2)
    rules = {"largest_pieces": {"kidney": 1, "vessel": 1}}
    monkeypatch.setattr(crossval_summary, "choose_postprocessing", lambda masks: rules)
    printed = raunet("crossval", workdir="cv")
    assert "after post-processing" in printed
    assert "chosen on these same cases" in printed
    assert "chosen on these same cases" in CrossvalFolder("cv").report_file.read_text()

    scan, folds = done / "data/p6/ct.nii.gz", ("cv/fold0", "cv/fold1")
    by_hand = api.open_model(*folds, overrides=["predict.largest_pieces={kidney: 1, vessel: 1}"])
    expected = by_hand.segment(scan).mask
    assert (expected != api.open_model(*folds).segment(scan).mask).any()
    raunet("predict", model="cv", input=done / "data", output="masks")
    np.testing.assert_array_equal(nibabel.load("masks/p6/ct.nii.gz").dataobj, expected)

    raunet("export", model="cv", output="bundle")
    raunet("predict", model="bundle", input=done / "data", output="masks")  # It is the same model.
    np.testing.assert_array_equal(nibabel.load("masks/p6/ct.nii.gz").dataobj, expected)
    assert "chosen on these same cases" in Path("bundle/README.md").read_text()

    scores = api.evaluate("masks", done / "data", "scores", model="cv")
    assert (len(scores.cases), len(scores.training.cases)) == (1, 6)
    refused = raunet("evaluate", pred="masks", truth=done / "data", output="cv", status=1)
    assert "summary would be lost" in refused


def test_it_resumes_without_repeating_a_fold_and_is_no_model_until_then(raunet, done, monkeypatch):
    folder = rewind(done / "cv", "cv", 1)
    shutil.rmtree(folder.fold(1).path)
    for name in folder.read_record().folds[1]["validation"]:
        folder.mask(name, 3).unlink()
    for words in (["predict", "--input", done / "data"], ["export"]):
        assert "1 of its 2 folds are done" in raunet(*words, model="cv", output="o", status=1)
    assert "raunet crossval" in raunet("train", config=done / "config.yaml", workdir="cv", status=1)

    first = [*Path(folder.masks).rglob("*.gz"), *Path("cv/fold0").rglob("*.json")]
    times = [path.stat().st_mtime_ns for path in first]
    assert "fold0" not in raunet("crossval", config=done / "config.yaml", workdir="cv")
    assert [path.stat().st_mtime_ns for path in first] == times
    assert read_scores(folder.path).mean.dice == read_scores(done / "cv").mean.dice
    for name in ("train", "_predict", "summarise"):
        monkeypatch.setattr(crossval, name, refuse)
    assert "Mean Dice by fold" in raunet("crossval", workdir="cv")


def test_the_users_own_postprocessing_is_kept(raunet, done):
    shutil.copytree(done / "cv", "cv")
    assert "the config's own" in raunet("crossval", workdir="cv", set="predict.min_size=1e9")
    assert read_spec("cv").predict.postprocessing == {"min_size": 1e9}
    folder = CrossvalFolder("cv")
    assert read_scores(folder.path).mean.dice == 0 < read_scores(folder.before).mean.dice
    shutil.rmtree(folder.masks)
    assert "Starting" not in raunet("crossval", workdir="cv")
    assert len(list(Path(folder.masks).rglob("*.gz"))) == 6


@pytest.mark.parametrize(
    ("workdir", "setting", "message"),
    [
        ("cv", "seed=1", "seed was 0, and is now 1"),
        ("cv", "train.steps=50", "train.steps was 120"),
        ("cv", "data.split.folds=3", "data.split.folds was 2"),
        ("cv/fold0", "seed=0", "holds no cross-validation, yet has run.json"),
        ("new", "data.split.validation=[p0]", "so there are no folds"),
        ("new", "data.split.folds=7", "7 folds need as many groups"),
    ],
)
def test_what_would_mix_or_has_no_folds_is_refused(raunet, done, workdir, setting, message):
    options = {"config": done / "config.yaml", "workdir": done / workdir, "set": setting}
    assert message in raunet("crossval", **options, status=1)
    assert not (done / "new").exists()


def test_new_cases_would_move_the_folds_and_are_refused(raunet, done):
    shutil.copytree(done / "cv", "cv")
    shutil.copytree(done / "data", "data")
    shutil.move("data/p0", "data/p9")
    assert "on other data" in raunet("crossval", workdir="cv", set="data.root=data", status=1)


def test_a_planned_config_stays_open_to_the_planner_and_gives_one_plan(
    raunet, done, tmp_path, monkeypatch
):
    data = json.loads((done / "config.yaml").read_text())["data"]
    config = save_config(tmp_path / "c.yaml", {"data": data, "budget": {"minutes": 5}})
    plans = []

    def plan_and_stop(config, *_, **__):
        plans.extend(check_data(crossval_record.fold_config(config, n)).choices for n in (0, 1))
        raise KeyboardInterrupt

    monkeypatch.setattr(crossval, "train", plan_and_stop)
    raunet("crossval", config=config, workdir="cv", status=130)
    shutil.copytree(done / "cv/fold0", "cv/fold0")  # It now has something to lose.
    wanted = check_data(load_config(config)).choices
    monkeypatch.setattr("raunet_jax.planning.machine.usable_cores", lambda: 61)
    raunet("crossval", workdir="cv", status=130)
    raunet("crossval", config=config, workdir="cv", status=130)
    assert plans == [wanted] * 6
    assert check_data(load_config(config)).choices != wanted
    assert plans[0]
    assert not any(choice.overridden for choice in plans[0])
    refused = raunet("crossval", workdir="cv", set="augment.zoom=0.25", status=1)
    assert "leaves augment.zoom to the planner" in refused


def test_phantoms_have_folds_too():
    config = load_config("demo_renal", ["data.phantoms.count=6", "data.split={folds: 3}"])
    folds = crossval_record.planned_record(CrossvalFolder("nowhere"), config, None).folds
    names = {name for fold in folds for name in fold["validation"]}
    assert (len(folds), len(crossval_record.cases_named(config, names))) == (3, 6)


def test_frames_with_the_datas_own_single_fold(tmp_path):
    config = write_frames(tmp_path / "data") | QUICK | {"train": {"steps": 2, "batch_size": 2}}
    config["data"]["split"] = {}
    (tmp_path / "data/splits_final.json").write_text('[{"train": ["v0"], "val": ["v1"]}]')
    path = save_config(tmp_path / "config.yaml", config)
    result = api.crossval(path, tmp_path / "data/cv")
    assert ({*result.after.groups.values()}, len(result.folds)) == ({"v1"}, 1)
    assert "hold out only 3 of its 8 cases" in " ".join(result.notes)
    assert api.open_model(tmp_path / "data/cv").segmenter.rank == 2
    assert find_dataset(load_config(path).data).folds == 1  # Our files are no split files.


def test_two_hosts_of_which_one_cannot_see_the_folder(done, tmp_path):
    folder = rewind(done / "cv", tmp_path / "cv", 1)
    for name in folder.read_record().folds[1]["validation"]:
        folder.mask(name, 3).unlink()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        pod = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--hosts", 2]
    hosts = [
        Trainer(
            {"command": "crossval"},
            ["--config", done / "config.yaml", "--workdir", workdir, *pod, "--host", number],
            devices=1,
        )
        for number, workdir in enumerate([folder.path, tmp_path / "elsewhere"])
    ]
    try:
        results = [host.wait(timeout=200) for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [status for status, _ in results] == [0, 0], results
    assert not (tmp_path / "elsewhere").exists()
    assert read_scores(folder.path).mean.dice == pytest.approx(read_scores(done / "cv").mean.dice)
