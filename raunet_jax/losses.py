"""Segmentation losses: pure functions of any rank, for `jit`, `grad` and `vmap`.

Each takes logits `[batch, *spatial, classes]` and integer labels `[batch, *spatial]`, computes
in float32, and returns a scalar. They share these options:

- `weights`: non-negative pixel weights, shaped like the labels.
- `ignore_label`: pixels with this label count for nothing. So do all labels that are no class.
- `axis_name`: under `pmap` or `shard_map`, the axis that splits the batch. Every device then
  returns the loss of the global batch.
"""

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


def cel_dice(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    alpha: float = 0.2,
    background: bool = True,
    weights: ArrayLike | None = None,
    ignore_label: int | None = None,
    epsilon: float = 1e-6,
    axis_name: str | None = None,
) -> jax.Array:
    """`(1 - alpha) * H - alpha * log(D)`, where `H` is `cross_entropy`.

    `D` is the geometric mean, over the foreground classes present in the batch, of the soft Dice
    `(2 * sum(p * y) + epsilon) / (sum(p) + sum(y) + epsilon)`, each summed over the whole batch.
    With no foreground, `log(D)` is 0. `weights` weigh `H` alone.

    Args:
      alpha: the share of the Dice term.
      background: whether class 0 is background. If not, it is in `D` too.

    >>> round(float(cel_dice(jnp.zeros((1, 4, 2)), jnp.array([[0, 0, 1, 1]]))), 4)
    0.6931
    """
    log_p, truth, target = _prepare(logits, labels, weights, ignore_label)
    p = jnp.exp(log_p) * truth.sum(0)
    overlap, predicted, actual = (_total(x, axis_name) for x in (p * truth, p, truth))
    log_dice = jnp.log(2 * overlap + epsilon) - jnp.log(predicted + actual + epsilon)
    scored = (actual > 0) & (jnp.arange(len(actual)) >= int(background))
    mean_log_dice = _ratio(jnp.sum(log_dice * scored), scored.sum())
    return (1 - alpha) * _cross_entropy(log_p, target, axis_name) - alpha * mean_log_dice
