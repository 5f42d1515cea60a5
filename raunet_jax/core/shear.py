"""Sheared grids, as a tilted gantry leaves, and the orthogonal ones that stand in for them.

ITK, and so 3D Slicer and ITK-SNAP, cannot take a shear from a NIfTI file. Moving each row by a
whole number of voxels removes it to within half a voxel, and can be undone exactly.
"""

from dataclasses import dataclass

import numpy as np

from raunet_jax.core.geometry import Geometry

_TIE_BREAK = 0.0137
"""Keeps the rounding of a header from deciding a shift of exactly half a voxel."""


@dataclass(frozen=True, eq=False)
class Straightening:
    """The way from a sheared grid to an orthogonal, slightly larger one, and back.

    Attributes:
      shifts: `[2, columns, planes]`: how far each row of the canonical grid moves along the first
        two axes.
    """

    sheared: Geometry
    straight: Geometry
    shifts: np.ndarray

    def apply(self, array: np.ndarray, fill: int | np.ndarray) -> np.ndarray:
        """`array` on the straight grid, with `fill` in the corners that it does not reach."""
        result = np.empty((*self.straight.shape, *array.shape[3:]), array.dtype, order="F")
        result[...] = fill
        source, target = self.sheared.to_canonical(array), self.straight.to_canonical(result)
        for plane in range(source.shape[2]):
            target[self._places(plane, source.shape)] = source[:, :, plane]
        return result

    def undo(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `apply`."""
        result = np.empty((*self.sheared.shape, *array.shape[3:]), array.dtype, order="F")
        source, target = self.straight.to_canonical(array), self.sheared.to_canonical(result)
        for plane in range(target.shape[2]):
            target[:, :, plane] = source[self._places(plane, target.shape)]
        return result

    def _places(self, plane: int, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, int]:
        first, second = np.ogrid[: shape[0], : shape[1]]
        return first + self.shifts[0, :, plane], second + self.shifts[1, :, plane], plane


def straightening(geometry: Geometry) -> Straightening | None:
    """How to straighten `geometry`; `None` if its shear moves nothing by more than a voxel."""
    grid = geometry.canonical()
    if grid.affine is None:
        return None
    rotation, upper = np.linalg.qr(grid.affine[:3, :3])
    shear = upper / np.diag(upper)[:, None] - np.eye(3)
    exact = np.einsum("ab,bjk->ajk", shear[:2, 1:], np.indices(grid.shape[1:]))
    if np.abs(exact).max() <= 1:
        return None
    shifts = np.rint(exact + _TIE_BREAK).astype(int)
    least = shifts.min(axis=(1, 2))
    shifts -= least[:, None, None]
    axes = rotation * np.diag(upper)
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes, grid.affine[:3, 3] + axes[:, :2] @ least])
    shape = np.add(grid.shape, [*shifts.max(axis=(1, 2)), 0])
    straight = Geometry(tuple(shape.tolist()), affine).ordered_like(geometry)
    return Straightening(geometry, straight, shifts)
