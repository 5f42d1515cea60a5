import math

import numpy as np
import optax
import pytest

from raunet_jax.config import load_config
from raunet_jax.config.training_settings import OptimiserSettings
from raunet_jax.training.optimiser import make_optimiser, make_schedule


def test_raunets_rate_drops_every_thirty_epochs():
    rate = make_schedule(
        load_config("raunet_cata7").optimiser, steps=45000, batch_size=8, cases=1800
    )
    got = [rate(step) for step in (0, 6749, 6750, 44999)]
    np.testing.assert_allclose(got, [4e-5, 4e-5, 3.2e-5, 4e-5 * 0.8**6], rtol=1e-5)


def test_the_res_unets_rate_decays_to_the_papers_last_value():
    rate = make_schedule(
        load_config("resunet_renal").optimiser, steps=5000, batch_size=12, cases=400
    )
    assert rate(0) == pytest.approx(2.5e-4 * math.sqrt(11))
    assert rate(4999) == pytest.approx(1e-5 * math.sqrt(11), rel=1e-4)


def test_warm_up_then_a_linear_fall():
    settings = OptimiserSettings(learning_rate=1, warmup_steps=3)
    rate = make_schedule(settings, steps=10, batch_size=2, cases=5)
    np.testing.assert_allclose([rate(n) for n in (0, 1, 3, 9)], [0.25, 0.45, 0.7, 0.1], rtol=1e-5)


def test_clipping_and_weight_decay():
    settings = OptimiserSettings(clip_norm=1, weight_decay=0.5)
    optimiser = make_optimiser(settings, optax.constant_schedule(0.1))
    params = {"kernel": np.ones((1, 1), np.float32), "bias": np.ones(1, np.float32)}
    grads = {"kernel": 30 * params["kernel"], "bias": 40 * params["bias"]}
    updates, state = optimiser.update(grads, optimiser.init(params), params)
    assert optax.tree.get(state, "mu")["bias"].item() == pytest.approx(0.1 * 0.8)
    assert updates["kernel"].item() == pytest.approx(-0.15, rel=1e-4)
    assert updates["bias"].item() == pytest.approx(-0.1, rel=1e-4)


def test_muon_orthogonalises_hidden_kernels_and_leaves_the_ends_to_adam():
    rng, settings = np.random.default_rng(0), OptimiserSettings(name="muon", muon_factor=4)
    shapes = {"stem": (3, 3, 1, 16), "hidden": (3, 3, 8, 16), "logits": (1, 1, 16, 9), "bias": (9,)}
    grads = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    grads["hidden"] *= np.geomspace(1, 20, 16, dtype=np.float32)
    optimiser = make_optimiser(settings, optax.constant_schedule(0.1))
    updates, _ = optimiser.update(grads, optimiser.init(grads), grads)
    for name in ("stem", "logits", "bias"):
        np.testing.assert_allclose(updates[name], -0.1 * np.sign(grads[name]), rtol=1e-3)
    left, _, right = np.linalg.svd(grads["hidden"].reshape(72, 16), full_matrices=False)
    inner = left.T @ updates["hidden"].reshape(72, 16) @ right.T / -0.4
    np.testing.assert_allclose(inner, np.diag(np.diag(inner)), atol=1e-3)
    np.testing.assert_allclose(np.diag(inner), 1, atol=0.35)  # Five iterations come this close.
