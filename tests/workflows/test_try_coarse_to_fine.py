"""Validation's verdict on coarse to fine, and how a run and its bundle keep it."""

import shutil
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from raunet_jax import api
from raunet_jax.config import load_config
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.plan import Plan
from raunet_jax.inference.windowed_network import WindowedNetwork
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.workflows.try_coarse_to_fine import try_coarse_to_fine

CLASSES = ClassTable(("background", "stone"), ((0,), (1,)))
PLAN = Plan(channels=1, normalise="none", spacing=(1, 1, 1))


@dataclass
class Stones:
    """A large stone in a corner, and one voxel where the first pass's windows meet."""

    size: int = 64
    name = group = "stones"

    def read(self, classes):
        truth = np.zeros((self.size,) * 3, np.uint8)
        truth[2:14, 2:14, 2:14] = truth[-17:-16, -17:-16, -17:-16] = 1
        image = np.where(truth, 1, np.float32(0.2))
        image[0, 0, 0] = 0  # So that the rest is no air.
        return Scan(image[..., None], Geometry(truth.shape, np.eye(4))), truth


def blind_at_edges(margin, images):
    places = jnp.indices(images.shape[1:-1])
    inner = ((places >= margin) & (places < 16 - margin)).all(0)[..., None]
    stone = jnp.where(inner, 20 * images.astype(jnp.float32) - 10, -6)
    return jnp.concatenate([0 * stone, stone], -1)


def tried(margin, case):
    spec = ModelSpec.of(load_config("demo_renal", ["scores={}"]), CLASSES, PLAN, (16,) * 3)
    network = WindowedNetwork(jax.tree_util.Partial(blind_at_edges, margin), PLAN, (16,) * 3)
    return try_coarse_to_fine(spec, network, [case])


def test_it_is_chosen_if_it_saves_windows_and_loses_nothing():
    scores, trial = tried(0, Stones())
    assert (trial.chosen, trial.windows, trial.dice_lost, scores.mean.dice) == (True, 7**3, 0, 1)
    assert trial.windows_run < 100


def test_one_lost_voxel_of_its_own_rules_it_out_though_the_dice_hardly_moves():
    scores, trial = tried(2, Stones())
    assert (trial.chosen, trial.pieces_lost, scores.mean.dice) == (False, 1, 1)
    assert 0 < trial.dice_lost < 0.001


def test_cases_that_skip_nothing_are_no_evidence():
    assert tried(0, Stones(16))[1] is None
    assert not tried(0, Stones(20))[1].chosen


@pytest.mark.slow
def test_a_run_and_its_bundle_keep_the_verdict_unless_told_otherwise(volumes, tmp_path):
    def is_on(*folders, overrides=()):
        return api.open_model(*folders, overrides=overrides).segmenter.settings.coarse_to_fine

    for name, chosen in [("on", True), ("off", False)]:
        run = RunFolder(shutil.copytree(volumes / "run", tmp_path / name))
        run.write_trial(100, run.read_trial(100).model_copy(update={"chosen": chosen}))
        assert is_on(run.path) == chosen
        assert is_on(run.path, overrides=[f"predict.coarse_to_fine={not chosen}"]) != chosen
    assert not is_on(tmp_path / "on", tmp_path / "off")
    api.export(tmp_path / "on", bundle := tmp_path / "bundle")
    assert is_on(bundle)
    assert not is_on(bundle, overrides=["predict.overlap=0.25"])
    assert is_on(bundle, overrides=["predict.overlap=0.25", "predict.coarse_to_fine=true"])
