"""Putting the sheets of a SEG or an RTSTRUCT on the grid of a scan, by nearest neighbour."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from raunet_jax.core.geometry import LPS_TO_RAS, Geometry
from raunet_jax.io.checks import volume_shape
from raunet_jax.io.dicom.sheets import Patch, Plane, Sheet, Sheets, resampled
from raunet_jax.io.dicom.slices import unit_normal
from raunet_jax.io.dicom.steps import nearest, nearest_slices, regular_steps

_ROUNDING = 0.2
"""How far a sheet may be off a slice, in steps, and still have been drawn on it."""


@dataclass(frozen=True, eq=False)
class _Stack:
    """A grid, as planes across one of its axes.

    Attributes:
      origins: `[n, 3]`, of the slices as they were scanned.
      sources: for each plane of the grid, the nearest of those.
    """

    grid: Geometry
    axis: int
    origins: np.ndarray
    sources: np.ndarray
    axes: np.ndarray
    normal: np.ndarray
    step: float

    @classmethod
    def of(cls, grid: Geometry, axis: int) -> "_Stack":
        affine = _in_lps(grid)
        axes, along = np.delete(affine[:3, :3], axis, 1), affine[:3, axis]
        sources = np.arange(grid.shape[axis])
        origins = affine[:3, 3] + np.outer(sources, along)
        if grid.dicom_slices and axis == 2:
            origins = np.array([each.position for each in grid.dicom_slices])
            sources = nearest_slices(grid)
        normal = unit_normal(axes) * np.sign(unit_normal(axes) @ along)
        return cls(grid, axis, origins, sources, axes, normal, float(along @ normal))

    def is_parallel(self, sheet: Sheet) -> bool:
        return bool(np.ptp(sheet.points @ self.normal) <= 2 * _ROUNDING * self.step)

    def patch(self, sheet: Sheet, index: int) -> Patch | None:
        shape = tuple(np.delete(self.grid.shape, self.axis).tolist())
        if found := sheet.on(Plane(self.origins[self.sources[index]], self.axes, shape)):
            box = (*found[0][: self.axis], slice(index, index + 1), *found[0][self.axis :])
            return box, np.expand_dims(found[1], self.axis)
        return None


def draw(
    labels: Sheets, grid: Geometry, *, is_own_series: bool = False
) -> Iterator[tuple[str, Patch]]:
    """Patches of `grid`, each with its segment.

    Args:
      is_own_series: whether the labels are known to have been drawn on the slices of `grid`.
    """
    stacks, left = [_Stack.of(grid, axis) for axis in (2, 1, 0)], list(labels.sheets)
    while left:
        largest = max(left, key=lambda sheet: sheet.area)
        stack = next((each for each in stacks if each.is_parallel(largest)), None)
        own = stack or _Stack.of(own_grid(Sheets(left, labels.step), min(grid.spacing) / 2), 2)
        fits = [sheet is largest or own.is_parallel(sheet) for sheet in left]
        sheets = [sheet for sheet, is_taken in zip(left, fits, strict=True) if is_taken]
        left = [sheet for sheet, is_taken in zip(left, fits, strict=True) if not is_taken]
        if stack:
            yield from _in_planes(sheets, labels.step, stack, is_own_series)
        else:
            yield from _across_planes(sheets, labels.step, own, grid)


def own_grid(labels: Sheets, pixel: float = 1) -> Geometry:
    """A grid that holds the sheets. Contours have no pixels, and get square ones of that size."""
    if not labels.sheets:
        return Geometry((1, 1, 1), np.eye(4))
    largest = max(labels.sheets, key=lambda sheet: sheet.area)
    points, axes = np.concatenate([sheet.points for sheet in labels.sheets]), largest.axes
    anchor = largest.points[0]
    if axes is None:
        spokes = largest.points - largest.points.mean(0)
        axes = np.linalg.eigh(spokes.T @ spokes)[1][:, 1:] * pixel
    else:
        anchor = anchor + axes.sum(1) / 2
    normal = unit_normal(axes)
    heights = [_height(s, normal) for s in labels.sheets if np.ptp(s.points @ normal) < 0.5]
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes, normal * (_step(heights, labels.step) or pixel), anchor])
    indices = np.rint(np.linalg.solve(affine[:3, :3], (points - anchor).T))
    affine[:3, 3] += affine[:3, :3] @ indices.min(1)
    shape = volume_shape("The grid of the labels", (np.ptp(indices, 1) + 1).astype(int).tolist(), 1)
    return Geometry(shape, LPS_TO_RAS @ affine)


def _in_planes(
    sheets: Sequence[Sheet], stated: float | None, stack: _Stack, is_own_series: bool
) -> Iterator[tuple[str, Patch]]:
    """A sheet that lies on a slice marks that alone. Others reach half a step of their own."""
    heights = np.array([_height(sheet, stack.normal) for sheet in sheets])
    scanned, levels = stack.origins @ stack.normal, _distinct(heights)
    on_slice = nearest(scanned, heights)
    off = np.abs(scanned[on_slice] - heights) > _ROUNDING * stack.step
    is_beyond = (heights < scanned[0]) | (heights > scanned[-1])
    step = _step(heights, stated) or stack.step
    is_coarser = step > 1.5 * stack.step and (bool(stated) or len(levels) > 2)
    if is_own_series:  # Only a SEG says that it is on a grid of its own.
        own = (s.file.header.get("SliceThickness") for s in stack.grid.dicom_slices)
        thicknesses = [*np.diff(scanned), *(float(each) for each in own if each)]
        is_coarser &= bool(stated) and not np.isclose(thicknesses, stated or 0, 0.1).any()
    if (off & ~is_beyond).any() or is_coarser:
        planes = scanned[0] + stack.step * np.arange(len(stack.sources))
        chosen = nearest(levels, planes)
        distance = planes - levels[chosen] - 1e-3
        of_plane = np.where(np.abs(distance) <= step / 2, chosen, -1)
        of_sheet = nearest(levels, heights)
    else:
        of_plane, of_sheet = stack.sources, np.where(off, -1, on_slice)
    for sheet, level in zip(sheets, of_sheet, strict=True):
        for index in np.flatnonzero(of_plane == level):
            if patch := stack.patch(sheet, int(index)):
                yield sheet.segment, patch


def _across_planes(
    sheets: Sequence[Sheet], stated: float | None, own: _Stack, grid: Geometry
) -> Iterator[tuple[str, Patch]]:
    """Sheets at an angle to `grid` are first made a volume, on their `own` stack."""
    patches = defaultdict(list)
    for segment, patch in _in_planes(sheets, stated, own, is_own_series=False):
        patches[segment].append(patch)
    affine = np.linalg.solve(_in_lps(grid), _in_lps(own.grid))
    for segment, parts in patches.items():
        start = np.min([[each.start for each in box] for box, _ in parts], 0)
        stop = np.max([[each.stop for each in box] for box, _ in parts], 0)
        volume, shift = np.zeros(stop - start, bool), np.eye(4)
        shift[:3, 3] = start
        for box, mask in parts:
            moved = (slice(s.start - n, s.stop - n) for s, n in zip(box, start, strict=True))
            volume[*moved] |= mask
        if found := resampled(volume, affine @ shift, grid.shape):
            yield segment, found


def _step(heights: Sequence[float] | np.ndarray, stated: float | None) -> float | None:
    """How far apart the planes are that sheets lie on. Planes that are empty are left out."""
    gaps = np.diff(_distinct(heights))
    if stated:
        return float(min(stated, gaps.min(initial=stated)))
    return float(np.nanmax([gaps.min(), *regular_steps(gaps)])) if len(gaps) else None


def _distinct(heights: Sequence[float] | np.ndarray) -> np.ndarray:
    ordered = np.sort(heights)
    return ordered[np.diff(ordered, prepend=-np.inf) > 0.05]


def _height(sheet: Sheet, normal: np.ndarray) -> float:
    return float((sheet.points @ normal).mean())


def _in_lps(grid: Geometry) -> np.ndarray:
    assert grid.affine is not None
    return LPS_TO_RAS @ grid.affine
