"""CVAT's shapes, filled as its export "Segmentation mask" does, which has no lines or points."""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from raunet_jax.io.annotations import fills
from raunet_jax.io.annotations.drawing import Fill, Shape, Size, class_name, stated_size

type _Fields = Mapping[str, str]

_WITHOUT_AREA = ("polyline", "points", "skeleton", "cuboid")


def shape_of(label: str, tag: str, fields: _Fields) -> Shape:
    """Of an element of the XML."""
    if tag not in _FILLS and tag not in _WITHOUT_AREA:
        raise ValueError(f"the shape <{tag}> is not known")
    is_box = tag == "box" and not float(fields.get("rotation", 0))
    return Shape(class_name(label), _FILLS.get(tag), fields, is_box=is_box)


def _polygon(fields: _Fields, size: Size) -> np.ndarray:
    points = [point.split(",") for point in fields["points"].split(";") if point.strip()]
    return fills.coco_polygon(fills.points_of(points, size), size)


def _box(fields: _Fields, size: Size) -> np.ndarray:
    diagonal = fills.points_of([fields[key] for key in ("xtl", "ytl", "xbr", "ybr")], size)
    angle = math.radians(float(fields.get("rotation", 0)))
    corners = fills.turned(fills.box_corners(diagonal), diagonal.mean(axis=0), angle)
    return fills.coco_polygon(fills.points_of(corners.round(2), size), size)


def _mask(fields: _Fields, size: Size) -> np.ndarray:
    left, top, width, height = (int(float(fields[k])) for k in ("left", "top", "width", "height"))
    runs = [int(run) for run in fields["rle"].split(",")]
    patch = fills.from_runs(runs, stated_size("a mask", height, width) or (0, 0))
    return fills.placed(patch, left, top, size)


def _ellipse(fields: _Fields, size: Size) -> np.ndarray:
    """As OpenCV's `ellipse`: a polygon, with fewer corners if it is small, and its outline."""
    centre, radii = np.rint(fills.points_of([fields[k] for k in ("cx", "cy", "rx", "ry")], size))
    degrees = next(step for below, step in _CORNERS if max(radii) < below)
    around = np.radians(np.arange(0, 361, degrees))
    upright = centre + radii * np.stack([np.cos(around), np.sin(around)], axis=-1)
    corners = fills.turned(upright, centre, math.radians(round(float(fields.get("rotation", 0)))))
    x, y = np.concatenate([_line(*edge) for edge in itertools.pairwise(corners)]).T
    # It is convex, so each row is filled from its first pixel of the outline to its last.
    inside = (y >= 0) & (y < size[0])
    first, last = np.full(size[0], size[1]), np.full(size[0], -1)
    np.minimum.at(first, y[inside], x[inside])
    np.maximum.at(last, y[inside], x[inside])
    columns = np.arange(size[1])
    return (first[:, None] <= columns) & (columns <= last[:, None])


def _line(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The pixels at whole steps along the longer axis, that of the end, and one in each row."""
    across, down = np.abs(end - start)
    axis = int(down >= across)
    start, end = (start, end) if start[axis] <= end[axis] else (end, start)
    length = max(across, down)
    steps = np.arange(int(length) + 1)[:, None] / (length or 1)
    top, bottom = sorted(([x, math.floor(y + 0.5)] for x, y in (start, end)), key=lambda p: p[1])
    rows = np.linspace(top, bottom, bottom[1] - top[1], endpoint=False)
    return np.floor(np.vstack([start + steps * (end - start), end, rows]) + 0.5).astype(int)


_CORNERS = ((3, 90), (10, 30), (15, 18), (math.inf, 5))
"""Below each radius, the degrees from one corner of an ellipse to the next."""
_FILLS: dict[str, Fill] = {"polygon": _polygon, "box": _box, "mask": _mask, "ellipse": _ellipse}
