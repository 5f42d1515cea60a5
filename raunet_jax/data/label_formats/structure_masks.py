"""A mask for each structure, as TotalSegmentator, 3D-IRCADb and EndoVis 2017 have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.io.label_values import SMEARED
from raunet_jax.io.segments import (
    Overlaps,
    between_classes,
    check_ordered,
    expanded,
    is_left_out,
    paint,
)
from raunet_jax.ops.boxes import bounding_box


@dataclass(frozen=True)
class StructureMasks(LabelSource):
    """The masks of one case. A structure that has none is absent.

    Attributes:
      path: that of the first mask.
      masks: each with the name of its structure.
    """

    masks: tuple[tuple[str, LabelSource], ...]

    def values(self, segment_order: Sequence[str] = ()) -> io.LabelValues:
        """On the grid of the first. Only `read` refuses overlaps, since it knows the classes."""
        grid = self.masks[0][1].values().geometry
        return self._merged(self.masks, ClassTable((), ()), segment_order, grid)[0]

    def read(self, classes: ClassTable, like: Geometry) -> np.ndarray:
        masks = [(name, mask) for name, mask in self.masks if not is_left_out(name, classes)]
        order = expanded(classes.segment_order, dict(masks))
        values, overlaps = self._merged(masks, classes, order, like)
        labels = io.to_classes(values, classes)
        check_ordered(values.name, between_classes(overlaps, classes), order)
        return labels

    def stamp(self) -> str:
        return "\n".join(f"{name} {mask.stamp()}" for name, mask in self.masks)

    def _merged(
        self,
        masks: Sequence[tuple[str, LabelSource]],
        classes: ClassTable,
        order: Sequence[str],
        like: Geometry,
    ) -> tuple[io.LabelValues, Overlaps]:
        where = f"{self.path} and the masks beside it"
        names = dict(enumerate(dict.fromkeys([*order, *(name for name, _ in masks)]), 1))
        code_of, overlaps = {name: code for code, name in names.items()}, Overlaps()
        codes = np.zeros(like.shape, np.min_scalar_type(len(names)), "C" if like.is_frame else "F")
        for name, mask in masks:
            covered = _covered(mask, classes, like)
            box = bounding_box(covered.view(np.uint8))
            paint(codes[box], covered[box] * codes.dtype.type(code_of[name]), names, overlaps)
        return io.LabelValues(where, codes, like, segments=names), overlaps


def _covered(mask: LabelSource, classes: ClassTable, like: Geometry) -> np.ndarray:
    """Where on `like` a structure is. Its mask may have several values, such as a tool's parts."""
    values = mask.values().thresholded(classes.mask_threshold)
    if values.is_smeared():
        raise InputError(f"{values.name}: {SMEARED}.")
    inside = values.foreground()
    if inside.all() and len(values.code_counts()) > 1:
        raise InputError(f"{values.name}: has no background. Save it with 0, or black, for that.")
    binary = io.LabelValues(values.name, inside.view(np.uint8), values.geometry)
    table = replace(classes, names=("", ""), values=((0,), (1,)), ignore=(), mask_threshold=None)
    return io.classes_on_grid(binary, table, like) == 1
