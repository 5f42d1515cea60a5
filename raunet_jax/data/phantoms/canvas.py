"""Rasterises solids into a volume, touching only the voxels of their bounding boxes."""

import itertools
from collections.abc import Callable

import numpy as np

_THINNEST = 0.9
"""In voxels. Over half a voxel's diagonal, so a tube stays connected on any grid."""


class Canvas:
    """A uint8 volume that shows the box `centre ± extent / 2` of a scene."""

    def __init__(self, shape: tuple[int, ...], centre: np.ndarray, extent: np.ndarray) -> None:
        self.voxels = np.zeros(shape, np.uint8)
        self._step = extent / shape
        self._origin = centre - (extent - self._step) / 2

    def solid(
        self,
        value: int,
        low: np.ndarray,
        high: np.ndarray,
        inside: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    ) -> None:
        """Paints where `inside(x, y, z)` holds between two corners, which may be infinite."""
        start = np.clip(np.ceil((low - self._origin) / self._step), 0, self.voxels.shape)
        stop = np.clip(np.floor((high - self._origin) / self._step) + 1, 0, self.voxels.shape)
        box = tuple(slice(int(a), int(b)) for a, b in zip(start, stop, strict=True))
        x, y, z = (
            (origin + step * index).astype(np.float32)
            for origin, step, index in zip(self._origin, self._step, np.ogrid[box], strict=True)
        )
        np.copyto(self.voxels[box], np.uint8(value), where=inside(x, y, z))

    def column(self, value: int, centre: tuple[float, float], radii: tuple[float, float]) -> None:
        """An elliptic cylinder that runs the length of the last axis."""
        middle, reach = np.array([*centre, 0]), np.array([*radii, np.inf])
        self.solid(
            value,
            middle - reach,
            middle + reach,
            lambda x, y, _: np.hypot((x - centre[0]) / radii[0], (y - centre[1]) / radii[1]) < 1,
        )

    def ball(self, value: int, centre: np.ndarray, radius: float) -> None:
        """A sphere, never so small that it falls between voxels."""
        self._capsule(value, centre, centre, radius)

    def tube(self, value: int, points: np.ndarray, radii: tuple[float, float]) -> None:
        """A tube through `points` `[n, 3]` that tapers from the first radius to the second."""
        for (start, end), radius in zip(
            itertools.pairwise(points), np.linspace(*radii, len(points) - 1), strict=True
        ):
            self._capsule(value, start, end, radius)

    def _capsule(self, value: int, start: np.ndarray, end: np.ndarray, radius: float) -> None:
        radii = np.maximum(radius, _THINNEST * self._step)
        a, b, c = ((end - start) / radii).tolist()

        def inside(*position: np.ndarray) -> np.ndarray:
            x, y, z = ((position[i] - float(start[i])) / float(radii[i]) for i in range(3))
            along = np.clip((a * x + b * y + c * z) / (a * a + b * b + c * c + 1e-9), 0, 1)
            return (x - a * along) ** 2 + (y - b * along) ** 2 + (z - c * along) ** 2 <= 1

        self.solid(value, np.minimum(start, end) - radii, np.maximum(start, end) + radii, inside)


def curve(start: np.ndarray, control: np.ndarray, end: np.ndarray, count: int = 5) -> np.ndarray:
    """`count` points on a quadratic Bézier curve."""
    t = np.linspace(0, 1, count)[:, None]
    return (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end
