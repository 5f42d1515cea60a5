"""Covering an image with overlapping windows of one size. `blending` adds up their outputs."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """One place of the sliding window. Each attribute has an entry for each axis.

    Attributes:
      covers: the part of the image that it holds.
      inside: where that part lies in the window. The rest is padding.
      weights: a Gaussian over the window. At each pixel, those of all windows add up to 1.
    """

    covers: tuple[slice, ...]
    inside: tuple[slice, ...]
    weights: tuple[np.ndarray, ...]

    def cut(self, image: np.ndarray) -> np.ndarray:
        """Its pixels of `image`, `[*window, channels]`."""
        pixels = np.zeros((*map(len, self.weights), image.shape[-1]), image.dtype)
        pixels[self.inside] = image[self.covers]
        return pixels


def sliding_windows(
    shape: Sequence[int], size: Sequence[int], overlap: float, *, as_nnunet: bool = False
) -> list[Window]:
    """Windows of `size` that cover `shape`, ordered by their place along the first axis.

    Args:
      overlap: the least fraction of a window that the next one covers too.
      as_nnunet: as there, the step may be a fraction, and the Gaussian peaks on a pixel.

    >>> [window.covers[0] for window in sliding_windows([10], [6], 0.3)]
    [slice(0, 6, None), slice(4, 10, None)]
    """
    axes = [_places(n, width, overlap, as_nnunet) for n, width in zip(shape, size, strict=True)]
    return [Window(*zip(*places, strict=True)) for places in itertools.product(*axes)]


def _places(
    length: int, width: int, overlap: float, as_nnunet: bool
) -> list[tuple[slice, slice, np.ndarray]]:
    """Along one axis: evenly spread windows, or one with a small image at its middle."""
    if length <= width:
        before = (width - length) // 2
        return [(slice(0, length), slice(before, before + length), np.ones(width, np.float32))]
    step: float
    step, peak = int(width * (1 - overlap)), (width - 1) / 2
    if as_nnunet:
        step, peak = width * round(1 - overlap, 12), width // 2
    count = math.ceil((length - width) / max(1, step)) + 1
    starts = np.linspace(0, length - width, count).round().astype(int).tolist()
    bell = np.exp(-0.5 * ((np.arange(width) - peak) / (width / 8)) ** 2)
    parts, total = [slice(start, start + width) for start in starts], np.zeros(length)
    for part in parts:
        total[part] += bell
    return [(part, slice(0, width), (bell / total[part]).astype(np.float32)) for part in parts]
