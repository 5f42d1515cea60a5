import json
import shutil
import struct
from unittest import mock

import numpy as np
import pytest
from samples import read_metrics
from tensorboardX.proto.event_pb2 import Event

from raunet_jax import io, losses
from raunet_jax.config import load_config
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Scan
from raunet_jax.core.pytrees import flatten
from raunet_jax.data.dataset import find_dataset
from raunet_jax.runs import lock
from raunet_jax.runs.loading import read_spec, read_variables
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.workflows.train import train
from raunet_jax.workflows.train_validation import Validator

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("task", ["volumes", "frames"])
def test_a_run_learns_and_records_itself(task, request):
    folder = request.getfixturevalue(task)
    rows = read_metrics(folder / "run")
    assert [row["step"] for row in rows] == [20, 40, 60, 80, 100]
    assert rows[-1]["loss"] < rows[0]["loss"] / 2
    assert rows[-1]["validation/score"] > 0.3
    record = json.loads((folder / "run/run.json").read_text())
    assert record["format"] == 2
    assert record["config"] == load_config(folder / "config.yaml").model_dump(mode="json")
    assert len(record["split"]["validation"]) == 3
    assert "jax" in record["versions"]

    (file,) = (folder / "run/tensorboard").iterdir()
    data, logged = file.read_bytes(), {}
    while data:
        (size,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        logged.update((event.step, v.simple_value) for v in event.summary.value if v.tag == "loss")
    assert logged == pytest.approx({row["step"]: row["loss"] for row in rows})


def test_a_finished_run_is_extended_from_its_folder_alone(raunet, volumes, tmp_path):
    shutil.copytree(volumes / "run", "run")
    assert "100 steps already" in raunet("train", workdir="run")
    raunet("train", workdir="run", set=["train.steps=130", "train.validate_every=10"])
    assert RunFolder("run").checkpoints.steps() == [120, 130]
    scores = {r["step"]: r.get("validation/score", 0) for r in read_metrics(tmp_path / "run")}
    assert RunFolder("run").best.steps() == [max(scores, key=scores.get)]
    np.testing.assert_equal(read_variables("run/finished/100"), read_variables(volumes / "run"))


def test_new_ways_to_predict_and_score_are_applied_to_the_best_weights(raunet, volumes, tmp_path):
    shutil.copytree(volumes / "run", "run")
    (tmp_path / "run/validation/100/scores.json").write_text("{")
    raunet("train", workdir="run", set="scores.mean_of=[mass]")
    run = RunFolder("run")
    scores, spec = run.read_scores(100), run.read_record().spec
    assert scores.mean.dice == pytest.approx(scores.structures["mass"].dice)
    cases = find_dataset(run.read_record().config.data).validation
    assert Validator(spec, spec.build_network(), cases, run).best_score() == scores.mean.dice
    raunet("train", workdir="run", set="predict.min_size.kidney=1e9")
    assert run.read_scores(100).structures["kidney"].dice == 0 < scores.structures["kidney"].dice


def test_a_users_loss_must_ignore_padding(volumes, tmp_path):
    with pytest.raises(InputError, match="ignore_label=255"):
        train(volumes / "config.yaml", tmp_path, loss=losses.cross_entropy)
    assert not (tmp_path / "run.json").exists()


def test_a_run_is_not_continued_with_other_settings_or_data(raunet, volumes, tmp_path):
    shutil.copytree(volumes / "run", "run")
    shutil.copytree(volumes / "data", "moved")
    before = (tmp_path / "run/run.json").read_bytes()
    assert "seed was 0, and is now 1" in raunet("train", workdir="run", set="seed=1", status=1)
    raunet("train", workdir="run", set="data.root=moved")
    scan = io.read_image("moved/p2/ct.nii.gz")
    io.write_image("moved/p2/ct.nii.gz", Scan(scan.array + 1, scan.geometry))
    assert "such as p2" in raunet("train", workdir="run", set="data.root=moved", status=1)
    assert (tmp_path / "run/run.json").read_bytes() == before


def test_another_programs_folder_is_left_alone(raunet, volumes, tmp_path):
    (tmp_path / "checkpoints/5").mkdir(parents=True)
    printed = raunet("train", config=volumes / "config.yaml", workdir=".", status=1)
    assert "not a run folder" in printed
    assert (tmp_path / "checkpoints/5").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.root=nowhere", "nowhere"),
        ("patches.size=[8,8]", "need 3"),
        ("model={name: raunet}", "raunet takes frames"),
        ("data.classes.mass=851", "850"),
        ("train.init_from=nowhere", "not a run folder"),
    ],
)
def test_a_config_that_does_not_suit_its_data(raunet, volumes, setting, message):
    assert message in raunet("train", config=volumes / "config.yaml", set=setting, status=1)


def test_a_new_run_starts_from_anothers_weights_with_fewer_classes(raunet, volumes):
    settings = [
        "data.classes={background: 0, organ: [205, 420, 850]}",
        f"train={{steps: 1, batch_size: 2, init_from: {volumes / 'run'}}}",
        "optimiser={learning_rate: 1e-9, average: 0.9}",
    ]
    raunet("train", config=volumes / "config.yaml", workdir="new", set=settings)
    old, new = (flatten(read_variables(run)["params"]) for run in (volumes / "run", "new"))
    np.testing.assert_allclose(new["down0/conv/kernel"], old["down0/conv/kernel"], atol=1e-6)
    green = [weights["post0/proj/ConvBlock_0/conv/kernel"][..., :12, :] for weights in (old, new)]
    np.testing.assert_allclose(*green, atol=1e-6)
    assert new["post0/sup/kernel"].shape[-1] == 2

    state = (
        RunFolder("new").checkpoints.newest().arrays
    )  # The first step moves the average 90% of the way.
    start, now, mean = (
        tree["batch_stats"]["pre0"]["proj"]["ConvBlock_0"]["norm"]["mean"]
        for tree in (read_variables(volumes / "run"), state["variables"], state["average"])
    )
    np.testing.assert_allclose(mean, 0.1 * start + 0.9 * now, rtol=1e-5)
    np.testing.assert_equal(read_variables("new", "last"), state["average"])


@pytest.mark.parametrize("task", ["volumes", "frames"])
def test_shards_train_the_same_model_as_the_files(raunet, task, request, tmp_path):
    folder = request.getfixturevalue(task)
    raunet("shard", config=folder / "config.yaml", name="mine", output="shards")
    data = "data={root: shards, tfds: {name: mine}}"
    raunet("train", config=folder / "config.yaml", workdir="run", set=data)
    np.testing.assert_equal(read_variables("run"), read_variables(folder / "run"))


def test_data_and_run_folder_in_a_bucket(raunet, volumes, bucket, monkeypatch):
    monkeypatch.setattr(lock, "_LEASE_SECONDS", 0.9)
    for file in (volumes / "data").glob("*/*"):
        (bucket / file.parent.name).mkdir(parents=True, exist_ok=True)
        (bucket / file.parent.name / file.name).write_bytes(file.read_bytes())
    run, masks = bucket.parent / "run", bucket.parent / "masks"
    settings = [f"data.root={bucket}", "train.steps=40"]
    raunet("train", config=volumes / "config.yaml", workdir=run, set=settings)
    raunet("train", workdir=run, set="train.steps=100")
    np.testing.assert_equal(read_variables(run, "last"), read_variables(volumes / "run"))
    assert [row["step"] for row in read_metrics(run)] == [20, 40, 60, 80, 100]
    raunet("predict", model=run, input=bucket / "p0", output=masks)
    assert io.read_values(masks / "ct.nii.gz").geometry.shape == (24, 24, 16)

    with lock.exclusive(run), pytest.raises(InputError, match="in use"), lock.exclusive(run):
        pass
    (run / lock.FILE).write_text("left by a trainer that was killed")
    assert "100 steps already" in raunet("train", workdir=run)


def test_a_validation_that_was_cut_short_is_made_up_for(raunet, volumes, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(
            "raunet_jax.workflows.train_validation.try_coarse_to_fine",
            mock.Mock(side_effect=MemoryError),
        )
        printed = raunet("train", config=volumes / "config.yaml", workdir="run", status=1)
    assert "out of memory" in printed
    assert (RunFolder("run").checkpoints.steps(), RunFolder("run").best.steps()) == ([100], [])
    assert "not its last validation" in raunet("export", model="run", output="bundle", status=1)
    assert "Step 100: validation" in raunet("train", workdir="run", set="predict.window=[12,12,8]")
    assert read_spec("run").window == (12, 12, 8)
    np.testing.assert_equal(read_variables("run"), read_variables(volumes / "run"))
    assert "Step 100: validation" not in raunet("train", workdir="run")
    shutil.rmtree(tmp_path / "run/checkpoints")
    assert "lost its checkpoints" in raunet("train", workdir="run", status=1)


@pytest.mark.parametrize("case", ["p0", "p5"])
def test_a_ct_in_other_units_is_found_before_training(raunet, volumes, case):
    shutil.copytree(volumes / "data", "data")
    scan = io.read_image(f"data/{case}/ct.nii.gz")
    io.write_image(f"data/{case}/ct.nii.gz", Scan(np.float32(scan.array) / 1500, scan.geometry))
    options = {"config": volumes / "config.yaml", "set": "data.root=data"}
    assert f"error: {case}: has intensities" in raunet("train", **options, status=1)
    assert "No problems" in raunet("check", "--set", "preprocess.check_scale=false", **options)
