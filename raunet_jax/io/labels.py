"""Label maps of any format."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from etils import epath

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Geometry
from raunet_jax.io import slicer
from raunet_jax.io.checks import decoding
from raunet_jax.io.frames import decode_mask
from raunet_jax.io.images import is_frame, read_bytes, read_volume, reorder
from raunet_jax.io.label_mapping import to_classes
from raunet_jax.io.label_values import LabelValues, array_values, pack_colours


def read_labels(
    path: epath.PathLike, classes: ClassTable, like: Geometry | None = None
) -> tuple[np.ndarray, Geometry]:
    """uint8 class numbers `[*shape]` and their grid, which is `like` if that is given."""
    values = read_values(path, classes.segment_order)
    if like is None:
        return to_classes(values, classes), values.geometry
    return classes_on_grid(values, classes, like), like


def classes_on_grid(values: LabelValues, classes: ClassTable, like: Geometry) -> np.ndarray:
    """uint8 class numbers on `like`, whose voxels `values` must hold, in any axis order.

    A Slicer segmentation may be cropped; the rest of `like` is then unlabelled.
    """
    if values.segments is not None:
        values = slicer.uncrop(values, like)
    codes = reorder(values.codes, values.geometry, like, values.name, "its image")
    return to_classes(dataclasses.replace(values, codes=codes, geometry=like), classes)


def read_values(path: epath.PathLike, segment_order: Sequence[str] = ()) -> LabelValues:
    """The label values of a frame or a volume, as stored."""
    name = str(path)
    if is_frame(path):
        return decode_values(read_bytes(path), name)
    scan, fields = read_volume(path)
    if slicer.is_segmentation(fields):
        with decoding(name):
            return slicer.segment_values(scan, fields, name, segment_order)
    return array_values(scan.array, scan.geometry, name)


def decode_values(data: bytes, name: str) -> LabelValues:
    """The label values of an encoded frame. Those of a palette picture are its indices."""
    pixels, palette = decode_mask(data, name)
    values = array_values(pixels, Geometry(pixels.shape[:2]), name)
    return dataclasses.replace(values, palette=pack_colours(np.reshape(palette, (-1, 3))).tolist())
