"""Removing specks from a mask."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage


def remove_small_components(labels: np.ndarray, spacing: Sequence[float], min_size: float) -> None:
    """Sets to 0, in place, each connected piece of a class that measures less than `min_size`.

    Pixels that touch at a corner are connected, so that a thin vessel stays one piece.
    """
    neighbours = np.ones((3,) * labels.ndim)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if box is None:
            continue
        inside = labels[box] == number
        pieces = ndimage.label(inside, neighbours)[0][inside]
        small = np.bincount(pieces) * math.prod(spacing) < min_size
        labels[box][inside] = np.where(small[pieces], 0, number)
