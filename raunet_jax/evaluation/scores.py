"""Scores per case and structure, and their summaries. `Scores` is the schema of `scores.json`."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import BaseModel, BeforeValidator

from raunet_jax import metrics
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.evaluation import statistics
from raunet_jax.evaluation.measure import Measures
from raunet_jax.evaluation.statistics import class_mean, ratio
from raunet_jax.metrics.overlap import dice_and_iou

Score = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]
"""NaN, or `null` in JSON, where a structure is absent or the score was not taken."""


class CaseScores(BaseModel):
    """One class or region in one case. See `metrics`."""

    dice: Score
    iou: Score
    hd95: Score
    asd: Score
    surface_dice: Score
    true_pixels: int
    predicted_pixels: int
    shared_pixels: int


class Summary(BaseModel):
    """One class or region over all cases, or the mean of the classes.

    Attributes:
      dice: the mean over the cases that have a score, like `iou` and the surface scores.
      pooled_dice: from the counts of all cases added up.
      intervals: of 95%, for each score, from a bootstrap over the groups, if there are several.
      cases: how many cases have a score.
      absent: how many have none.
      missed: in how many it is true, and not predicted anywhere.
    """

    dice: Score
    iou: Score
    median_dice: Score
    pooled_dice: Score
    pooled_iou: Score
    hd95: Score
    asd: Score
    surface_dice: Score
    auc: Score = math.nan
    intervals: dict[str, tuple[float, float]]
    cases: int
    absent: int
    missed: int


class Curve(BaseModel):
    """Means over the cases, at each of `metrics.THRESHOLDS`."""

    precision: list[Score]
    sensitivity: list[Score]


class Scores(BaseModel):
    """The scores of the foreground classes, and of the regions.

    Attributes:
      rank: 2 for frames, whose distances are in pixels; 3 for volumes, in millimetres.
      full: whether surfaces were measured, and intervals taken.
      groups: each case's patient or video.
      confusion: pixels by true and by predicted class, over all cases, in the order of `names`.
    """

    settings: ScoreSettings
    rank: int
    full: bool
    mean: Summary
    classes: dict[str, Summary]
    regions: dict[str, Summary]
    dice_among_foreground: Score
    names: list[str]
    confusion: list[list[int]]
    curves: dict[str, Curve]
    groups: dict[str, str]
    cases: dict[str, dict[str, CaseScores]]

    @property
    def structures(self) -> dict[str, Summary]:
        """The classes, then the regions."""
        return self.classes | self.regions

    @property
    def headline(self) -> str:
        """Frames are judged by pooled Dice, as in RAUNet's paper; volumes by the mean of cases."""
        return "pooled_dice" if self.rank == 2 else "dice"


def score(measures: Mapping[str, Measures], classes: ClassTable, settings: ScoreSettings) -> Scores:
    """Summarises the measures of the named cases."""
    cases, structures = list(measures.values()), settings.structures(classes)
    confusions, full = np.array([case.confusion for case in cases]), bool(cases[0].surfaces)
    columns = _columns(cases, confusions, list(structures.values()), settings)
    groups = {name: case.group for name, case in measures.items()}
    weights = statistics.bootstrap_weights([*groups.values()], statistics.RESAMPLES * full)
    drawn, count = statistics.summarise(columns, weights), len(classes.foreground)
    summaries = [(name, _summary(columns, drawn, [s])) for s, name in enumerate(structures)]
    curves = {
        key: statistics.weighted_mean(columns[key], weights[:1])[0]
        for key in Curve.model_fields
        if key in columns
    }
    among = confusions.sum(0)[np.ix_(classes.foreground, classes.foreground)]
    among_dice = class_mean(metrics.dice(among)) if settings.dice_among_foreground else math.nan
    return Scores(
        settings=settings,
        rank=cases[0].rank,
        full=full,
        mean=_summary(columns, drawn, list(range(count))),
        classes=dict(summaries[:count]),
        regions=dict(summaries[count:]),
        dice_among_foreground=float(among_dice),
        names=list(classes.names),
        confusion=confusions.sum(0).tolist(),
        curves={
            name: Curve(**{key: each[s].tolist() for key, each in curves.items()})
            for s, name in enumerate(structures)
            if curves
        },
        groups=groups,
        cases={
            case: {
                name: CaseScores(**{key: columns[key][i, s] for key in CaseScores.model_fields})
                for s, name in enumerate(structures)
            }
            for i, case in enumerate(measures)
        },
    )


def _columns(
    cases: Sequence[Measures],
    confusions: np.ndarray,
    structures: Sequence[Sequence[int]],
    settings: ScoreSettings,
) -> dict[str, np.ndarray]:
    """The input of `statistics.summarise`."""
    holds = np.array([np.isin(range(confusions.shape[1]), each) for each in structures], int)
    true, predicted = confusions.sum(2) @ holds.T, confusions.sum(1) @ holds.T
    shared = np.einsum("si,nij,sj->ns", holds, confusions, holds, optimize=True)
    scores = dict(zip(("dice", "iou"), dice_and_iou(shared, true + predicted), strict=True))
    surfaces = np.array([case.surfaces or np.full((len(holds), 3), np.nan) for case in cases])
    scores |= zip(metrics.SurfaceScores._fields, np.moveaxis(surfaces, -1, 0), strict=True)
    if settings.absent_scores_one:
        for key in ("dice", "iou", *(["surface_dice"] if cases[0].surfaces else [])):
            scores[key] = np.nan_to_num(scores[key], nan=1)
    if all(case.curves for case in cases):
        hits, positives = np.moveaxis(np.array([case.curves for case in cases]), 2, 0)
        scores |= {"precision": ratio(hits, positives), "sensitivity": ratio(hits, true[..., None])}
    return scores | {"true_pixels": true, "predicted_pixels": predicted, "shared_pixels": shared}


def _summary(
    columns: Mapping[str, np.ndarray], drawn: Mapping[str, np.ndarray], chosen: list[int]
) -> Summary:
    """The mean of the `chosen` structures."""
    means = {key: class_mean(each[:, chosen]) for key, each in drawn.items()}
    scored = np.isfinite(columns["dice"][:, chosen]).any(1)
    missed = (columns["true_pixels"] > 0) & (columns["predicted_pixels"] == 0)
    return Summary(
        **{key: each[0] for key, each in means.items()},
        intervals={
            key: np.nanpercentile(each[1:], [2.5, 97.5]).tolist()
            for key, each in means.items()
            if np.isfinite(each[1:]).any()
        },
        cases=scored.sum(),
        absent=(~scored).sum(),
        missed=missed[:, chosen].any(1).sum(),
    )
