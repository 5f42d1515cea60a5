"""The summaries of one class or region, each with the draws from which its interval is taken.

A plain bootstrap cannot know of a failure that its few patients happen not to show, so its
intervals are too narrow for segmentation's skewed scores. This is Rubin's Bayesian bootstrap over
whole groups, with part of a group added that has the lowest possible score for the lower end, and
the highest for the upper end. For scores of 0 or 1 alone, a whole one would give Clopper and
Pearson's interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from raunet_jax.metrics import area_under_curve

DRAWS = 2000
_UNSEEN = 2 / 3
"""How many groups are added. With a half, a rare failure escapes a tenth of the intervals."""
_CHUNK = 2**21


class Estimate(NamedTuple):
    """A score, and its `[draws]` for each end of its interval."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def interval(self) -> tuple[float, float] | None:
        """Of 95%, if there are draws and a score."""
        if not (self.low.size and np.isfinite(self.low + self.high).all()):
            return None
        ends = np.quantile(self.low, 0.025), np.quantile(self.high, 0.975)
        return float(min(ends[0], self.value)), float(max(ends[1], self.value))


@dataclass(frozen=True)
class Weights:
    """Random weights of the groups.

    Attributes:
      group_of: the number of each case's group.
      groups: `[draws, groups]`.
      unseen: `[draws]`, of the added group.
    """

    group_of: np.ndarray
    groups: np.ndarray
    unseen: np.ndarray

    @classmethod
    def draw(cls, groups: Sequence[str], draws: int, *, fold: int = 0, folds: int = 1) -> Self:
        """For cases in these `groups`. Folds that will be averaged share the added group."""
        names, group_of = np.unique(groups, return_inverse=True)
        unseen = np.random.default_rng(0).gamma(_UNSEEN, size=draws) / folds
        weights = np.random.default_rng(1 + fold).exponential(size=(draws, len(names)))
        return cls(group_of, weights, unseen)

    def of(self, cases: list[int]) -> Self:
        """Those of some cases, given by number."""
        used, group_of = np.unique(self.group_of[cases], return_inverse=True)
        return type(self)(group_of, self.groups[:, used], self.unseen)

    def ratio(self, parts: np.ndarray, wholes: np.ndarray, limit: float = 1) -> Estimate:
        """The sum of `parts` over that of `wholes`, both `[cases, ...]`. It is 0 to `limit`."""
        parts, wholes = self._by_group(parts), self._by_group(wholes)
        part, added = self.groups @ parts, self._added(wholes)
        whole = self.groups @ wholes + added
        value = ratio(parts.sum(0), wholes.sum(0))
        return Estimate(value, ratio(part, whole), ratio(part + limit * added, whole))

    def mean(self, values: np.ndarray, limit: float = 1) -> Estimate:
        """Over the cases, without their NaNs."""
        return self.ratio(np.nan_to_num(values), np.isfinite(values), limit)

    def median(self, values: np.ndarray) -> Estimate:
        """Of `[cases]` that lie from 0 to 1, without their NaNs."""
        order = np.argsort(values)[: np.isfinite(values).sum()]
        low, high = np.full((2, len(self.unseen)), np.nan)
        if not len(order):
            return Estimate(np.array(np.nan), low, high)
        added = self._added(self._by_group(np.isfinite(values)))
        ordered, rows = np.r_[0, values[order], 1], 1 + _CHUNK // len(order)
        for start in range(0, len(added), rows):
            chunk = slice(start, start + rows)
            below = np.cumsum(self.groups[chunk][:, self.group_of[order]], 1)
            for end, shift in ((low, -added), (high, added)):
                half = (below[:, -1:] + shift[chunk, None]) / 2
                end[chunk] = ordered[(below < half).sum(1) + (half[:, 0] > 0)]
        return Estimate(np.median(values[order]), low, high)

    def _by_group(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((self.groups.shape[1], *values.shape[1:]))
        np.add.at(sums, self.group_of, values)
        return sums

    def _added(self, sizes: np.ndarray) -> np.ndarray:
        """The added group is as large as the largest, since the failure may be a long video."""
        return np.multiply.outer(self.unseen, sizes.max(0, initial=0))


def pooled_iou(pooled_dice: Estimate) -> Estimate:
    """One follows from the other."""
    return Estimate(*(dice / (2 - dice) for dice in pooled_dice))


def area(precision: Estimate, sensitivity: Estimate) -> Estimate:
    """The AUC of curves that have a last axis of thresholds."""
    return Estimate(*map(area_under_curve, precision, sensitivity))


def average(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of several classes or regions, without those that have no score."""
    return Estimate(*(class_mean(np.stack(each, -1)) for each in zip(*estimates, strict=True)))


def class_mean(values: np.ndarray) -> np.ndarray:
    """Over the last axis, without the NaNs."""
    return ratio(np.nansum(values, -1), np.isfinite(values).sum(-1))


def ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a / b`, and NaN for 0 / 0."""
    with np.errstate(invalid="ignore"):
        return a / b
