"""Label maps of any format."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from etils import epath

from raunet_jax.core.classes import IGNORE, ClassTable, DrawnOn
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.core.shear import straightening
from raunet_jax.io import slicer
from raunet_jax.io.checks import decoding
from raunet_jax.io.frames import as_stored, decode_mask, turned_upright
from raunet_jax.io.images import different_grids, is_frame, read_bytes
from raunet_jax.io.label_mapping import to_classes
from raunet_jax.io.label_values import LabelValues, array_values, pack_colours
from raunet_jax.io.name_lists import names_beside
from raunet_jax.io.nifti_forms import as_itk_places, other_placements
from raunet_jax.io.paths import is_still
from raunet_jax.io.video_stills import read_still
from raunet_jax.io.volumes import read_volume

_BY_SHAPE = (
    "If the label was saved from an array without its image's header, set "
    "data.labels_on_image_grid to true, and see in the sheet of `check` that the two line up."
)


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

    A Slicer segmentation may be cropped; the rest of `like` is then unlabelled. One of the two
    grids may be the straightened twin of the other, as the mask of a tilted series is.
    """
    if values.geometry.is_frame and like.is_frame:
        values = _turned_like(values, like, classes.masks_drawn_on)
    fits_by_shape = not like.is_frame and values.geometry.shape == like.shape
    for grid in (like, *other_placements(like)):
        if grid.same_grid(values.geometry):
            return _classes_in_order(values, classes, grid)
    if values.segments is not None:
        for grid in (as_itk_places(like), like):
            if grid.same_grid((whole := slicer.uncrop(values, grid)).geometry):
                return _classes_in_order(whole, classes, grid)
    if (way := straightening(like)) and way.straight.same_grid(values.geometry):
        return way.undo(_classes_in_order(values, classes, way.straight))
    if (way := straightening(values.geometry)) and like.same_grid(way.straight):
        labels = way.apply(to_classes(values, classes), IGNORE)
        return like.from_canonical(way.straight.to_canonical(labels))
    if like.dicom_slices:  # A label on a series of uneven steps may have a plane for each slice.
        from raunet_jax.io.dicom.steps import from_own_slices

        if (codes := from_own_slices(values.codes, values.geometry, like)) is not None:
            return to_classes(dataclasses.replace(values, codes=codes, geometry=like), classes)
    if fits_by_shape and classes.labels_on_image_grid:
        return to_classes(dataclasses.replace(values, geometry=like), classes)
    remedy = _BY_SHAPE if fits_by_shape else ""
    raise different_grids(values.geometry, like, values.name, "its image", remedy)


def read_values(path: epath.PathLike, segment_order: Sequence[str] = ()) -> LabelValues:
    """The label values of a frame or a volume, as stored, with any list of names beside it."""
    values = _stored_values(path, segment_order)
    if values.rgb or values.segments is not None:
        return values
    return dataclasses.replace(values, name_list=names_beside(path))


def _stored_values(path: epath.PathLike, segment_order: Sequence[str]) -> LabelValues:
    name = str(path)
    if is_still(path):
        pixels = read_still(epath.Path(path))
        return array_values(pixels, Geometry(pixels.shape[:2]), name)
    if is_frame(path):
        return decode_values(read_bytes(path), name)
    scan, fields = read_volume(path, is_labels=True)
    if slicer.is_segmentation(fields):
        with decoding(name):
            return slicer.segment_values(scan, fields, name, segment_order)
    return array_values(scan.array, scan.geometry, name)


def decode_values(data: bytes, name: str) -> LabelValues:
    """The label values of an encoded frame. Those of a palette picture are its indices."""
    pixels, geometry, palette = decode_mask(data, name)
    values = array_values(pixels, geometry, name)
    return dataclasses.replace(values, palette=pack_colours(np.reshape(palette, (-1, 3))).tolist())


def _classes_in_order(values: LabelValues, classes: ClassTable, like: Geometry) -> np.ndarray:
    codes = like.from_canonical(values.geometry.to_canonical(values.codes))
    return to_classes(dataclasses.replace(values, codes=codes, geometry=like), classes)


def _turned_like(values: LabelValues, like: Geometry, drawn_on: DrawnOn | None) -> LabelValues:
    """A mask whose EXIF turn is not its picture's, as it was drawn. Its shape may tell how."""
    own, wanted = values.geometry.exif_turn, like.exif_turn
    if own == wanted:
        return values
    turned = turned_upright(as_stored(values.codes, own), wanted)
    if turned.shape != like.shape:
        return values
    fits_both_ways = values.codes.shape == like.shape
    if fits_both_ways and drawn_on == "upright":
        return values
    if fits_both_ways and drawn_on is None:
        raise InputError(
            f"{values.name}: its picture has the EXIF orientation {wanted}, and it has "
            f"{'none' if own == 1 else own}, so it fits in two ways. Set data.masks_drawn_on "
            "in the config: to `upright` if masks were drawn on the pictures as a photo viewer "
            "turns them, or to `stored` if the annotation tool ignored that tag."
        )
    return dataclasses.replace(values, codes=turned, geometry=like)
