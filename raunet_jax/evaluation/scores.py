"""Dice and IoU per case and class, and their summaries."""

import math
from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import BaseModel, BeforeValidator

from raunet_jax import metrics
from raunet_jax.classes import ClassTable

Score = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]
"""NaN, or `null` in JSON, where a class is in neither the truth nor the prediction."""


class Overlap(BaseModel):
    """One class in one case."""

    dice: Score
    iou: Score
    true_pixels: int
    predicted_pixels: int


class Summary(BaseModel):
    """One class over all cases, or the mean of the classes.

    Attributes:
      dice: the mean over the cases that have a score.
      pooled_dice: from the counts of all cases added up.
      cases: how many cases have a score.
      absent: how many have none.
    """

    dice: Score
    iou: Score
    pooled_dice: Score
    pooled_iou: Score
    cases: int
    absent: int


class Scores(BaseModel):
    """The scores of the foreground classes. This is the schema of `scores.json`."""

    mean: Summary
    classes: dict[str, Summary]
    cases: dict[str, dict[str, Overlap]]


def score(
    confusions: Mapping[str, np.ndarray], classes: ClassTable, *, absent: float = math.nan
) -> Scores:
    """Scores from each case's `metrics.confusion_matrix`.

    Args:
      absent: the score of a class that is in neither truth nor prediction. NaN leaves it out.
    """
    counts, scored = np.array(list(confusions.values())), classes.foreground
    dice, iou = (np.nan_to_num(f(counts), nan=absent) for f in (metrics.dice, metrics.iou))
    pooled = counts.sum(0)
    columns = {
        "dice": _mean(dice),
        "iou": _mean(iou),
        "pooled_dice": metrics.dice(pooled),
        "pooled_iou": metrics.iou(pooled),
    }

    def summary(chosen: list[int]) -> Summary:
        has_score = int(np.isfinite(dice[:, chosen]).any(1).sum())
        means = {name: float(_mean(column[chosen])) for name, column in columns.items()}
        return Summary(**means, cases=has_score, absent=len(counts) - has_score)

    def overlap(i: int, c: int) -> Overlap:
        true, predicted = counts[i, c].sum(), counts[i, :, c].sum()
        return Overlap(dice=dice[i, c], iou=iou[i, c], true_pixels=true, predicted_pixels=predicted)

    return Scores(
        mean=summary(list(scored)),
        classes={classes.names[c]: summary([c]) for c in scored},
        cases={
            name: {classes.names[c]: overlap(i, c) for c in scored}
            for i, name in enumerate(confusions)
        },
    )


def _mean(values: np.ndarray) -> np.ndarray:
    """Over the first axis, without the NaNs."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, 0) / np.isfinite(values).sum(0)
