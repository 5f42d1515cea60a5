"""Which weights a run stands for while it is unfinished, and while it is being extended."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from raunet_jax import api
from raunet_jax.config import apply_overrides
from raunet_jax.core.errors import InputError
from raunet_jax.runs.loading import read_variables
from raunet_jax.runs.resuming import continued
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.workflows.train_record import mark_finished, store_record

pytestmark = pytest.mark.slow


def weights(value):
    return {"params": {"kernel": np.float32([value])}}


def changed(record, *overrides):
    config = apply_overrides(record.config, overrides)
    return record.model_copy(update={"config": config, "unfinished": True})


@pytest.fixture
def record(volumes):
    return RunFolder(volumes / "run").read_record()


def test_a_run_that_was_killed_is_refused_unless_it_is_asked_for(raunet, volumes, record):
    run = RunFolder("run")
    store_record(run, changed(record, "train.steps=50000"), None, 0)
    variables = read_variables(volumes / "run")
    run.checkpoints.save(2, {"variables": variables})
    data = volumes / "data/p5"
    for command, options in {
        "predict": {"model": "run", "input": data, "output": "out"},
        "evaluate": {"model": "run", "pred": data, "truth": data, "output": "out"},
        "export": {"model": "run", "output": "out"},
        "train": {"config": volumes / "config.yaml", "set": "train.init_from=run"},
    }.items():
        printed = raunet(command, **options, status=1)
        assert "has had 2 of its 50,000 steps" in printed
        assert "give run/checkpoints/2 in its place" in printed
    api.open_model("run/checkpoints/2")
    api.open_model("run", checkpoint="last")
    np.testing.assert_equal(read_variables("run/checkpoints/2"), variables)
    with pytest.raises(InputError, match=r"no checkpoint. Those there are of steps \[2\]"):
        read_variables("run/checkpoints/3")


def test_an_unfinished_run_of_format_1_is_used_and_said_to_be_so(raunet, capsys):
    task = Path(__file__).parent / "frozen/format1/frames"
    read_variables(task / "finished")
    assert not capsys.readouterr().err
    printed = " ".join(raunet("export", model=task / "interrupted", output="bundle").split())
    assert printed.count("is unfinished: using its weights of step 40 of 80") == 1
    assert "run was unfinished" in Path("bundle/README.md").read_text()


def test_earlier_weights_do_not_stand_in_for_damaged_final_ones(tmp_path, record):
    run = RunFolder(tmp_path)
    run.write_record(record)
    for step in (2, 100):
        run.checkpoints.save(step, {"variables": weights(step)})
    assert read_variables(tmp_path) == weights(100)
    shutil.rmtree(tmp_path / "checkpoints/100/state")
    with pytest.raises(InputError, match=r"last weights .* are damaged"):
        read_variables(tmp_path)


def test_an_extension_keeps_the_finished_weights(tmp_path, record):
    run = RunFolder(tmp_path)
    run.write_record(record)
    run.checkpoints.save(100, {"variables": weights(100)})
    store_record(run, changed(record, "train.steps=200"), record, 100)
    for step in (110, 120):
        run.checkpoints.save(step, {"variables": weights(step)})
    assert (read_variables(tmp_path), read_variables(tmp_path, "last")) == (
        weights(100),
        weights(120),
    )
    run.checkpoints.save(200, {"variables": weights(200)})
    mark_finished(run)
    assert read_variables(tmp_path) == weights(200)
    assert read_variables(tmp_path / "finished/100") == weights(100)


@pytest.mark.parametrize("schedule", ["linear", "exponential"])
@pytest.mark.parametrize("done", [40_000, 50_000])
def test_the_rate_of_a_longer_run_has_no_jump(record, schedule, done):
    first = changed(record, f"optimiser.schedule={schedule}", "train.steps=50000")
    longer = continued(first, changed(first, "train.steps=100000"), RunFolder("."), done)
    counts = np.arange(done, 100_000)
    rates = np.concatenate([[first.schedule(done - 1)], longer.schedule(counts)])
    assert rates[1] == pytest.approx(rates[0])
    assert (rates[1:] / rates[:-1]).max() < 1.051
    planned = 1 - counts / 100_000 if schedule == "linear" else 0.1 ** (counts / 99_999)
    np.testing.assert_allclose(rates[301:], 2e-2 * planned[300:], rtol=1e-3, atol=1e-8)
    resumed = continued(longer, changed(first, "train.steps=100000"), RunFolder("."), done + 7)
    assert resumed.ramp == longer.ramp


def test_a_constant_rate_stays_as_it_is(record):
    assert continued(record, changed(record, "train.steps=200"), RunFolder("."), 100).ramp is None
