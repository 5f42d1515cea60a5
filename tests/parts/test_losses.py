import math
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special

from raunet_jax.losses import cel_dice, cross_entropy

RNG = np.random.default_rng(0)
LOGITS = RNG.standard_normal((4, 5, 6, 7, 4), np.float32)
LABELS = RNG.integers(0, 3, (4, 5, 6, 7))  # Class 3 is absent.
WEIGHTS = np.maximum(RNG.random(LABELS.shape, np.float32) - 0.2, 0)


def formula(logits, labels, weights, alpha, classes):
    p = special.softmax(np.float64(logits), -1)
    h = np.sum(weights * -np.log(np.take_along_axis(p, labels[..., None], -1)[..., 0]))
    dice = [2 * p[labels == c, c].sum() / (p[..., c].sum() + (labels == c).sum()) for c in classes]
    return (1 - alpha) * h / weights.sum() - alpha * np.log(np.prod(dice) ** (1 / len(dice)))


def test_a_case_worked_by_hand():
    logits = np.log([[[0.8, 0.2], [0.4, 0.6], [0.1, 0.9]]])
    h, dice = -math.log(0.8 * 0.6 * 0.9) / 3, 2 * 1.5 / (1.7 + 2)
    assert cross_entropy(logits, [[0, 1, 1]]) == pytest.approx(h)
    assert cel_dice(logits, [[0, 1, 1]]) == pytest.approx(0.8 * h - 0.2 * math.log(dice))


@pytest.mark.parametrize(("background", "classes"), [(True, [1, 2]), (False, [0, 1, 2])])
def test_cel_dice_follows_the_formula(background, classes):
    loss = jax.jit(lambda z: cel_dice(z, LABELS, alpha=0.3, weights=WEIGHTS, background=background))
    assert loss(LOGITS) == pytest.approx(formula(LOGITS, LABELS, WEIGHTS, 0.3, classes), rel=1e-5)


def test_the_gradient_matches_a_finite_difference():
    direction = RNG.standard_normal(LOGITS.shape)
    ahead, behind = (
        formula(LOGITS + h * direction, LABELS, WEIGHTS, 0.2, [1, 2]) for h in (1e-5, -1e-5)
    )
    gradient = jax.grad(cel_dice)(LOGITS, LABELS, weights=WEIGHTS)
    assert np.sum(gradient * direction) == pytest.approx((ahead - behind) / 2e-5, rel=1e-3)


def test_cross_entropy_matches_optax():
    expected = optax.softmax_cross_entropy_with_integer_labels(LOGITS, LABELS).mean()
    assert cross_entropy(LOGITS, LABELS) == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.parametrize("loss", [cross_entropy, cel_dice])
def test_ignored_pixels_count_for_nothing(loss):
    kept = LABELS != 2
    expected = pytest.approx(float(loss(LOGITS[kept][None], LABELS[kept][None])), rel=1e-5)
    assert loss(LOGITS, LABELS, ignore_label=2) == expected
    assert loss(LOGITS, np.where(kept, LABELS, 255).astype(np.uint8)) == expected


def test_without_foreground_the_dice_term_is_zero():
    empty = np.zeros_like(LABELS)
    assert cel_dice(LOGITS, empty) == pytest.approx(0.8 * cross_entropy(LOGITS, empty))


@pytest.mark.parametrize("labels", [LABELS, LABELS * 0, LABELS * 0 + 255])
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_extremes_stay_finite(labels, dtype):
    value, gradient = jax.value_and_grad(cel_dice)(jnp.asarray(LOGITS * 1e4, dtype), labels)
    assert value.dtype == jnp.float32
    assert np.isfinite(value)
    assert jnp.isfinite(gradient).all()


@pytest.mark.parametrize("loss", [cross_entropy, cel_dice])
def test_an_axis_name_gives_the_loss_of_the_global_batch(loss):
    each = jax.vmap(lambda z, y, w: loss(z, y, weights=w, axis_name="i"), axis_name="i")
    values = each(LOGITS[:, None], LABELS[:, None], WEIGHTS[:, None])
    np.testing.assert_allclose(values, loss(LOGITS, LABELS, weights=WEIGHTS), rtol=1e-5)


def test_bad_arguments_are_refused():
    with pytest.raises(AssertionError, match="shape"):
        cel_dice(LOGITS, LABELS[..., None])
    with pytest.raises(TypeError, match="integer"):
        cel_dice(LOGITS, np.float32(LABELS))


def test_importing_the_pure_parts_loads_nothing_else_and_changes_no_setting():
    script = """
import os, sys, jax
before = dict(os.environ), dict(jax.config.values)
import raunet_jax.losses, raunet_jax.entropy
assert not {"flax", "grain", "orbax", "nibabel", "pydantic", "PIL"} & set(sys.modules)
assert before[0] == dict(os.environ) and before[1].items() <= jax.config.values.items()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
