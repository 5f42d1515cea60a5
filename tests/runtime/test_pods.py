"""Both networks on several CPU devices, and in real processes that talk over loopback."""

import os
import random
import shutil
import signal
import socket
import time

import jax
import numpy as np
import pytest
from etils import epath
from samples import read_metrics, save_config, simplify_raunet, write_frames, write_volumes
from trainer import Trainer

from raunet_jax.config import load_config
from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import flatten
from raunet_jax.data.dataset import find_dataset
from raunet_jax.evaluation.measure import measure_cases
from raunet_jax.evaluation.score_files import read_scores
from raunet_jax.evaluation.scores import score
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.workflows.predict import open_model
from raunet_jax.workflows.train import train

pytestmark = pytest.mark.slow

STEPS = 8


class Task:
    """A config, and ways to start trainers on it."""

    def __init__(self, folder, config):
        self.folder, self.config = folder, save_config(folder / "config.yaml", config)

    def start(self, run, steps=STEPS, *, devices=1, options=(), fresh=False, **plan):
        workdir = f"gs:/{self.folder / run}" if "bucket" in plan else self.folder / run
        arguments = ["--config", self.config, "--workdir", workdir]
        arguments += ["--set", f"train.steps={steps}", *options]
        return Trainer(plan, arguments, devices, fresh)

    def run(self, *args, status=0, **options):
        return finish([self.start(*args, **options)], [status])[0]

    def start_pair(self, run, steps=STEPS, *, second=None, **plan):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            hosts = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--hosts", "2"]
        return [
            self.start(run, steps, options=[*hosts, "--host", str(i)], **plan, **extra)
            for i, extra in enumerate([{}, second or {}])
        ]

    def resume_here(self, run, steps=STEPS):
        train(load_config(self.config, [f"train.steps={steps}"]), self.folder / run)

    def copy(self, source, run):
        shutil.copytree(self.folder / source, self.folder / run)

    def steps(self, run):
        return RunFolder(self.folder / run).checkpoints.steps()

    def state(self, run):
        return RunFolder(self.folder / run).checkpoints.newest().arrays

    def validate(self, run, full=False):
        config, model = load_config(self.config), open_model(self.folder / run, checkpoint="last")
        cases, classes = find_dataset(config.data).validation, model.classes
        measures = measure_cases(model.segmenter, cases, classes, config.scores, full)
        return score(measures, classes, config.scores)

    def assert_predicts(self, run):
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self.state(run)))
        assert len(self.validate(run).cases) == 3


def finish(processes, statuses):
    try:
        results = [each.wait(timeout=200) for each in processes]
    finally:
        for each in processes:
            each.kill()
    for (got, output), status in zip(results, statuses, strict=True):
        assert got != 0 if status is None else got == status, output
    return [output for _, output in results]


NETWORKS = [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in ("resunet", "raunet")]
one_network = pytest.mark.parametrize("task", NETWORKS[:1], indirect=True)


@pytest.fixture(scope="module", params=NETWORKS)
def task(request, tmp_path_factory):
    """It has the runs `one`, of one step, and `unbroken`, both made on one device."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "raunet":
        config = write_frames(folder / "data")
        config["model"] = {"name": "raunet", "weights": None}
        config["preprocess"] = {"size": [64, 96]}
        config["optimiser"]["learning_rate"] = 1e-3
    else:
        config = write_volumes(folder / "data")
    config["train"] |= {"log_every": 1, "checkpoint_every": 4}
    task = Task(folder, config)
    task.run("one", 1, record=str(folder / "one.samples"))
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "raunet":
            simplify_raunet(patch.setattr)
        task.resume_here("unbroken")
        yield task
    shutil.rmtree(folder)


def gradient(task, run):
    """After one step, Adam's first moment is a tenth of the gradient."""
    leaves = flatten(task.state(run)["optimiser"])
    return 10 * np.concatenate([leaves[name].ravel() for name in sorted(leaves) if "/mu/" in name])


def losses(task, run):
    return [row["loss"] for row in read_metrics(task.folder / run)]


@pytest.mark.parametrize("layout", ["jit", "pmap", "hosts"])
def test_every_layout_agrees_with_one_device(task, layout):
    record = task.folder / f"{layout}.samples"
    if layout == "hosts":
        fresh = task.folder.name.startswith("resunet")  # How a process ends needs one network.
        finish(task.start_pair(layout, 1, fresh=fresh, record=str(record)), [0, 0])
    else:
        options = [f"train.parallel={layout}", "train.batch_size=null", "train.min_batch_size=3"]
        output = task.run(layout, 1, devices=4, options=options, record=str(record))
        assert "rounded up to 4, so that 4 devices" in output
        assert RunFolder(task.folder / layout).read_record().config.train.batch_size == 4
    samples = [sorted(f.read_text().splitlines()) for f in (record, task.folder / "one.samples")]
    assert samples[0] == samples[1]
    assert losses(task, layout) == pytest.approx(losses(task, "one"), abs=1e-5)
    expected = gradient(task, "one")
    assert np.abs(expected).max() > 1e-2
    np.testing.assert_allclose(gradient(task, layout), expected, atol=1e-5, rtol=0)
    # Three validation cases divide among neither four devices nor two hosts.
    validated = read_scores(epath.Path(task.folder / layout / "validation/1"))
    assert validated.model_dump_json() == task.validate(layout, full=True).model_dump_json()


def test_stops_and_kills_change_no_bit(task):
    output = task.run("broken", signal=[3, "SIGTERM"], status=128 + signal.SIGTERM)
    assert "Stopped and saved at step 3" in output
    task.run("broken", kill_saving=4, status=-signal.SIGKILL)
    assert task.steps("broken") == [3]
    assert (task.folder / "broken/checkpoints/4").exists()

    for seed in range(int(os.environ.get("RAUNET_KILLS", 1))):
        shutil.rmtree(task.folder / "killed", ignore_errors=True)
        task.copy("broken", "killed")
        record = task.folder / f"kill{seed}.samples"
        options = ["train.checkpoint_minutes=1e-6"]  # So that it is always saving.
        trainer = task.start("killed", options=options, record=str(record))
        choice, target = random.Random(seed), random.Random(seed).randint(2, STEPS - 3)
        while trainer.is_alive() and (
            not record.exists() or len(record.read_text().splitlines()) < 4 * target
        ):
            time.sleep(0.005)
        time.sleep(choice.uniform(0, 0.1))
        trainer.kill()
        finish([trainer], [-signal.SIGKILL])
        task.resume_here("killed")
        np.testing.assert_equal(task.state("killed"), task.state("unbroken"))
        assert losses(task, "killed") == losses(task, "unbroken")


def test_checkpoints_move_between_one_process_and_two(task):
    task.copy("one", "moved")
    outputs = finish(task.start_pair("moved", second={"signal": [3, "SIGTERM"]}), [143, 143])
    assert all("Stopped and saved at step 3" in output for output in outputs)
    task.resume_here("moved", 4)
    assert task.steps("moved") == [3, 4]
    # Adam magnifies rounding in the smallest gradients, so later steps agree less closely.
    assert losses(task, "moved")[:2] == pytest.approx(losses(task, "unbroken")[:2], abs=1e-5)
    assert losses(task, "moved") == pytest.approx(losses(task, "unbroken")[:4], rel=0.02)


@one_network
def test_two_hosts_resume_in_a_bucket_that_caches_listings(task):
    task.copy("one", "bucket")
    shutil.rmtree(task.folder / "bucket/best/1")  # Only the first host sees the next one appear.
    finish(task.start_pair("bucket", 2, bucket=True), [0, 0])
    assert losses(task, "bucket") == pytest.approx(losses(task, "unbroken")[:2], abs=1e-5)
    assert RunFolder(task.folder / "bucket").best.steps() == [2]
    assert (task.folder / "bucket/report.html").exists()


@one_network
def test_a_batch_that_was_set_is_never_changed(task):
    assert "train.batch_size is 4, which 8 devices" in task.run("eight", devices=8, status=1)
    assert "devices that divides 4" in task.run("one", devices=8, status=1)


def test_a_dead_host_ends_the_other(task):
    task.copy("one", "dead")
    finish(task.start_pair("dead", 99, second={"signal": [3, "SIGKILL"]}), [None, -signal.SIGKILL])
    task.assert_predicts("dead")


def test_a_lasting_nan_stops_the_run_and_names_the_cases(task):
    task.copy("one", "nan")
    output = task.run("nan", 99, poison=[2, *range(4, 99)], status=1)
    assert "Step 2 was skipped" in output
    assert "not finite in the last 5 steps, on these cases: " in output
    assert find_dataset(load_config(task.config).data).train[0].name in output.splitlines()[-1]
    assert (task.steps("nan"), task.state("nan")["updates"]) == ([1, 4], 2)
    task.assert_predicts("nan")


@pytest.mark.parametrize(
    ("fault", "message"), [("disk_full", "could not be written"), ("reader_dies", "disk has gone")]
)
def test_a_failing_disk_ends_the_run(task, fault, message):
    task.copy("one", fault)
    output = task.run(fault, 99, options=["train.log_every=99"], status=1, **{fault: 3})
    assert message in output.splitlines()[-1]
    assert task.steps(fault) == [1]
    task.assert_predicts(fault)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(task, capsys):
    task.copy("unbroken", "damaged")
    files = [f for f in (task.folder / f"damaged/checkpoints/{STEPS}").rglob("*") if f.is_file()]
    os.truncate(max(files, key=lambda file: file.stat().st_size), 50)
    task.assert_predicts("damaged")
    task.resume_here("damaged")
    assert "Passing over the damaged checkpoint" in capsys.readouterr().err
    np.testing.assert_equal(task.state("damaged"), task.state("unbroken"))


def test_a_second_trainer_is_turned_away_and_ctrl_c_saves(task):
    task.copy("one", "shared")
    record = task.folder / "shared.samples"
    options = ["train.checkpoint_every=99999", "train.validate_every=99999"]
    first = task.start("shared", 99999, options=options, record=str(record))
    try:
        while first.is_alive() and not record.exists():
            time.sleep(0.05)
        with pytest.raises(InputError, match="in use by another trainer"):
            task.resume_here("shared")
    finally:
        first.send_signal(signal.SIGINT)
    (output,) = finish([first], [130])
    assert f"saved at step {task.steps('shared')[-1]}." in output
    task.assert_predicts("shared")
