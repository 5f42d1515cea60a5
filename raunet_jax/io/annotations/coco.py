"""COCO's instances: polygons and run lengths, as pycocotools fills them.

It has no order of overlap, so a later annotation lies on an earlier one. A crowd is drawn as its
class, since CVAT and others mark every mask as one.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.io.annotations import fills
from raunet_jax.io.annotations.drawing import (
    AnnotationFile,
    Drawing,
    Shape,
    Size,
    class_name,
    stated_size,
)


def read_coco(file: str, content: dict[str, Any]) -> AnnotationFile | None:
    """`None` if `content` is something else, such as COCO's captions or panoptic segments."""
    images, notes = content.get("images"), content.get("annotations")
    if not isinstance(images, list) or not isinstance(notes, list):
        return None
    if not any(isinstance(note, dict) and "category_id" in note for note in notes):
        return None
    # Scripts write an id now as a number and now as a text.
    names = {str(each["id"]): class_name(each["name"]) for each in content["categories"]}
    shapes: dict[str, list[Shape]] = defaultdict(list)
    for note in notes:
        if (label := names.get(str(note["category_id"]))) is None:
            raise _unlisted(file, "category_id", note["category_id"], "categories")
        shapes[str(note["image_id"])].append(_shape(label, note))
    ids = {str(image["id"]) for image in images}
    if len(ids) < len(images):
        raise InputError(
            f"{file}: several images have the same id, as when files were joined, so it does not "
            "say which annotations are whose. Give the files as they were exported."
        )
    if strays := shapes.keys() - ids:
        raise _unlisted(file, "image_id", min(strays), "images")
    drawings = [
        Drawing(
            file,
            (str(image["file_name"]),),
            shapes.get(str(image["id"]), ()),
            stated_size(file, image.get("height"), image.get("width")),
            task=f"video {image['video_id']}" if "video_id" in image else "",
        )
        for image in images
    ]
    return AnnotationFile("coco", drawings, list(names.values()))


def _unlisted(file: str, key: str, value: object, where: str) -> InputError:
    return InputError(
        f"{file}: an annotation has the {key} {value}, which is not among its {where}. Add it "
        "there, or export the file again."
    )


def _shape(label: str, note: dict[str, Any]) -> Shape:
    outline = note.get("segmentation")
    if outline and isinstance(outline, dict):
        return Shape(label, _run_lengths, outline)
    if outline and any(outline):
        return Shape(label, _polygons, outline if isinstance(outline[0], list) else [outline])
    return Shape(label, lacks_outline="keypoints" not in note)


def _polygons(outline: list[Any], size: Size) -> np.ndarray:
    mask = np.zeros(size, bool, order="F")
    for part in outline:
        mask |= fills.coco_polygon(fills.points_of(part, size), size)
    return mask


def _run_lengths(outline: dict[str, Any], size: Size) -> np.ndarray:
    counts, (height, width) = outline["counts"], outline.get("size", size)
    if (height, width) != size:
        raise ValueError(f"a mask has {width}x{height} pixels, and its picture {size[1]}x{size[0]}")
    runs = counts if isinstance(counts, list) else fills.coco_runs(counts.encode())
    return fills.from_runs(runs, size[::-1]).T
