"""Which flips would swap two classes, such as a left and a right kidney, judged from the labels.

Two classes are swapped by a flip if they are alike in size, shape and look, and it is their side
along that axis that tells them apart. A network trained on both a scan and its mirror image then
has nothing left to tell them by.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from raunet_jax.core.classes import ClassTable

_SAMPLED = {2: 128, 3: 64}
_MOST_CASES = 500


class Position(NamedTuple):
    """Where a class lies in one case. Lengths are fractions of each canonical axis.

    Attributes:
      share: of the case's pixels.
      spread: the standard deviation of its pixels' places.
      look: the mean and the standard deviation of each channel of the image there, if known.
    """

    share: float
    centre: tuple[float, ...]
    spread: tuple[float, ...]
    look: tuple[tuple[float, float], ...] = ()


class _Bar(NamedTuple):
    """How much evidence makes a swap.

    Attributes:
      size, shape: the greatest ratio of the two classes' shares, and of their spreads.
      order: the least fraction of cases that have them in the same order.
      gap: the least distance between their centres, in sums of their spreads.
      chance: the greatest probability of such an order among classes that lie anywhere.
      spread: the greatest along any axis. Layers that cross the whole image have 0.29, and are
        told apart by their neighbours.
    """

    size: float
    shape: float
    order: float
    gap: float
    chance: float
    spread: float


_CLEAR = _Bar(size=2, shape=1.6, order=0.85, gap=0.75, chance=0.01, spread=0.28)
_LIKELY = _Bar(size=3, shape=2.1, order=0.75, gap=0.5, chance=0.1, spread=1)
_APART = 3
"""A body is symmetric from left to right only. Along its other axes, neighbours such as the two
ends of a hippocampus are told apart by what is around them, so the gap must be this much wider."""


def class_positions(labels: np.ndarray, image: np.ndarray | None = None) -> dict[int, Position]:
    """The position of each value of `labels`, from an even sample of the pixels.

    Args:
      labels, image: in canonical axis order; the image has a last axis of channels.

    >>> class_positions(np.array([[0, 0, 0, 1]]))[1].centre
    (0.5, 0.875)
    """
    steps = [-(-size // _SAMPLED[labels.ndim]) for size in labels.shape]
    picked = tuple(slice(step // 2, None, step) for step in steps)
    sample = labels[picked]
    values, which, counts = np.unique(sample.ravel(), return_inverse=True, return_counts=True)

    def moments(column: np.ndarray, floor: float = 0) -> np.ndarray:
        column = np.broadcast_to(column, sample.shape).ravel().astype(float)
        mean, square = (np.bincount(which, column**power) / counts for power in (1, 2))
        return np.stack([mean, np.sqrt(np.maximum(square - mean**2, 0) + floor)], -1)

    axes = np.ix_(*((np.arange(n)[s] + 0.5) / n for n, s in zip(labels.shape, picked, strict=True)))
    places = [
        moments(axis, floor=(step / size) ** 2 / 12)  # A pixel has a width of its own.
        for axis, step, size in zip(axes, steps, labels.shape, strict=True)
    ]
    looks = [] if image is None else list(map(moments, np.moveaxis(image[picked], -1, 0)))
    return {
        int(value): Position(
            float(counts[i] / sample.size),
            tuple(round(float(place[i, 0]), 4) for place in places),
            tuple(round(float(place[i, 1]), 4) for place in places),
            tuple((float(look[i, 0]), float(look[i, 1])) for look in looks),
        )
        for i, value in enumerate(values)
    }


def swapped_classes[K](
    cases: Sequence[Mapping[K, Position]], classes: Collection[K], *, cautious: bool = False
) -> dict[int, tuple[K, K]]:
    """For each axis whose flip swaps two of `classes`, the pair that is most alike.

    Args:
      cases: the `class_positions` of each case.
      cautious: count the flips that are only likely to, as when proposing a config.
    """
    bar = _LIKELY if cautious else _CLEAR
    cases = cases[:: 1 + len(cases) // _MOST_CASES]
    seen = {key: {i: case[key] for i, case in enumerate(cases) if key in case} for key in classes}
    tracks = {key: _Track(found) for key, found in seen.items() if found}
    keys = list(tracks)
    pairs = [
        (a, b) for i, a in enumerate(keys) for b in keys[:i] if _alike(tracks[a], tracks[b], bar)
    ]
    pairs.sort(key=lambda pair: abs(np.log(tracks[pair[0]].share / tracks[pair[1]].share)))
    swapped: dict[int, tuple[K, K]] = {}
    for a, b in pairs:
        for axis in _telling_axes(tracks[a], tracks[b], bar, bar.chance / len(pairs)):
            swapped.setdefault(axis, (b, a))
    return dict(sorted(swapped.items()))


def flip_problems(
    mirror: Collection[int], cases: Sequence[Mapping[int, Position]], classes: ClassTable
) -> list[str]:
    """A refusal for each axis of `augment.mirror` that clearly swaps two classes."""
    swapped = swapped_classes(cases, classes.foreground) if mirror else {}
    safe = [axis for axis in mirror if axis not in swapped]
    return [
        f"augment.mirror flips axis {axis}, which swaps {classes.names[a]} with "
        f"{classes.names[b]}: in the training labels they are alike but for their side. "
        f"Set augment.mirror to {safe}."
        for axis, (a, b) in swapped.items()
        if axis in mirror
    ]


class _Track:
    """One class over all the cases that have it."""

    def __init__(self, found: Mapping[int, Position]) -> None:
        self.cases = np.array(list(found))
        shares, centres, spreads, looks = zip(*found.values(), strict=True)
        self.centres = np.array(centres)
        self.share, self.spread = np.median(shares), np.median(spreads, axis=0)
        self.look = np.median(looks, axis=0).reshape(-1, 2)


def _alike(a: _Track, b: _Track, bar: _Bar) -> bool:
    (mean, deviation), (other_mean, other_deviation) = a.look.T, b.look.T
    return bool(
        1 / bar.size <= a.share / b.share <= bar.size
        and np.abs(np.log(a.spread / b.spread)).max() <= np.log(bar.shape)
        and max(*a.spread, *b.spread) <= bar.spread
        and np.allclose(mean, other_mean, atol=(deviation + other_deviation) / 3)
    )


def _telling_axes(a: _Track, b: _Track, bar: _Bar, chance: float) -> list[int]:
    """The axes along which one of the two is on a side of the other, case after case."""
    _, in_a, in_b = np.intersect1d(a.cases, b.cases, return_indices=True)
    fewer = min(len(a.cases), len(b.cases))
    if fewer < 2:
        return []
    meet = len(in_a) >= min(fewer, 5)
    offsets = a.centres[in_a] - b.centres[in_b] if meet else a.centres[:fewer] - b.centres[:fewer]
    count, rank = offsets.shape
    # How far each flip lands from the other class. A patient need not lie in the scan's middle.
    here, there = np.median(a.centres, axis=0), np.median(b.centres, axis=0)
    astray = np.abs(np.where(np.eye(rank), 1 - here, here) - there)
    near = astray.diagonal() if meet else 2 * astray.max(1)
    possible = (near < np.abs(here - there) / 2) | (meet and rank == 3)
    gaps = np.abs(np.median(offsets, axis=0)) / (a.spread + b.spread)
    order = np.maximum((offsets > 0).mean(0), (offsets < 0).mean(0))
    student = np.abs(offsets.mean(0)) * count**0.5 / (offsets.std(0, ddof=1) + 1e-9)
    possible &= (order >= bar.order) & (special.stdtr(count - 1, -student) * 2 <= chance)
    if rank == 3:
        possible &= (gaps == gaps.max()) & (gaps >= bar.gap * np.array([1, _APART, _APART]))
    return np.flatnonzero(possible & (gaps >= bar.gap)).tolist()
