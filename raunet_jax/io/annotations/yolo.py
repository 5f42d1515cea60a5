"""YOLO's text, a file for each picture: a line has a class's number, then x and y from 0 to 1.

Polygons are filled as Ultralytics does for semantic masks. It also puts smaller ones on top.
"""

import posixpath
import re
from collections.abc import Mapping

import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.io.annotations import fills
from raunet_jax.io.annotations.drawing import AnnotationFile, Drawing, Shape, Size

_SHARE = r"(-?0?\.\d*|-?0|1(\.0\d*)?|-?\d(\.\d*)?[eE](-\d+|\+00))"
_FIRST_LINE = re.compile(rf"\s*\d+(\.0*)?([ \t]+{_SHARE}){{4}}(?!\S)")
_NUMBERS = re.compile(r"\s*\d+([ \t]+[-\d.,]+){4}")
_LABELS_FOLDER = re.compile(r"(.*/|)labels(/.*)", re.IGNORECASE)
_MOST_NUMBERS_OF_A_BOX = 5  # The last may be a confidence.
_SLACK = 0.05


def looks_like_yolo(file: str, text: str) -> bool:
    """Whether `text` begins as YOLO's labels do. Among `labels`, any row of numbers counts."""
    row = _FIRST_LINE.match(text) or (_LABELS_FOLDER.match(file) and _NUMBERS.match(text))
    return bool(row) and "." in text  # A table of which tools are in view has only 0 and 1.


def read_yolo(file: str, text: str, names: Mapping[int, str]) -> AnnotationFile:
    """The drawing in `text`. If there are no `names`, the classes are `class_0` and so on."""
    shapes = []
    for place, line in enumerate(text.splitlines(), 1):
        if not (words := line.split(maxsplit=_MOST_NUMBERS_OF_A_BOX + 1)):
            continue
        whole = words[0].rstrip("0").removesuffix(".") if "." in words[0] else words[0]
        if not whole.isdecimal() or len(words) < _MOST_NUMBERS_OF_A_BOX:
            raise InputError(
                f"{file}, line {place}: is not a class's number followed by points. Correct it."
            )
        if (label := names.get(int(whole)) if names else f"class_{int(whole)}") is None:
            raise InputError(
                f"{file}, line {place}: has the class {whole}, but the names go from {min(names)} "
                f"to {max(names)}. Add its name to data.yaml, classes.txt or obj.names."
            )
        is_box = len(words) <= _MOST_NUMBERS_OF_A_BOX + 1
        shapes.append(Shape(label, lacks_outline=True) if is_box else Shape(label, _polygon, line))
    drawing = Drawing(file, (_picture(file),), shapes)
    return AnnotationFile("yolo", [drawing], is_of_one_picture=True)


def _picture(file: str) -> str:
    """Its path has `images` in place of the last `labels`, or else it lies beside its labels."""
    stem = file[: -len(".txt")]
    if found := _LABELS_FOLDER.fullmatch(stem):
        return "../" * found[2].count("/") + "images" + found[2]
    return posixpath.basename(stem)


def _polygon(line: str, size: Size) -> np.ndarray:
    shares = np.array(line.split()[1:], np.float32)
    if len(shares) % 2 or not (np.abs(shares - 0.5) <= 0.5 + _SLACK).all():
        raise ValueError(
            f"the line {line[:40]!r} is no polygon: that has pairs of x and y, from 0 to 1"
        )
    # In float32, as there: it decides on which side of a whole number a point falls.
    points = shares.reshape(-1, 2) * np.array(size[::-1], np.float32)
    return fills.opencv_polygon(np.trunc(points), size, int)
