"""The black borders that a recorder puts around an endoscope's picture.

They are cut off before a frame is resized, so that the picture keeps its size and its pixels.
"""

import dataclasses

import numpy as np

from raunet_jax.core.geometry import Scan

type Box = tuple[slice, slice]

_BLACK = 20
"""The brightest level of a border. Video's black is 16, if its range is misread."""
_LINES = 48  # So many rows are searched for the left and right edges, and columns for the others.
_PICTURE_SHARES = 0.2, 0.97
"""A smaller picture is a light in the dark, and a larger one has merely a dark edge."""
_LEAST_LIT = 0.6  # A round picture fills 0.79 of its box.


def picture_box(frame: np.ndarray) -> Box | None:
    """The rows and columns of `[height, width, channels]` within its borders, if it has any."""
    height, width, _ = frame.shape
    rows, columns = (np.linspace(0, n - 1, min(n, _LINES)).astype(int) for n in (height, width))
    edges = frame[0, columns], frame[-1, columns], frame[rows, 0], frame[rows, -1]
    if all(edge.max() > _BLACK for edge in edges):
        return None
    across = _lit(frame[rows])
    left, right = _span(across.any(0))
    top, bottom = _span(_lit(frame[:, np.linspace(left, right - 1, _LINES).astype(int)]).any(1))
    share = (bottom - top) * (right - left) / (height * width)
    inside = across[(top <= rows) & (rows < bottom), left:right]
    if _PICTURE_SHARES[0] <= share <= _PICTURE_SHARES[1] and inside.mean() >= _LEAST_LIT:
        return slice(top, bottom), slice(left, right)
    return None


def cropped(scan: Scan, box: Box) -> Scan:
    """The part of a frame that is in `box`."""
    array = scan.array[box]
    geometry = dataclasses.replace(scan.geometry, shape=array.shape[:2])
    return dataclasses.replace(scan, array=array, geometry=geometry)


def _lit(pixels: np.ndarray) -> np.ndarray:
    return np.maximum.reduce(list(np.moveaxis(pixels, -1, 0))) > _BLACK


def _span(lit: np.ndarray) -> tuple[int, int]:
    """From the first to just past the last; all, if none is lit."""
    return int(lit.argmax()), len(lit) - int(lit[::-1].argmax())
