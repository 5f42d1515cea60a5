"""Labels as DICOM stores them: flat pieces of named segments, each somewhere in the patient."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Patch = tuple[tuple[slice, ...], np.ndarray]
"""A box of a grid, and which of its pixels are marked."""


@dataclass(frozen=True, eq=False)
class Plane:
    """A grid of pixels, in DICOM's LPS millimetres.

    Attributes:
      origin: the centre of the first pixel.
      axes: `[3, 2]`, the steps along its two axes.
    """

    origin: np.ndarray
    axes: np.ndarray
    shape: tuple[int, ...]

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """`[n, 2]` indices of the `[n, 3]` points, dropped straight onto the plane."""
        return np.linalg.solve(self.axes.T @ self.axes, self.axes.T @ (points - self.origin).T).T


class Sheet(abc.ABC):
    """What one segment covers in one plane.

    Attributes:
      points: `[n, 3]`, whose hull holds it.
      area: in square millimetres.
      axes: those of its own pixels, if it has any.
    """

    segment: str
    points: np.ndarray
    area: float
    axes: np.ndarray | None = None

    @abc.abstractmethod
    def on(self, plane: Plane) -> Patch | None:
        """The pixels of a parallel `plane` whose centres it covers; `None` if it lies beside it."""


@dataclass(frozen=True, eq=False)
class Sheets:
    """The content of a SEG or an RTSTRUCT.

    Attributes:
      step: the distance between the planes of its grid, if it states one.
    """

    sheets: Sequence[Sheet]
    step: float | None = None


def box_around(points: np.ndarray, shape: Sequence[int]) -> tuple[slice, ...] | None:
    """The part of a grid that holds the `[n, rank]` indices; `None` if they lie beside it."""
    start = np.maximum(np.floor(points.min(0)), 0).astype(int)
    stop = np.minimum(np.ceil(points.max(0)) + 1, shape).astype(int)
    return tuple(map(slice, start.tolist(), stop.tolist())) if (start < stop).all() else None


def resampled(mask: np.ndarray, affine: np.ndarray, shape: Sequence[int]) -> Patch | None:
    """`mask` by nearest neighbour on a grid of `shape`, to whose indices `affine` takes its own."""
    from scipy import ndimage

    rank = mask.ndim
    linear, shift = affine[:rank, :rank], affine[:rank, rank]
    corners = np.indices((2,) * rank).reshape(rank, -1).T * mask.shape - 0.5
    if (box := box_around(corners @ linear.T + shift, shape)) is None:
        return None
    start, size = np.array([(each.start, each.stop - each.start) for each in box]).T
    back = np.linalg.inv(linear)
    # The nudge keeps rounding from deciding a centre that lies on the edge between two pixels.
    offset = back @ (start - shift) - 1e-3
    marked = ndimage.affine_transform(
        mask.view(np.uint8), back, offset, tuple(size), order=0, mode="grid-constant"
    )
    return box, marked.view(bool)
