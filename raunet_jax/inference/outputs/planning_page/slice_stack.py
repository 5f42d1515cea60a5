"""The part of a scan that the page shows, on a grid along the patient's own axes."""

import io
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from nibabel.affines import apply_affine, from_matvec, to_matvec
from PIL import Image
from scipy import ndimage

from raunet_jax.core.geometry import Geometry
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.ops.boxes import bounding_box
from raunet_jax.overlay.grey_levels import Window, grey_window, to_grey

_SIGNS = np.array([-1, -1, -1])
"""Columns run to the patient's left, rows to the back, and slices to the feet."""
_MARGINS = np.array([70, 70, 40])
"""Millimetres that are shown around the structures."""
_MOST_VOXELS, _LONGEST_SIDE = 16_000_000, 1024
_MOST_CHANNELS = 4
_JPEG_BYTES, _QUALITIES = 2_800_000, (92, 85, 75, 60, 40, 20, 5)
_SOFT_TISSUE, _LUNG, _BRIGHTEST = (-160.0, 240.0), (-1350.0, 150.0), 600.0
"""Hounsfield units."""


@dataclass(frozen=True)
class Grid:
    """Its arrays are `[slices, rows, columns]`, and all else is by column, row and slice.

    Attributes:
      origin: the first voxel's centre, in RAS millimetres.
      steps: in millimetres.
    """

    origin: np.ndarray
    steps: np.ndarray
    size: np.ndarray

    @classmethod
    def around(cls, result: Segmentation) -> Self:
        """An upright scan keeps its own voxels, unless there would be too many."""
        labels, affine = result.labels, result.geometry.affine
        assert affine is not None
        box = bounding_box(labels)
        low, high = _extent([slice(0, n) for n in labels.shape], affine)
        if result.classes.background and labels[box].size:
            first, last = _extent(box, affine)
            low, high = np.maximum(low, first - _MARGINS), np.minimum(high, last + _MARGINS)
        own = 1 / np.linalg.norm(np.linalg.inv(affine[:3, :3]), axis=0)
        steps, finest = own, own.min()
        while np.prod(size := (high - low) / steps + 1) > _MOST_VOXELS or max(size) > _LONGEST_SIDE:
            finest *= 1.02
            steps = np.maximum(own, finest)
        origin = affine[:3, 3] + np.rint((high - affine[:3, 3]) / own) * own
        return cls(origin, steps, np.rint((origin - low) / steps).astype(int) + 1)

    def places(self, points: np.ndarray) -> np.ndarray:
        """From RAS millimetres to the page's, which begin at the first voxel's centre."""
        return (points - self.origin) * _SIGNS

    def indices(self, points: np.ndarray) -> np.ndarray:
        """Of the voxels that are nearest to these points in RAS millimetres."""
        return np.rint(self.places(points) / self.steps).astype(int).clip(0, self.size - 1)

    def sample(self, volume: np.ndarray, geometry: Geometry, order: int, fill: float) -> np.ndarray:
        """`volume` on this grid. It is interpolated linearly if `order` is 1."""
        own = from_matvec(np.diag(self.steps * _SIGNS)[:, ::-1], self.origin)
        matrix = np.linalg.solve(np.asarray(geometry.canonical().affine), own).round(6)
        volume, (turn, shift) = geometry.to_slices(volume), to_matvec(matrix[[2, 1, 0, 3]])
        shape, kind = tuple(self.size[::-1]), np.float32 if order else volume.dtype
        if np.count_nonzero(turn) > 3:
            mode = "grid-constant"
            return ndimage.affine_transform(volume, turn, shift, shape, kind, order, mode, fill)
        # An upright scan is done one axis at a time, which is many times quicker.
        places = [shift[axis] + turn[axis, axis] * np.arange(n) for axis, n in enumerate(shape)]
        sampled = np.empty(shape, kind)
        for plane, depth in zip(sampled, places[0], strict=True):
            values = _taken(volume, depth, 0, order)
            plane[:] = _taken(_taken(values, places[1], 0, order), places[2], 1, order)
        return sampled


def _taken(array: np.ndarray, places: np.ndarray, axis: int, order: int) -> np.ndarray:
    """The values at these places along one axis, which need not be whole numbers."""
    array, places = array.swapaxes(0, axis), np.clip(places, 0, array.shape[axis] - 1)
    if not order:
        return array[np.rint(places).astype(int)].swapaxes(0, axis)
    below, above = array[np.floor(places).astype(int)], array[np.ceil(places).astype(int)]
    share = np.asarray(places % 1, np.float32)[..., None]
    return (below * (1 - share) + above * share).swapaxes(0, axis)


def _extent(box: Sequence[slice], affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    corners = apply_affine(affine, list(itertools.product(*[(s.start, s.stop - 1) for s in box])))
    return corners.min(0), corners.max(0)


def channel_slices(result: Segmentation, grid: Grid, inside: np.ndarray) -> list[list[bytes]]:
    """For each of the first few channels, its axial slices as JPEG files.

    Args:
      inside: where on the grid the structures are.
    """
    channels = [] if result.image is None else list(np.moveaxis(result.image, -1, 0))
    stacks = []
    for channel in channels[:_MOST_CHANNELS]:
        darkest = float(np.nan_to_num(channel[::4, ::4, ::4]).min())
        values = grid.sample(channel, result.geometry, 1, darkest)
        window = _window(values.ravel()[::7], values[inside], darkest)
        stacks.append([Image.fromarray(to_grey(plane, window)) for plane in values])
    for quality in _QUALITIES:
        files = [[_jpeg(plane, quality) for plane in stack] for stack in stacks]
        if sum(map(len, itertools.chain(*files))) <= _JPEG_BYTES:
            break
    return files


def _window(everywhere: np.ndarray, inside: np.ndarray, darkest: float) -> Window:
    """A CT gets a radiologist's window, made wider for contrast. It is known by its fat or air."""
    if darkest > -60 or np.nanmax(everywhere) < 20:
        return grey_window([everywhere], [inside])
    if not inside.size:
        return _SOFT_TISSUE
    middle, (black, white) = np.nanmedian(inside), _SOFT_TISSUE
    return _LUNG if middle < black else (black, float(np.clip(1.7 * middle, white, _BRIGHTEST)))


def _jpeg(image: Image.Image, quality: int) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=quality, optimize=True)
    return file.getvalue()
