"""Segmentation losses: pure functions of any rank, for `jit`, `grad` and `vmap`.

Each takes logits `[batch, *spatial, classes]` and integer labels `[batch, *spatial]`, computes
in float32, and returns a scalar. One channel of logits is a sigmoid, for the labels 0 and 1.
A label that is no class raises `ValueError`, or under `jit` gives NaN. They share these options:

- `weights`: non-negative pixel weights, shaped like the labels.
- `ignore_label`: pixels with this label count for nothing.
- `axis_name`: under `pmap` or `shard_map`, the axis that splits the batch. Every device then
  returns the loss of the global batch.
- `encoding`: how logits stand for labels. By default it is a softmax over the classes. With
  `Sigmoids`, each region counts as a foreground class.
"""

from typing import Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from raunet_jax.core.label_encoding import SOFTMAX, LabelEncoding


class _Pixels(NamedTuple):
    """The inputs of a loss, with all pixels of the batch along the last axis.

    Attributes:
      logits, targets: `[outputs, pixels]`. The logits are NaN where a label is no class.
      counted: 1 for a pixel that counts, and 0 for one that is ignored.
      weights: `counted`, times the caller's weights.
    """

    logits: jax.Array
    targets: jax.Array
    counted: jax.Array
    weights: jax.Array


def _pixels(
    logits: ArrayLike,
    labels: ArrayLike,
    weights: ArrayLike | None,
    ignore_label: int | None,
    encoding: LabelEncoding,
) -> _Pixels:
    logits, labels = jnp.asarray(logits, jnp.float32), jnp.asarray(labels)
    chex.assert_shape(labels, logits.shape[:-1])
    if jnp.issubdtype(labels.dtype, jnp.floating):
        raise TypeError(f"labels must be class numbers of an integer type, not {labels.dtype}")
    if logits.shape[-1] == 1 and encoding is SOFTMAX:  # This softmax is the sigmoid.
        logits = jnp.concatenate([jnp.zeros_like(logits), logits], -1)
    outputs, flat = logits.shape[-1], labels.reshape(-1).astype(jnp.int32)
    targets, has_target = encoding.targets(flat, outputs)
    ignored = jnp.zeros_like(has_target) if ignore_label is None else flat == ignore_label
    stray = ~(has_target | ignored)
    if not isinstance(stray, jax.core.Tracer) and stray.any():
        raise ValueError(
            f"the label {flat[stray.argmax()]} is none of the {outputs} classes. Number the "
            "classes from 0, or give ignore_label if such pixels are to count for nothing"
        )
    weighted = counted = (~ignored).astype(jnp.float32)
    if weights is not None:
        weights = jnp.asarray(weights, jnp.float32)
        chex.assert_equal_shape([labels, weights])
        weighted = counted * weights.reshape(-1)
    logits = jnp.where(ignored, 0, logits.reshape(-1, outputs).T)  # They need not be finite there.
    logits *= jnp.where(stray, jnp.nan, 1)  # A product, so that the gradient is NaN too.
    return _Pixels(logits, targets, counted, weighted)


def _total(x: jax.Array, axis_name: str | None) -> jax.Array:
    """Sums over the pixels of the global batch."""
    return x.sum(-1) if axis_name is None else jax.lax.psum(x.sum(-1), axis_name)


def _ratio(a: jax.Array, b: jax.Array) -> jax.Array:
    """`a / b`, where `a` is 0 whenever `b` is."""
    return a / jnp.where(b > 0, b, 1)


def _weighted_mean(values: jax.Array, weights: jax.Array, axis_name: str | None) -> jax.Array:
    return _ratio(_total(values * weights, axis_name).mean(), _total(weights, axis_name))


def _soft_counts(
    probabilities: jax.Array, targets: jax.Array, weights: jax.Array, axis_name: str | None
) -> list[jax.Array]:
    """For each output: the overlap, the predicted size and the true size."""
    terms = (probabilities * targets, probabilities, targets)
    return [_total(term * weights, axis_name) for term in terms]


def _tversky_index(
    overlap: jax.Array, predicted: jax.Array, actual: jax.Array, beta: float, epsilon: float
) -> jax.Array:
    return (overlap + epsilon) / ((1 - beta) * predicted + beta * actual + epsilon)


def _mean_of_present(values: jax.Array, actual: jax.Array, background: bool) -> jax.Array:
    scored = (actual > 0) & (jnp.arange(len(actual)) >= int(background))
    kept = scored | jnp.isnan(values)  # XLA would drop a NaN that is multiplied by `False`.
    return _ratio(jnp.where(kept, values, 0).sum(), scored.sum())


def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    ignore_label: int | None = None,
    axis_name: str | None = None,
    encoding: LabelEncoding = SOFTMAX,
) -> jax.Array:
    """`sum(w * -log p[label]) / sum(w)`, and 0 if no pixel counts.

    >>> round(float(cross_entropy(jnp.zeros((1, 4, 2)), jnp.array([[0, 0, 1, 1]]))), 4)
    0.6931
    """
    pixels = _pixels(logits, labels, weights, ignore_label, encoding)
    log_p = encoding.log_likelihood(pixels.logits, pixels.targets)
    return _weighted_mean(-log_p, pixels.weights, axis_name)


def focal(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    gamma: float = 2.0,
    weights: ArrayLike | None = None,
    ignore_label: int | None = None,
    axis_name: str | None = None,
    encoding: LabelEncoding = SOFTMAX,
) -> jax.Array:
    """`sum(w * (1 - p[label]) ** gamma * -log p[label]) / sum(w)`, and 0 if no pixel counts.

    >>> round(float(focal(jnp.zeros((1, 4, 2)), jnp.array([[0, 0, 1, 1]]))), 4)
    0.1733
    """
    pixels = _pixels(logits, labels, weights, ignore_label, encoding)
    log_p = encoding.log_likelihood(pixels.logits, pixels.targets)
    doubt = jnp.maximum(-jnp.expm1(log_p), 1e-12)  # At 0, a power under 1 has no finite slope.
    return _weighted_mean(doubt**gamma * -log_p, pixels.weights, axis_name)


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
    encoding: LabelEncoding = SOFTMAX,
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
    pixels = _pixels(logits, labels, weights, ignore_label, encoding)
    p = encoding.activation(pixels.logits)
    overlap, predicted, actual = _soft_counts(p, pixels.targets, pixels.weights, axis_name)
    index = _tversky_index(overlap, predicted, actual, beta, epsilon)
    return _mean_of_present(1 - index, actual, background and encoding.outputs_are_classes)


def dice(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    background: bool = True,
    weights: ArrayLike | None = None,
    ignore_label: int | None = None,
    epsilon: float = 1e-6,
    axis_name: str | None = None,
    encoding: LabelEncoding = SOFTMAX,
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
        encoding=encoding,
    )


def dice_ce(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    absent_weight: float = 0,
    background: bool = True,
    weights: ArrayLike | None = None,
    ignore_label: int | None = None,
    axis_name: str | None = None,
    encoding: LabelEncoding = SOFTMAX,
) -> jax.Array:
    """`dice + cross_entropy`. `weights` weigh the cross entropy alone.

    Args:
      absent_weight: of a term for the classes that the batch lacks, which `dice` leaves out. Each
        costs `s / (s + 0.01)`, where `s` is its mean probability. Their sum is divided by the
        number of all foreground classes.
      background: whether class 0 is background. If not, it is in the mean Dice too.

    >>> round(float(dice_ce(jnp.zeros((1, 4, 2)), jnp.array([[0, 0, 1, 1]]))), 4)
    1.1931
    """
    pixels = _pixels(logits, labels, weights, ignore_label, encoding)
    p = encoding.activation(pixels.logits)
    overlap, predicted, actual = _soft_counts(p, pixels.targets, pixels.counted, axis_name)
    background = background and encoding.outputs_are_classes
    each = _tversky_index(overlap, predicted, actual, beta=0.5, epsilon=1e-6)
    log_p = encoding.log_likelihood(pixels.logits, pixels.targets)
    loss = _mean_of_present(1 - each, actual, background)
    loss += _weighted_mean(-log_p, pixels.weights, axis_name)
    if not absent_weight:
        return loss
    share = _ratio(predicted, _total(pixels.counted, axis_name))
    false_alarms = jnp.where(actual > 0, 0, share / (share + 0.01))
    return loss + absent_weight * false_alarms[int(background) :].mean()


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
    encoding: LabelEncoding = SOFTMAX,
) -> jax.Array:
    """`(1 - alpha) * H - alpha * log(D)`, where `H` is `cross_entropy`.

    A class's soft Dice is `(2 * sum(p * y) + epsilon) / (sum(p) + sum(y) + epsilon)`, summed over
    the whole batch. `weights` weigh `H` alone.

    Args:
      alpha: the weight of the Dice term.
      form: with `"present"`, `D` is the geometric mean over the foreground classes present in the
        batch, or 1 if there is none, and `epsilon` is 1e-6. With `"release"`, as in the authors'
        code, it is the product over all classes, and `epsilon` is 1e-15.
      background: whether class 0 is background. If not, it is in the geometric mean too.

    >>> round(float(cel_dice(jnp.zeros((1, 4, 2)), jnp.array([[0, 0, 1, 1]]))), 4)
    0.6931
    """
    if form not in ("present", "release"):
        raise ValueError(f"form must be 'present' or 'release', not {form!r}")
    pixels = _pixels(logits, labels, weights, ignore_label, encoding)
    p = encoding.activation(pixels.logits)
    overlap, predicted, actual = _soft_counts(p, pixels.targets, pixels.counted, axis_name)
    epsilon = 1e-15 if form == "release" else 1e-6
    each = jnp.log(2 * overlap + epsilon) - jnp.log(predicted + actual + epsilon)
    background = background and encoding.outputs_are_classes
    log_dice = each.sum() if form == "release" else _mean_of_present(each, actual, background)
    log_p = encoding.log_likelihood(pixels.logits, pixels.targets)
    return (1 - alpha) * _weighted_mean(-log_p, pixels.weights, axis_name) - alpha * log_dice
