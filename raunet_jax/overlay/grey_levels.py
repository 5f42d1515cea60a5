"""From a scan's intensities to grey levels."""

from collections.abc import Sequence

import numpy as np

Window = tuple[float, float]
"""The intensities that are shown as black and as white."""


def grey_window(*choices: Sequence[np.ndarray]) -> Window:
    """A window for the first of these lists of flat arrays whose values differ."""
    for samples in choices:
        values = np.concatenate([np.empty(0), *samples])
        values = values[np.isfinite(values)]
        if values.size and (window := np.percentile(values, (2, 99.5)))[0] < window[1]:
            return window[0] - 0.1 * np.ptp(window), window[1]
    return 0.0, 1.0


def to_grey(image: np.ndarray, window: Window) -> np.ndarray:
    """As uint8."""
    return np.interp(np.nan_to_num(image), window, (0, 255)).astype(np.uint8)
