"""The ways of filling a shape that several tools share.

Tools differ by up to a pixel at the outline, which is a tenth of a thin instrument.
"""

import io
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from raunet_jax.io.annotations.drawing import Size

type _Point = tuple[int, int]


def points_of(outline: Any, size: Size) -> np.ndarray:
    """`[n, 2]` of x and y. Drawing takes time and memory by the length of the outline."""
    points = np.asarray(outline, float).reshape(-1, 2)
    if not (np.abs(points) <= 10 * max(*size, 1000)).all():
        raise ValueError(f"a point lies far outside the picture, at {np.abs(points).max():g}")
    return points


def coco_polygon(points: np.ndarray, size: Size) -> np.ndarray:
    """As pycocotools fills it: the pixels whose centres, at halves, are inside."""
    from pycocotools import mask as coco  # A run on volumes or masks never needs it.

    if len(points) < 3:
        return np.zeros(size, bool)
    (rle,) = coco.frPyObjects([points.ravel().tolist()], *size)
    return from_runs(coco_runs(rle["counts"]), size[::-1]).T


def coco_runs(text: bytes) -> np.ndarray:
    """The run lengths that COCO's compressed text stands for.

    pycocotools' own decoder leaves part of the mask undefined if the runs stop short, and calls
    NumPy in a way that is deprecated.

    >>> coco_runs(b"525N").tolist()
    [5, 2, 5, 0]
    """
    letters = np.frombuffer(text, np.uint8).astype(np.int64) - ord("0")
    # Each letter has five bits of a signed number, the lowest first, and one that says "go on".
    (lasts,) = np.nonzero(letters < 32)
    if not len(letters) or letters.min() < 0 or letters.max() > 63 or letters[-1] >= 32:
        raise ValueError("a mask's counts are not COCO's run lengths")
    firsts = np.append(0, lasts[:-1] + 1)
    places = np.arange(len(letters)) - np.repeat(firsts, lasts - firsts + 1)
    digits = np.where(letters < 32, letters - 2 * (letters & 16), letters - 32)
    runs = np.add.reduceat(digits << 5 * places, firsts)
    # From the fourth on, each is a difference from the last run of its kind.
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def opencv_polygon(points: np.ndarray, size: Size, slide: Callable[[float], float]) -> np.ndarray:
    """As OpenCV's `fillPoly` fills whole-number points: what is inside, and the outline too.

    Pillow's own polygons differ from that by 5% on small shapes, and OpenCV weighs 170 MB.

    Args:
      slide: rounds how far the end of an edge moves along the border that cuts it. OpenCV's is
        `int`; with `float` the end goes to the nearest pixel.
    """
    canvas = Image.new("1", size[::-1])
    pen, path = ImageDraw.Draw(canvas), []
    corners = [(int(x), int(y)) for x, y in points]
    for start, end in itertools.pairwise([*corners, *corners[:1]]):
        path.append(start)
        if edge := _within(start, end, size, slide):
            path += edge
            # From right to left, Pillow's line takes the same pixels as OpenCV's.
            pen.line(sorted(edge, reverse=True), fill=1)
    return coco_polygon(np.reshape(path, (-1, 2)) + 0.5, size) | np.asarray(canvas)


def _within(start: _Point, end: _Point, size: Size, slide: Callable[[float], float]) -> list:
    """The two ends of the part of an edge that is in the picture, or none."""
    ends: list[list[float]] = [list(start), list(end)]
    for axis, last in ((1, size[0] - 1), (0, size[1] - 1)):
        if max(p[axis] for p in ends) < 0 or min(p[axis] for p in ends) > last:
            return []
        for point, other in (ends, ends[::-1]):
            if cut := min(max(point[axis], 0), last) - point[axis]:
                across, along = other[1 - axis] - point[1 - axis], other[axis] - point[axis]
                point[1 - axis] += slide(cut * across / along)
                point[axis] += cut
    return [(round(x), round(y)) for x, y in ends]


def from_runs(runs: Any, size: Size) -> np.ndarray:
    """The mask of runs along its rows, which begin with the background."""
    lengths = np.asarray(runs, np.int64)
    if (lengths < 0).any() or lengths.sum(dtype=float) != size[0] * size[1]:
        raise ValueError(f"a mask's run lengths do not add up to its {size[0] * size[1]:,} pixels")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(size)


def from_png(data: bytes, least: int = 1) -> np.ndarray:
    """Where a picture's opacity, or else its brightness, is at least `least`."""
    image = Image.open(io.BytesIO(data), formats=["PNG"])
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))[..., 3] >= least
    return np.asarray(image.convert("RGB")).max(axis=-1) >= least


def placed(patch: np.ndarray, left: int, top: int, size: Size) -> np.ndarray:
    """A mask of `size` that holds `patch`, as far as that lies within it."""
    mask = np.zeros(size, bool)
    visible = patch[max(-top, 0) :, max(-left, 0) :]
    window = mask[max(top, 0) :, max(left, 0) :][: len(visible), : visible.shape[1]]
    window[...] = visible[: len(window), : window.shape[1]]
    return mask


def turned(points: np.ndarray, centre: np.ndarray, radians: float) -> np.ndarray:
    """`points`, turned clockwise on the screen."""
    cos, sin = np.cos(radians), np.sin(radians)
    return centre + (points - centre) @ np.array([[cos, sin], [-sin, cos]]) if radians else points


def box_corners(diagonal: np.ndarray) -> np.ndarray:
    """The four corners of the upright box that has these two."""
    (left, top), (right, bottom) = diagonal
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
