"""The colours of classes and of weights."""

import collections
import colorsys
import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.overlay.usual_colours import Colour, usual_colour

HEAT = ((0, 0, 0), (80, 20, 120), (185, 55, 120), (250, 135, 95), (252, 250, 190))
"""The colours of weights, at even steps from 0 to the peak."""

_FIRST_COLOURS = ((40, 200, 90), (240, 50, 50), (50, 120, 255), (255, 220, 40), (180, 80, 240))
_GREY = (150, 150, 150)
_ALIKE, _MOST_TRIED = 70, 100
"""Colours that are nearer than the first, in RGB, are easily confused."""
_CROWDED = 0.6
"""Above this share of a frame, it is quicker to tint it all and then put the background back."""


def class_colours(classes: ClassTable, chosen: Mapping[str, str] | None = None) -> np.ndarray:
    """uint8 `[classes, 3]`, with black for background.

    A class gets its `#rrggbb` in `chosen`, or else the usual colour for its name. The others get
    green, red, blue, yellow, purple and so on, less those that look like one of the former.
    """
    chosen = chosen or {}
    colours, unnamed = np.zeros((len(classes), 3), np.uint8), []
    repeats: collections.Counter[Colour] = collections.Counter()
    for number in classes.foreground:
        name = classes.names[number]
        if name in chosen:
            colours[number] = list(bytes.fromhex(chosen[name][1:]))
        elif usual := usual_colour(name):
            colours[number] = _shade(usual, repeats[usual])
            repeats[usual] += 1
        else:
            unnamed.append(number)
    taken = np.delete(colours, unnamed, 0)[classes.foreground.start :].astype(int)
    # Many named classes can leave no free colour, so the search for one is given up at last.
    spare = (
        colour
        for tried, colour in enumerate(_distinct_colours())
        if tried > _MOST_TRIED or not (np.linalg.norm(taken - colour, axis=1) < _ALIKE).any()
    )
    for number, colour in zip(unnamed, spare, strict=False):
        colours[number] = colour
    return colours


def _shade(colour: Colour, repeat: int) -> np.ndarray:
    """`colour` at first, then darker and lighter ones, so that a left and a right side differ."""
    step = (0.5 + 0.618034 * repeat) % 1 - 0.5
    return np.multiply(colour, 1 - abs(step)) + 255 * max(step, 0)


def _distinct_colours() -> Iterator[np.ndarray]:
    yield from np.array(_FIRST_COLOURS)
    # Steps of the golden angle keep any number of hues apart.
    for i, shade in enumerate(itertools.cycle([(0.9, 0.95), (0.45, 1.0), (0.9, 0.6)])):
        yield 255 * np.array(colorsys.hsv_to_rgb(0.5 + 0.381966 * i, *shade))


def blend(
    frame: np.ndarray, labels: np.ndarray, classes: ClassTable, colours: np.ndarray | None = None
) -> np.ndarray:
    """A copy of the uint8 RGB `frame` with each class tinted and outlined, and `IGNORE` hatched.

    Args:
      colours: from `class_colours`, if not its defaults.
    """
    if frame.dtype != np.uint8 or frame.shape != (*labels.shape, 3):
        raise ValueError(
            f"frame must be uint8 of shape {(*labels.shape, 3)} to match the labels, "
            f"not {frame.dtype} of shape {frame.shape}"
        )
    palette = np.full((IGNORE + 1, 3), _GREY, np.uint8)
    palette[: len(classes)] = class_colours(classes) if colours is None else colours
    thickness = max(1, min(labels.shape) // 400)
    edge = np.zeros(labels.shape, bool)
    for values, marks in ((labels, edge), (labels.T, edge.T)):
        differs = values[thickness:] != values[:-thickness]
        marks[thickness:] |= differs
        marks[:-thickness] |= differs
    if labels.max() == IGNORE:
        rows, columns = np.nonzero(labels == IGNORE)
        edge[rows, columns] = (rows + columns) // thickness % 6 == 0

    result, flat, start = frame.copy(), labels.ravel(), classes.foreground.start
    pixels = result.reshape(-1, 3)
    if np.count_nonzero(flat >= start) > _CROWDED * flat.size:
        pixels[:] = _mean(pixels, palette.take(flat, axis=0))
        others = np.flatnonzero(flat < start)
        _put(pixels, others, frame.reshape(-1, 3).take(others, axis=0))
    else:
        inside = np.flatnonzero(flat >= start)
        _put(pixels, inside, _mean(pixels.take(inside, axis=0), palette.take(flat[inside], axis=0)))
    outline = np.flatnonzero(edge & (labels >= start))
    _put(pixels, outline, palette.take(flat[outline], axis=0))
    return result


def _mean(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`(a + b) // 2` without leaving uint8."""
    return (a & b) + ((a ^ b) >> 1)


def _put(pixels: np.ndarray, where: np.ndarray, colours: np.ndarray) -> None:
    """`pixels[where] = colours`, which is several times faster with a pixel as one element."""
    pixels.view("V3")[:, 0][where] = colours.view("V3")[:, 0]


def heat(weights: np.ndarray, peak: float) -> np.ndarray:
    """`weights` from 0 to `peak` as uint8 RGB."""
    stops = np.linspace(0, peak or 1, len(HEAT))
    channels = [np.interp(weights, stops, channel) for channel in np.transpose(HEAT)]
    return np.stack(channels, -1).astype(np.uint8)
