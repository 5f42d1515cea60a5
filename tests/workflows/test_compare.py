import csv
import json
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import optax
import pytest
from samples import read_metrics

from raunet_jax.config import load_config, shipped_configs
from raunet_jax.config.study import load_study
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.data.plan import Plan
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runtime.devices import AXIS, DataParallel
from raunet_jax.training.loss import make_loss
from raunet_jax.training.step import initial_state, make_step
from raunet_jax.workflows import compare

pytestmark = pytest.mark.slow


def test_a_study_resumes_and_compares_its_variants(raunet, volumes, tmp_path, monkeypatch):
    variants = {"=short $": ["train.steps=1"], "long": ["train.steps=60"]}
    text = json.dumps({"config": str(volumes / "config.yaml"), "variants": variants})
    (tmp_path / "mine.yaml").write_text(text)
    with monkeypatch.context() as patch:
        patch.setattr(compare, "read_metrics", mock.Mock(side_effect=[{}, KeyboardInterrupt]))
        raunet("compare", study="mine.yaml", seeds=[0, 1], status=130)
    printed = raunet("compare", study="mine.yaml", seeds=[0, 1])
    assert (printed.count("steps already"), printed.count("Starting")) == (2, 2)

    folder = tmp_path / "runs/mine"
    short, long = (
        [read_metrics(folder / name / f"seed{seed}")[-1]["validation/score"] for seed in (0, 1)]
        for name in ("short", "long")
    )
    table, differences = (
        list(csv.DictReader((folder / name).read_text().splitlines()))
        for name in ("table.csv", "differences.csv")
    )
    assert [float(row["dice"]) for row in table if row["class"] == "mean"] == [*short, *long]
    row = differences[0]
    assert (row["variant"], row["against"], row["score"]) == ("long", "'=short $", "dice")
    assert float(row["difference"]) == pytest.approx(np.mean(long) - np.mean(short))
    assert float(row["low"]) < float(row["difference"]) < float(row["high"])
    assert short[0] != short[1]
    assert (folder / "curves.png").stat().st_size > 10_000
    (tmp_path / "shorter.yaml").write_text(text.replace("steps=60", "steps=50"))
    assert "more than the study" in raunet("compare", study="shorter.yaml", output=folder, status=1)
    assert "other settings" in raunet("compare", study="mine.yaml", set="loss.alpha=1", status=1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [("scores.tolerance=9", "differ in `scores`"), ("data.split.validation=p0", "other cases")],
)
def test_variants_that_cannot_be_compared_are_refused_at_once(raunet, volumes, setting, message):
    study = {"config": str(volumes / "config.yaml"), "variants": {"a": [], "b": [setting]}}
    Path("mine.yaml").write_text(json.dumps(study))
    assert message in raunet("compare", study="mine.yaml", status=1)
    assert not Path("runs").exists()


def test_the_last_variants_missing_weights_are_found_before_the_first_trains(raunet, frames):
    missing = "model={name: ternausnet, weights: lost.safetensors}"
    study = {"config": str(frames / "config.yaml"), "variants": {"a": [], "b": [missing]}}
    Path("mine.yaml").write_text(json.dumps(study))
    assert "lost.safetensors" in raunet("compare", study="mine.yaml", status=1)
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", shipped_configs("studies"))
def test_a_shipped_study_has_variants_that_differ(name):
    trials = load_study(name, seeds=[0], folds=[0, 1])
    assert len({trial.config.model_dump_json() for trial in trials}) == len(trials) >= 6
    assert {trial.config.data.split.fold for trial in trials} == {0, 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variants: {a: []}", "config: Field required"),
        ("{config: frames, variants: {a b: [], A-B: []}}", "names must differ"),
        ("{config: frames, variants: {a: [loss.nam=dice]}}", "variant a: .* Did you mean name"),
    ],
)
def test_a_bad_study_is_a_clear_error(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_study(tmp_path / "study.yaml")


MODELS = [
    "{name: unet, widths: [2, 3], depth: 1, attention: aam, deep_supervision: true}",
    "{name: resunet, widths: [2, 3], depth: 1, attention: aam}",
    "{name: ternausnet}",
]


@pytest.mark.parametrize(
    ("loss", "model"),
    list(zip(["dice", "focal", "tversky"], MODELS, strict=True)),
)
def test_other_models_and_losses_make_a_step_with_weights_and_remat(loss, model):
    config = load_config(
        "raunet_cata7", [f"model={model}", f"loss.name={loss}", "train.remat=true"]
    )
    patch = (6, 5, 4) if "unet" in model else (20, 30)
    plan = Plan(channels=1, normalise="case")
    spec = ModelSpec.of(config, ClassTable(("a", "b"), ()), plan, patch)
    network = spec.build_network()
    batch = dict.fromkeys(["seed", "index", "case", "signal"], np.zeros(2, np.uint32))
    batch["x"] = np.ones((2, *patch), np.float32)
    optimiser = optax.adam(1)
    state = jax.eval_shape(lambda v: initial_state(v, optimiser, average=False), network.shapes())
    step = make_step(
        network.for_training(AXIS, remat=config.train.remat),
        make_loss(config.loss, spec.classes, spec.encoding),
        optimiser,
        lambda b: (b["x"][..., None], b["x"] > 0, b["x"]),
    )
    after, metrics = jax.eval_shape(DataParallel("jit", 2).compile(step), state, batch)
    assert jax.tree.map(np.shape, after) == jax.tree.map(np.shape, state)
    assert metrics["loss"].shape == ()
