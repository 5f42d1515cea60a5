"""The colours of classes and of weights."""

import colorsys
import itertools

import numpy as np

from raunet_jax.core.classes import IGNORE, ClassTable

HEAT = ((0, 0, 0), (80, 20, 120), (185, 55, 120), (250, 135, 95), (252, 250, 190))
"""The colours of weights, at even steps from 0 to the peak."""

_FIRST_COLOURS = ((40, 200, 90), (240, 50, 50), (50, 120, 255), (255, 220, 40), (180, 80, 240))
_GREY = (150, 150, 150)
_OPACITY = 0.5


def class_colours(classes: ClassTable) -> np.ndarray:
    """uint8 `[classes, 3]`: black for background, then green, red, blue, yellow, purple, ..."""
    # Steps of the golden angle keep any number of hues apart.
    further = (
        255 * np.array(colorsys.hsv_to_rgb(0.5 + 0.381966 * i, *shade))
        for i, shade in enumerate(itertools.cycle([(0.9, 0.95), (0.45, 1.0), (0.9, 0.6)]))
    )
    colours = np.zeros((len(classes), 3), np.uint8)
    for number, colour in zip(
        classes.foreground, itertools.chain(_FIRST_COLOURS, further), strict=False
    ):
        colours[number] = np.asarray(colour)
    return colours


def blend(frame: np.ndarray, labels: np.ndarray, classes: ClassTable) -> np.ndarray:
    """A copy of the uint8 RGB `frame` with each class tinted and outlined, and `IGNORE` hatched."""
    if frame.dtype != np.uint8 or frame.shape != (*labels.shape, 3):
        raise ValueError(
            f"frame must be uint8 of shape {(*labels.shape, 3)} to match the labels, "
            f"not {frame.dtype} of shape {frame.shape}"
        )
    thickness = max(1, min(labels.shape) // 400)
    edge = np.zeros(labels.shape, bool)
    for values, marks in ((labels, edge), (labels.T, edge.T)):
        differs = values[thickness:] != values[:-thickness]
        marks[thickness:] |= differs
        marks[:-thickness] |= differs

    where = np.flatnonzero(labels >= classes.foreground.start)
    numbers, solid = labels.ravel()[where], edge.ravel()[where]
    ignored = numbers == IGNORE
    solid[ignored] = sum(np.divmod(where[ignored], labels.shape[1])) // thickness % 6 == 0
    palette = np.full((IGNORE + 1, 3), _GREY, np.uint16)
    palette[: len(classes)] = class_colours(classes)

    result = frame.copy()
    pixels = result.reshape(-1, 3)
    weight = np.where(solid, np.uint16(256), np.uint16(256 * _OPACITY))[:, None]
    mixed = pixels.take(where, axis=0) * (256 - weight) + palette.take(numbers, axis=0) * weight
    pixels[where] = mixed >> 8
    return result


def heat(weights: np.ndarray, peak: float) -> np.ndarray:
    """`weights` from 0 to `peak` as uint8 RGB."""
    stops = np.linspace(0, peak or 1, len(HEAT))
    channels = [np.interp(weights, stops, channel) for channel in np.transpose(HEAT)]
    return np.stack(channels, -1).astype(np.uint8)
