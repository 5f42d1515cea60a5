"""A mask for each structure, as TotalSegmentator, 3D-IRCADb and EndoVis 2017 have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.io.label_mapping import class_of_segment
from raunet_jax.io.label_values import SMEARED
from raunet_jax.io.slicer import Overlaps, check_ordered, paint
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
        grid = self.masks[0][1].values().geometry
        return self._merged(self.masks, ClassTable((), (), segment_order=(*segment_order,)), grid)

    def read(self, classes: ClassTable, like: Geometry) -> np.ndarray:
        # A structure that counts as background is not read, so it cuts no hole in another.
        masks = [
            (name, mask)
            for name, mask in self.masks
            if not classes.background or class_of_segment(name, classes) != 0
        ]
        return io.to_classes(self._merged(masks, classes, like), classes)

    def stamp(self) -> str:
        return "\n".join(f"{name} {mask.stamp()}" for name, mask in self.masks)

    def _merged(
        self, masks: Sequence[tuple[str, LabelSource]], classes: ClassTable, like: Geometry
    ) -> io.LabelValues:
        order, where = classes.segment_order, f"{self.path} and the masks beside it"
        names = dict(enumerate(dict.fromkeys([*order, *(name for name, _ in masks)]), 1))
        code_of, overlaps = {name: code for code, name in names.items()}, Overlaps()
        codes = np.zeros(like.shape, np.min_scalar_type(len(names)), "C" if like.is_frame else "F")
        for name, mask in masks:
            covered = _covered(mask, classes, like)
            box = bounding_box(covered.view(np.uint8))
            paint(codes[box], covered[box] * codes.dtype.type(code_of[name]), names, overlaps)
        check_ordered(where, overlaps, order)
        return io.LabelValues(where, codes, like, segments=names)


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
