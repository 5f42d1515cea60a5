"""Checking that the slices of a series make one volume, and stacking them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import LPS_TO_RAS, Geometry, Scan
from raunet_jax.io.checks import decoding, volume_shape
from raunet_jax.io.dicom.choice import choose, series_at
from raunet_jax.io.dicom.entries import opened
from raunet_jax.io.dicom.image_file import open_image
from raunet_jax.io.dicom.slices import Slice, slices_of, unit_normal
from raunet_jax.io.dicom.steps import even_step, on_even_planes

_DTYPES = [np.dtype(each) for each in (np.int16, np.int32, np.float32)]
"""A volume is held in the first of these that fits all its slices."""


def read_series(
    path: epath.PathLike, wanted: int | str | None = None, *, is_labels: bool = False
) -> Scan:
    """Reads a series, ordered and spaced by the positions of its slices.

    Args:
      path: a folder, a zip, a file of several slices, or a part of a folder or a zip.
      wanted: `data.series`.
      is_labels: whether it is a mask, whose values must not be interpolated.
    """
    geometry = series_geometry(path, wanted)
    slices = geometry.dicom_slices
    array = _stacked(slices, (*geometry.shape[:2], len(slices)))
    return Scan(on_even_planes(array, geometry, is_labels=is_labels), geometry)


def series_geometry(path: epath.PathLike, wanted: int | str | None = None) -> Geometry:
    """The grid of `read_series`, from the headers alone."""
    name, slices = str(path), []
    series = choose(name, series_at(path), wanted)
    for entry in series.files:
        if entry.role == "damaged":
            with decoding(entry.path):
                raise OSError("its header describes no pixels")
    # A zip's files are read into memory, so this comes first.
    volume_shape(name, (*series.first.size[:2], series.slices), 1)
    for entry, source in opened(series.files):
        with decoding(entry.path):
            if (image := open_image(source, entry.path)) is None:
                raise OSError("it has no pixels")
            slices += slices_of(image)
    _check_alike(name, slices)
    normal = unit_normal(slices[0].axes)
    slices.sort(key=lambda each: each.position @ normal)
    first, (step, planes) = slices[0], even_step(name, slices)
    shape = volume_shape(name, (*first.file.shape[:2], planes), first.file.channels)
    affine = np.eye(4)
    affine[:3] = np.column_stack([first.axes, step, first.position])
    return Geometry(shape, LPS_TO_RAS @ affine, dicom_slices=tuple(slices))


def _check_alike(name: str, slices: list[Slice]) -> None:
    def layout(each: Slice) -> tuple[int, ...]:
        return (*each.file.shape[:2], each.file.channels)

    def described(each: Slice) -> str:
        width, height = np.linalg.norm(each.axes, axis=0)
        cosines = (each.axes / (width, height)).T.round(3).tolist()
        columns, rows, _ = each.file.shape
        size = f"{columns}x{rows} pixels of {width:.4g}x{height:.4g} mm"
        return f"{each.name} has {size} along {cosines}"

    first = slices[0]
    # A difference in the axes adds up over a row, so it is judged at the far corner.
    tolerance = 0.5 * np.linalg.norm(first.axes, axis=0).min()
    for each in slices:
        drift = np.abs(each.axes - first.axes) @ first.file.shape[:2]
        if layout(each) != layout(first) or drift.max() > tolerance:
            raise InputError(
                f"{name}: mixes slices of different size or orientation: {described(each)}, and "
                f"{described(first)}. Export each stack of slices to a folder of its own."
            )


def _stacked(slices: Sequence[Slice], shape: tuple[int, ...]) -> np.ndarray:
    """Decodes one file at a time, so that memory holds little more than the volume."""
    by_file = defaultdict(list)
    for index, each in enumerate(slices):
        by_file[each.file].append((index, each))
    array = np.empty((*shape, slices[0].file.channels), _DTYPES[0], order="F")
    for file, own in by_file.items():
        with decoding(file.name):
            stored = file.stored_pixels()
            for index, each in own:
                values = each.values(stored[each.frame])
                dtype = max(array.dtype, _smallest_dtype(values), key=_DTYPES.index)
                array = array.astype(dtype, copy=False)
                array[:, :, index] = values.swapaxes(0, 1)
    return array


def _smallest_dtype(values: np.ndarray) -> np.dtype:
    if values.dtype.kind != "f":
        low, high = int(values.min()), int(values.max())
        for limits in (np.iinfo(np.int16), np.iinfo(np.int32)):
            if limits.min <= low and high <= limits.max:
                return limits.dtype
    return np.dtype(np.float32)
