"""Summaries of cases under many weightings at once, for the bootstrap."""

from collections.abc import Mapping, Sequence

import numpy as np

from raunet_jax.metrics import area_under_curve
from raunet_jax.metrics.overlap import dice_and_iou

RESAMPLES = 2000
AVERAGED = ("dice", "iou", "hd95", "asd", "surface_dice")


def bootstrap_weights(groups: Sequence[str], resamples: int = RESAMPLES) -> np.ndarray:
    """`[1 + resamples, cases]`: ones, then how often each case is drawn when whole groups are.

    One group cannot be resampled, and gives the first row alone.

    >>> sorted({tuple(row) for row in bootstrap_weights(["a", "a", "b"]).astype(int).tolist()})
    [(0, 0, 2), (1, 1, 1), (2, 2, 0)]
    """
    names, which = np.unique(groups, return_inverse=True)
    count = len(names)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), resamples)
    return np.vstack([np.ones(count), draws[: resamples if count > 1 else 0]])[:, which]


def summarise(columns: Mapping[str, np.ndarray], weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each summary as `[weightings, structures]`, from `columns` `[cases, structures]`.

    NaN marks a case that has no such score. `precision` and `sensitivity`, which are optional,
    have a last axis of thresholds.
    """
    result = {name: weighted_mean(columns[name], weights) for name in AVERAGED}
    result["median_dice"] = np.stack([_median(each, weights) for each in columns["dice"].T], 1)
    shared = weights @ columns["shared_pixels"]
    sizes = weights @ (columns["true_pixels"] + columns["predicted_pixels"])
    result["pooled_dice"], result["pooled_iou"] = dice_and_iou(shared, sizes)
    if "precision" in columns:
        curves = (weighted_mean(columns[key], weights) for key in ("precision", "sensitivity"))
        result["auc"] = area_under_curve(*curves)
    return result


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the first axis of `values`, without its NaNs, for each row of `weights`."""
    counted = np.tensordot(weights, np.isfinite(values), 1)
    return ratio(np.tensordot(weights, np.nan_to_num(values), 1), counted)


def class_mean(values: np.ndarray) -> np.ndarray:
    """Over the last axis, without the NaNs."""
    return ratio(np.nansum(values, -1), np.isfinite(values).sum(-1))


def ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a / b`, and NaN for 0 / 0."""
    with np.errstate(invalid="ignore"):
        return a / b


def _median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = np.argsort(values)
    counts = np.cumsum(weights[:, order] * np.isfinite(values[order]), 1)
    half = counts[:, -1:] / 2
    middle = values[order][[(counts >= half).argmax(1), (counts > half).argmax(1)],].mean(0)
    return np.where(half[:, 0] > 0, middle, np.nan)
