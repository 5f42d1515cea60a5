"""How thick each class of a volume is, which decides how fine a grid it needs."""

from collections.abc import Sequence

import numpy as np

from raunet_jax.core.classes import IGNORE
from raunet_jax.ops.resample import slab_rows


def surface_areas(labels: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """For each class number up to `IGNORE`, the area of its surface within the volume.

    Four times a class's volume over this area is its thickness: the diameter of a tube, or two
    thirds of that of a ball.
    """
    areas, rows = np.zeros(IGNORE + 1), slab_rows(labels.shape)
    for start in range(0, len(labels), rows):
        for axis, length in enumerate(spacing):
            slab = labels[start : start + rows + (axis == 0)].swapaxes(0, axis)
            differs = slab[1:] != slab[:-1]
            sides = np.concatenate([slab[1:][differs], slab[:-1][differs]])
            areas += np.bincount(sides, minlength=len(areas)) * np.prod(spacing) / length
    return areas / 1.5  # On average, steps of voxels have this much more area than a smooth slope.
