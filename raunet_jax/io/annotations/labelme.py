"""LabelMe's JSON, a file for each picture, drawn with Pillow as its `shapes_to_label` draws.

That gives points and lines a width, so they have an area here too.
"""

import base64
import math
import posixpath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from raunet_jax.io.annotations import fills
from raunet_jax.io.annotations.drawing import (
    AnnotationFile,
    Drawing,
    Shape,
    Size,
    class_name,
    stated_size,
)

IGNORED = "__ignore__"
"""LabelMe's name for what counts in no loss."""
_LINE_WIDTH, _POINT_RADIUS = 10, 5


def read_labelme(file: str, content: dict[str, Any]) -> AnnotationFile | None:
    """`None` if `content` is something else."""
    if not isinstance(content.get("shapes"), list) or "imagePath" not in content:
        return None
    stated = str(content["imagePath"] or "").replace("\\", "/")
    # Files are often renamed or copied in pairs, which leaves the old name inside.
    own = posixpath.basename(file)[: -len(".json")] + posixpath.splitext(stated)[1]
    namesake = stated[: stated.rfind("/") + 1] + own
    drawing = Drawing(
        file,
        (stated,) if stated == namesake else (namesake, stated),
        [_shape(each) for each in content["shapes"]],
        stated_size(file, content.get("imageHeight"), content.get("imageWidth")),
        has_picture=bool(content.get("imageData")),
    )
    return AnnotationFile("labelme", [drawing], is_of_one_picture=True)


def _shape(shape: dict[str, Any]) -> Shape:
    label, kind = class_name(shape["label"]), shape.get("shape_type")
    if kind == "points":  # These are prompts for its AI tools, which it does not draw.
        return Shape(label)
    return Shape(
        label, _mask if kind == "mask" else _figure, shape, is_box=kind in ("rectangle", "point")
    )


def _figure(shape: dict[str, Any], size: Size) -> np.ndarray:
    canvas = Image.new("L", size[::-1])
    pen = ImageDraw.Draw(canvas)
    points = [(x, y) for x, y in fills.points_of(shape["points"], size).tolist()]
    match kind := shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":  # The last is X-AnyLabeling's.
            if len(points) > 2:
                pen.polygon(points, fill=1, outline=1)
        case "rectangle":
            xs, ys = zip(*points, strict=True)
            pen.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=1, outline=1)
        case "circle" | "point":
            (x, y), radius = points[0], math.dist(*points) if kind == "circle" else _POINT_RADIUS
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=1, outline=1)
        case "line" | "linestrip":
            pen.line(points, fill=1, width=_LINE_WIDTH, joint="curve")
        case _:
            raise ValueError(f"LabelMe has no shape_type {kind!r}")
    return np.asarray(canvas).view(bool)


def _mask(shape: dict[str, Any], size: Size) -> np.ndarray:
    patch = fills.from_png(base64.b64decode(shape["mask"]))
    corners = fills.points_of(shape["points"], size)
    (left, top), (right, bottom) = np.rint(corners).astype(int)
    if (corners % 1 == 0).all():
        patch = patch[: bottom - top + 1, : right - left + 1]
    return fills.placed(patch, left, top, size)
