"""The difference between two variants that were trained with the same seeds and folds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from raunet_jax.evaluation import statistics
from raunet_jax.evaluation.scores import CaseScores, Scores


class Difference(NamedTuple):
    """A mean difference with its 95% interval. One run of each variant gives no interval."""

    mean: float
    low: float
    high: float


def paired_difference(ours: Sequence[Scores], theirs: Sequence[Scores], key: str) -> Difference:
    """`ours` less `theirs`, run by run, in the mean over the classes of the score `key`.

    The interval is Student's. On one split it is over the seeds, and adds the variance of a
    bootstrap over the groups, with Welch's degrees of freedom. On several folds it is over the
    folds' means, whose spread holds both.
    """
    pairs = list(zip(ours, theirs, strict=True))
    if any(a.groups != b.groups for a, b in pairs):
        raise ValueError("paired runs must be scored on the same cases")
    folds: dict[frozenset, list[np.ndarray]] = {frozenset(a.groups): [] for a in ours}
    shared = len(folds) == 1
    for a, b in pairs:
        folds[frozenset(a.groups)].append(_drawn(a, key, shared) - _drawn(b, key, shared))
    seeds = [np.array(each) for each in folds.values()]
    drawn = seeds[0] if shared else np.array([each.mean(0) for each in seeds])
    runs, mean = len(drawn), float(drawn[:, 0].mean())
    if runs == 1:
        return Difference(mean, math.nan, math.nan)
    variances, freedoms = [drawn[:, 0].var(ddof=1) / runs], [runs - 1]
    if drawn.shape[1] > 1:
        groups = len({*ours[0].groups.values()})  # A bootstrap's variance is short by one of them.
        variances.append(np.nanvar(drawn[:, 1:].mean(0)) * groups / (groups - 1))
        freedoms.append(groups - 1)
    if not (total := sum(variances)):
        return Difference(mean, mean, mean)
    freedom = total**2 / np.sum(np.square(variances) / freedoms)
    margin = float(stats.t.ppf(0.975, freedom) * math.sqrt(total))
    return Difference(mean, mean - margin, mean + margin)


def _drawn(scores: Scores, key: str, resample: bool) -> np.ndarray:
    cases = [[case[name] for name in scores.classes] for case in scores.cases.values()]
    columns = {
        field: np.array([[getattr(each, field) for each in case] for case in cases])
        for field in CaseScores.model_fields
    }
    groups = [scores.groups[name] for name in scores.cases]
    weights = statistics.bootstrap_weights(groups, statistics.RESAMPLES * resample)
    return statistics.class_mean(statistics.summarise(columns, weights)[key])
