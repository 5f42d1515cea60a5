"""Supervisely's JSON for a picture or a video, filled as its SDK does. Later objects lie on top."""

import base64
import functools
import posixpath
import zlib
from typing import Any

import numpy as np

from raunet_jax.io.annotations import fills
from raunet_jax.io.annotations.drawing import (
    MOST_PIXELS,
    AnnotationFile,
    Drawing,
    Fill,
    Shape,
    Size,
    Video,
    class_name,
    stated_frames,
    stated_size,
)

_WITHOUT_AREA = ("point", "line", "polyline", "graph", "cuboid", "cuboid_2d")


def read_supervisely(file: str, content: dict[str, Any]) -> AnnotationFile | None:
    """`None` if `content` is something else. A project's `meta.json` gives only classes."""
    if isinstance(classes := content.get("classes"), list) and "tags" in content:
        titles = [
            str(each["title"]) for each in classes if isinstance(each, dict) and "title" in each
        ]
        return AnnotationFile("supervisely", (), titles) if titles else None
    content = content["annotation"] if isinstance(content.get("annotation"), dict) else content
    objects, stated = content.get("objects"), content.get("size")
    if not isinstance(objects, list) or not isinstance(stated, dict):
        return None
    if objects and not any(isinstance(each, dict) and "classTitle" in each for each in objects):
        return None
    name = posixpath.basename(file)[: -len(".json")]
    size = stated_size(file, stated.get("height"), stated.get("width"))
    if "frames" not in content:
        shapes = [_shape(each["classTitle"], each, each) for each in objects]
        drawing = Drawing(file, (f"../img/{name}",), shapes, size)
        return AnnotationFile("supervisely", [drawing], is_of_one_picture=True)
    labels = {each.get(key): each["classTitle"] for each in objects for key in ("key", "id")}
    labels.pop(None, None)
    video = Video(f"../video/{name}", stated_frames(file, 0, content.get("framesCount") or 0))
    blank, drawings = Drawing(file, (), size=size, video=video), []
    for frame in content["frames"]:
        shapes = [
            _shape(labels[each.get("objectKey") or each["objectId"]], each, each["geometry"])
            for each in frame["figures"]
        ]
        drawings.append(blank.of_frame(int(frame["index"]), shapes))
    return AnnotationFile("supervisely", drawings)


def _shape(label: Any, figure: dict[str, Any], geometry: dict[str, Any]) -> Shape:
    kind = figure.get("geometryType") or figure.get("shape") or _kind_in_old_files(geometry)
    if kind not in _FILLS and kind not in _WITHOUT_AREA:
        raise ValueError(f"the geometryType {kind!r} is not known")
    return Shape(class_name(label), _FILLS.get(kind), geometry, is_box=kind == "rectangle")


def _kind_in_old_files(geometry: dict[str, Any]) -> str:
    if geometry.get("bitmap"):
        return "bitmap"
    return {1: "point", 2: "rectangle"}.get(len(geometry["points"]["exterior"]), "polygon")


def _ring(points: Any, size: Size) -> np.ndarray:
    return fills.opencv_polygon(np.floor(fills.points_of(points, size)), size, float)


def _with_holes(rings: dict[str, Any], size: Size) -> np.ndarray:
    mask = _ring(rings["exterior"], size)
    for hole in rings.get("interior") or ():
        mask &= ~_ring(hole, size)
    return mask


def _polygon(geometry: dict[str, Any], size: Size) -> np.ndarray:
    return _with_holes(geometry["points"], size)


def _multipolygon(geometry: dict[str, Any], size: Size) -> np.ndarray:
    masks = (_with_holes(part, size) for part in geometry["parts"])
    return functools.reduce(np.logical_or, masks, np.zeros(size, bool))


def _rectangle(geometry: dict[str, Any], size: Size) -> np.ndarray:
    return _ring(fills.box_corners(fills.points_of(geometry["points"]["exterior"], size)), size)


def _oriented_box(geometry: dict[str, Any], size: Size) -> np.ndarray:
    diagonal = fills.points_of(geometry["points"], size)
    corners = fills.turned(
        fills.box_corners(diagonal), diagonal.sum(axis=0) // 2, geometry["angle"]
    )
    return fills.opencv_polygon(np.floor(fills.points_of(corners, size)), size, int)


def _bitmap(geometry: dict[str, Any], size: Size, least: int = 1) -> np.ndarray:
    data = base64.b64decode(geometry["bitmap"]["data"])
    if not data.startswith(b"\x89PNG"):
        data = zlib.decompressobj().decompress(data, MOST_PIXELS)
    left, top = map(int, geometry["bitmap"]["origin"])
    return fills.placed(fills.from_png(data, least), left, top, size)


def _alpha_mask(geometry: dict[str, Any], size: Size) -> np.ndarray:
    return _bitmap(geometry, size, least=128)


_FILLS: dict[str, Fill] = {
    "polygon": _polygon,
    "multipolygon": _multipolygon,
    "rectangle": _rectangle,
    "oriented_bbox": _oriented_box,
    "bitmap": _bitmap,
    "alpha_mask": _alpha_mask,
}
