"""Measuring a scan's intensities, and telling when they are in other units than a model's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from raunet_jax.core.settings import Settings

if TYPE_CHECKING:
    from raunet_jax.data.plan import Plan

AIR = -800
"""Hounsfield units. A scan with values below it holds air."""

BELOW_AIR = -1100
"""A CT scan's lowest value is padding if it is below this."""

_PERCENTILES = np.arange(0.5, 100)
_FACTORS = 2 ** (np.arange(-14, 15) / 4)
_MUCH_BETTER = 1.3
_UNRELATED = 0.2
_LIKE = 0.9
_SAME = 0.975


class Scale(NamedTuple):
    """A channel is clipped to `low` and `high`, and then standardised."""

    low: float = -np.inf
    high: float = np.inf
    mean: float = 0
    std: float = 1


def fixed_scales(plan: "Plan") -> list[Scale]:
    """The scale of each channel. One that depends on the scan is given as no change."""
    scales = []
    for scheme, window in zip(plan.schemes, plan.windows or [None] * plan.channels, strict=True):
        if window and scheme == "ct":
            scales.append(Scale(window.low, window.high, window.mean, window.std))
        elif window:
            scales.append(Scale(mean=window.mean, std=window.std))
        else:
            scales.append(Scale(std=255 if scheme == "bytes" else 1))
    return scales


def padding_of(values: np.ndarray) -> float | None:
    """What fills a CT scan outside its field of view: its lowest value, if that is below air."""
    lowest = values.min().item()
    return lowest if lowest < BELOW_AIR else None


def intensity_levels(image: np.ndarray) -> np.ndarray:
    """The 0.5th, 90th and 99.5th percentiles of each channel, padding included: `[channels, 3]`."""
    return np.percentile(_sample(image), [0.5, 90, 99.5], axis=0).T


def intensity_percentiles(image: np.ndarray) -> np.ndarray:
    """The percentiles 0.5, 1.5, ... 99.5 of each channel, as `[channels, 100]`.

    What may be padding is left out: the lowest value, and any that fills half of the corners.
    """
    corners = image[np.ix_(*[(0, -1)] * (image.ndim - 1))].reshape(-1, image.shape[-1])
    rows = []
    for values, ends in zip(_sample(image).T, corners.T, strict=True):
        fills, counts = np.unique(ends, return_counts=True)
        inside = values[~np.isin(values, [values.min(), *fills[2 * counts >= len(ends)]])]
        rows.append(np.percentile(inside if inside.size else values, _PERCENTILES))
    return np.array(rows)


def _sample(image: np.ndarray) -> np.ndarray:
    sample = image[*[slice(None, None, 1 + n // 64) for n in image.shape[:-1]]]
    return sample.reshape(-1, image.shape[-1]).astype(float)


class Histogram(Settings):
    """The intensities of one channel of the training scans, to tell a scan in other units.

    Air, fat and muscle have the same values in every CT scan, however much of each it shows. So a
    scan is in other units if moving or scaling its values would match training's much better.
    """

    percentiles: tuple[float, ...]

    @classmethod
    def of(cls, scans: ArrayLike) -> Self:
        """From rows of `intensity_percentiles`. Only those like the most typical scan count."""
        rows = np.asarray(scans)
        shapes = np.sqrt(cls._pooled(np.median(rows, axis=0))._densities(rows))
        typical = cls._pooled(rows[np.argmax(shapes @ shapes.mean(0))])
        return cls._pooled([row for row in rows if not typical.misfit(row)])

    @classmethod
    def _pooled(cls, values: ArrayLike) -> Self:
        pooled = np.percentile(np.array(values, float), _PERCENTILES)
        return cls(percentiles=pooled.round(6).tolist())

    def misfit(self, percentiles: ArrayLike) -> str | None:
        """What is wrong with a scan that has these `intensity_percentiles`, if anything."""
        scan, low, high = np.asarray(percentiles), self.percentiles[0], self.percentiles[-1]
        if low == high:
            return None
        found = (
            f"has intensities from {scan[0]:.4g} to {scan[-1]:.4g}, but the training scans run "
            f"from {low:.4g} to {high:.4g}"
        )
        eight_bits = scan[0] >= 0 and scan[-1] <= 255 and (low < -50 or high > 500)
        if eight_bits or 0 < scan[-1] - scan[0] < (high - low) / 10:
            return found
        (as_it_is,) = self._likeness([scan])
        scaled = self._likeness(scan / _FACTORS[:, None])
        factor = _FACTORS[scaled.argmax()]
        # Without air to go by, contrast in soft tissue can look like a factor.
        if low < AIR and as_it_is < _LIKE and scaled.max() > _SAME and not 0.6 < factor < 1.6:
            return f"{found}. It seems multiplied by about {factor:.2g}"
        if as_it_is * _MUCH_BETTER > 1:
            return None
        offsets = scan[90] - np.linspace(low, high, 200)
        moved = self._likeness(scan - offsets[:, None])
        best = max(moved.max(), scaled.max())
        if best < _MUCH_BETTER * as_it_is and as_it_is > _UNRELATED:
            return None
        if moved.max() == best and best * _MUCH_BETTER > 1:
            return f"{found}. It seems offset by about {float(f'{offsets[moved.argmax()]:.2g}'):+g}"
        return found

    def _likeness(self, scans: ArrayLike) -> np.ndarray:
        """Bhattacharyya coefficients: 1 for training's histogram, 0 for one that is all apart."""
        return np.sqrt(self._densities(scans) * self._densities([self.percentiles])).sum(-1)

    def _densities(self, scans: ArrayLike) -> np.ndarray:
        """Smoothed histograms. Values far below training's are air or padding that it lacked."""
        low, high = self.percentiles[0], self.percentiles[-1]
        span = high - low or 1
        width = np.clip(40, span / 100, span / 10)  # 40 HU, in whatever units the scans are.
        grid = np.arange(low - 4 * width, high + 4 * width, width / 2)
        rows = []
        for scan in np.asarray(scans):
            kept = scan[scan > low - 10 * width]
            bumps = np.exp(-0.5 * np.square((grid - kept[:, None]) / width))
            rows.append(bumps.sum(0) / (max(len(kept), 1) * 2 * np.sqrt(2 * np.pi)))
        return np.array(rows)


class Levels(Settings):
    """What models of format 1 know in place of a `Histogram`."""

    spread: float
    """The median distance between a scan's 0.5th and 99.5th percentiles."""
    tissue: tuple[float, float]
    """The quartiles of the scans' 90th percentiles."""

    def misfit(self, levels: Sequence[float]) -> str | None:
        """What is wrong with a scan that has these `intensity_levels`, if anything."""
        low, tissue, high = levels
        distance = max(self.tissue[0] - tissue, tissue - self.tissue[1])
        if high - low >= self.spread / 5 and distance <= self.spread / 2:
            return None
        return (
            f"has intensities from {low:.4g} to {high:.4g} (90th percentile {tissue:.4g}), but the "
            f"training scans span about {self.spread:.4g} (90th percentile near "
            f"{np.mean(self.tissue):.4g})"
        )
