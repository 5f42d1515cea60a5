"""Segmentation losses: pure functions of any rank, for `jit`, `grad` and `vmap`.

Each takes logits `[batch, *spatial, classes]` and integer labels `[batch, *spatial]`, computes
in float32, and returns a scalar. They share these options:

- `weights`: non-negative pixel weights, shaped like the labels.
- `ignore_label`: pixels with this label count for nothing. So do all labels that are no class.
- `axis_name`: under `pmap` or `shard_map`, the axis that splits the batch. Every device then
  returns the loss of the global batch.
"""

from typing import Literal

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def _prepare(
    logits: ArrayLike, labels: ArrayLike, weights: ArrayLike | None, ignore_label: int | None
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Log-probabilities, one-hot labels, and those times their weights: `[classes, pixels]`."""
    logits, labels = jnp.asarray(logits, jnp.float32), jnp.asarray(labels)
    chex.assert_shape(labels, logits.shape[:-1])
    if jnp.issubdtype(labels.dtype, jnp.floating):
        raise TypeError(f"labels must be class numbers of an integer type, not {labels.dtype}")
    classes, flat = logits.shape[-1], labels.reshape(-1).astype(jnp.int32)
    log_p = jax.nn.log_softmax(logits.reshape(-1, classes).T, axis=0)
    truth = jax.nn.one_hot(flat, classes, axis=0)
    if ignore_label is not None:
        truth *= flat != ignore_label
    if weights is None:
        return log_p, truth, truth
    weights = jnp.asarray(weights, jnp.float32)
    chex.assert_equal_shape([labels, weights])
    return log_p, truth, truth * weights.reshape(-1)


def _total(x: jax.Array, axis_name: str | None) -> jax.Array:
    """Sums over the pixels of the global batch."""
    return x.sum(-1) if axis_name is None else jax.lax.psum(x.sum(-1), axis_name)


def _ratio(a: jax.Array, b: jax.Array) -> jax.Array:
    """`a / b`, where `a` is 0 whenever `b` is."""
    return a / jnp.where(b > 0, b, 1)


def _cross_entropy(log_p: jax.Array, target: jax.Array, axis_name: str | None) -> jax.Array:
    return _ratio(-_total(target * log_p, axis_name).sum(), _total(target, axis_name).sum())


def _soft_counts(log_p: jax.Array, target: jax.Array, axis_name: str | None) -> list[jax.Array]:
    """For each class: the overlap, the predicted size and the true size."""
    p = jnp.exp(log_p)
    return [_total(x, axis_name) for x in (p * target, p * target.sum(0), target)]


def _mean_of_present(values: jax.Array, actual: jax.Array, background: bool) -> jax.Array:
    scored = (actual > 0) & (jnp.arange(len(actual)) >= int(background))
    return _ratio(jnp.sum(values * scored), scored.sum())


def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    ignore_label: int | None = None,
    axis_name: str | None = None,
) -> jax.Array:
    """`sum(w * -log p[label]) / sum(w)`, and 0 if no pixel counts.

    >>> round(float(cross_entropy(jnp.zeros((1, 4, 2)), jnp.array([[0, 0, 1, 1]]))), 4)
    0.6931
    """
    log_p, _, target = _prepare(logits, labels, weights, ignore_label)
    return _cross_entropy(log_p, target, axis_name)


def focal(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    gamma: float = 2.0,
    weights: ArrayLike | None = None,
    ignore_label: int | None = None,
    axis_name: str | None = None,
) -> jax.Array:
    """`sum(w * (1 - p[label]) ** gamma * -log p[label]) / sum(w)`, and 0 if no pixel counts.

    >>> round(float(focal(jnp.zeros((1, 4, 2)), jnp.array([[0, 0, 1, 1]]))), 4)
    0.1733
    """
    log_p, _, target = _prepare(logits, labels, weights, ignore_label)
    doubt = jnp.maximum(-jnp.expm1(log_p), 1e-12)  # At 0, a power under 1 has no finite slope.
    return _cross_entropy(doubt**gamma * log_p, target, axis_name)


def tversky(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    beta: float = 0.7,
    background: bool = True,
    weights: ArrayLike | None = None,
    ignore_label: int | None = None,
    epsilon: float = 1e-6,
    axis_name: str | None = None,
) -> jax.Array:
    """The mean of `1 - (TP + epsilon) / (TP + (1 - beta) * FP + beta * FN + epsilon)`.

    The counts are soft, weighted, and summed over the whole batch. The mean is over the
    foreground classes present in the batch; with none, it is 0.

    Args:
      beta: the cost of a missed pixel. A false alarm costs `1 - beta`.
      background: whether class 0 is background. If not, it is in the mean too.

    >>> round(float(tversky(jnp.zeros((1, 4, 2)), jnp.array([[0, 0, 0, 1]]))), 4)
    0.6154
    """
    log_p, _, target = _prepare(logits, labels, weights, ignore_label)
    overlap, predicted, actual = _soft_counts(log_p, target, axis_name)
    index = (overlap + epsilon) / ((1 - beta) * predicted + beta * actual + epsilon)
    return _mean_of_present(1 - index, actual, background)


def dice(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    background: bool = True,
    weights: ArrayLike | None = None,
    ignore_label: int | None = None,
    epsilon: float = 1e-6,
    axis_name: str | None = None,
) -> jax.Array:
    """The mean of `1 - 2 * sum(w * p * y) / (sum(w * p) + sum(w * y))`: `tversky` at `beta=0.5`.

    >>> round(float(dice(jnp.zeros((1, 4, 2)), jnp.array([[0, 0, 0, 1]]))), 4)
    0.6667
    """
    return tversky(
        logits,
        labels,
        beta=0.5,
        background=background,
        weights=weights,
        ignore_label=ignore_label,
        epsilon=epsilon,
        axis_name=axis_name,
    )


def cel_dice(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    alpha: float = 0.2,
    form: Literal["present", "release"] = "present",
    background: bool = True,
    weights: ArrayLike | None = None,
    ignore_label: int | None = None,
    axis_name: str | None = None,
) -> jax.Array:
    """`(1 - alpha) * H - alpha * log(D)`, where `H` is `cross_entropy`.

    A class's soft Dice is `(2 * sum(p * y) + epsilon) / (sum(p) + sum(y) + epsilon)`, summed over
    the whole batch. `weights` weigh `H` alone.

    Args:
      alpha: the share of the Dice term.
      form: with `"present"`, `D` is the geometric mean over the foreground classes present in the
        batch, or 1 if there is none, and `epsilon` is 1e-6. With `"release"`, as in the authors'
        code, it is the product over all classes, and `epsilon` is 1e-15.
      background: whether class 0 is background. If not, it is in the geometric mean too.

    >>> round(float(cel_dice(jnp.zeros((1, 4, 2)), jnp.array([[0, 0, 1, 1]]))), 4)
    0.6931
    """
    if form not in ("present", "release"):
        raise ValueError(f"form must be 'present' or 'release', not {form!r}")
    log_p, truth, target = _prepare(logits, labels, weights, ignore_label)
    overlap, predicted, actual = _soft_counts(log_p, truth, axis_name)
    epsilon = 1e-15 if form == "release" else 1e-6
    each = jnp.log(2 * overlap + epsilon) - jnp.log(predicted + actual + epsilon)
    log_dice = each.sum() if form == "release" else _mean_of_present(each, actual, background)
    return (1 - alpha) * _cross_entropy(log_p, target, axis_name) - alpha * log_dice
