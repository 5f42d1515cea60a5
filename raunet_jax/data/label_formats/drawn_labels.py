"""The shapes that an annotation tool has for one picture."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.io.annotations.drawing import Drawing, Size, is_background, parsing
from raunet_jax.io.annotations.files import read_annotations
from raunet_jax.io.segments import expanded, is_left_out

_DRAW_UPRIGHT = ("cvat", "labelme", "yolo")
"""These tools turn a picture by its EXIF tag. COCO's come from any tool."""
_ANY_SIZE = (1024, 1024)
"""Enough to see which classes there are, where neither the picture nor its size is known."""


@dataclass(frozen=True)
class DrawnLabels(LabelSource):
    """Labels that are rasterised when they are read. They go by name, and 0 is unlabelled.

    Attributes:
      drawing: its part of a file with many pictures, so that such a file is parsed only once.
        `None` if the file is its own: that is read again, and takes no memory until then.
      picture: where it is, if that is known.
      names: those of YOLO's classes.
    """

    format: str
    drawing: Drawing | None = field(default=None, hash=False, repr=False)
    picture: epath.Path | None = None
    names: Mapping[int, str] | None = field(default=None, hash=False, repr=False)

    def values(self, segment_order: Sequence[str] = ()) -> io.LabelValues:
        drawing = self._drawing()
        size = drawing.size
        if size is None and self.picture:
            size = _size(io.read_image(self.picture, bits=16).geometry)
        return self._painted(drawing, size or _ANY_SIZE, segment_order)

    def read(self, classes: ClassTable, like: Geometry) -> np.ndarray:
        drawing = self._drawing()
        drawn_on = classes.masks_drawn_on or ("upright" if self.format in _DRAW_UPRIGHT else None)
        upright = stored = _size(like)
        if like.exif_turn > 4:
            stored = upright[::-1]
        size = drawing.size or (stored if drawn_on == "stored" else upright)
        if not like.is_frame or size not in (upright, stored):
            raise InputError(
                f"{self._name(drawing)}: was drawn on a picture of {size[1]}x{size[0]} pixels, but "
                f"this one has {like}. Give the pictures as they were annotated; if they are in "
                "another folder, name it in data.annotations.images."
            )
        if drawing.size is None and drawn_on is None and upright != stored:
            raise InputError(
                f"{self._name(drawing)}: states no size, and its picture is turned by an EXIF tag. "
                "Set data.masks_drawn_on to `upright`, or to `stored` if the tool ignored that tag."
            )
        shown = (
            s for s in drawing.shapes if is_background(s.label) or not is_left_out(s.label, classes)
        )
        values = self._painted(drawing._replace(shapes=tuple(shown)), size, classes.segment_order)
        return io.classes_on_grid(
            values, dataclasses.replace(classes, masks_drawn_on=drawn_on), like
        )

    def stamp(self) -> str:
        """Of a file with many pictures, a change to one leaves the others' stamps as they are."""
        if self.drawing is None:
            return f"{io.stamp(self.path)} {sorted((self.names or {}).items())}"
        shapes = [(s.label, s.fill and s.fill.__name__, s.outline) for s in self.drawing.shapes]
        content = json.dumps([self.format, self.drawing.size, shapes])
        return hashlib.sha256(content.encode()).hexdigest()

    def _drawing(self) -> Drawing:
        if self.drawing is not None:
            return self.drawing
        if not (found := read_annotations(str(self.path), self.names)) or not found.drawings:
            raise InputError(f"{self.path}: has changed, and is no annotation now. Run again.")
        return found.drawings[0]

    def _name(self, drawing: Drawing) -> str:
        if self.drawing is None:
            return str(self.path)
        return f"{self.path} ({f'frame {drawing.frame}' if drawing.video else drawing.pictures[0]})"

    def _painted(self, drawing: Drawing, size: Size, order: Sequence[str]) -> io.LabelValues:
        """The classes in `order` come first, and the others lie on them in the tool's own order."""
        name, shapes = self._name(drawing), [shape for shape in drawing.shapes if shape.fill]
        labels = dict.fromkeys(shape.label for shape in shapes if not is_background(shape.label))
        code_of = {label: code for code, label in enumerate(labels, 1)}
        order = expanded(order, labels)
        codes = np.zeros(size, np.min_scalar_type(len(labels)))
        with parsing(name):
            if self.format == "yolo" and len(labels) > 1:
                shapes.sort(key=lambda shape: -np.count_nonzero(shape.mask(size)))
            shapes.sort(key=lambda s: order.index(s.label) if s.label in order else len(order))
            for shape in shapes:
                np.copyto(codes, code_of.get(shape.label, 0), where=shape.mask(size))
        segments = {code: label for label, code in code_of.items()}
        return io.LabelValues(name, codes, Geometry(size), segments=segments)


def _size(geometry: Geometry) -> Size:
    return geometry.shape[0], geometry.shape[1]
