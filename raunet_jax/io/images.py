"""Frames and volumes of any format, from one file or one file per channel."""

import math
import os
from collections.abc import Sequence

import numpy as np
from etils import epath

from raunet_jax.core.classes import ClassTable, FrameBits
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.io.annotations.files import embedded_picture
from raunet_jax.io.checks import compact_dtype, decoding
from raunet_jax.io.frames import decode_frame
from raunet_jax.io.paths import FRAMES, is_still, suffix
from raunet_jax.io.video_stills import read_still
from raunet_jax.io.volumes import read_volume

_RESAMPLE = (
    "If they lie on each other in the patient, as the PET and CT of one visit do, set "
    "data.resample_channels to true."
)
_LEAST_OVERLAP = 0.25
"""The share of the smaller of two channels that must lie within the other."""


def read_image(
    paths: epath.PathLike | Sequence[epath.PathLike],
    *,
    channels: int | None = None,
    bits: FrameBits = None,
    series: int | str | None = None,
    resample: bool = False,
) -> Scan:
    """Reads a frame as uint8 RGB, or a volume in its (first) file's own axis order.

    Args:
      paths: a file or a DICOM folder, or one per channel. Each frame gives three channels.
      channels: how many channels the data set declares. A NIfTI file's fourth axis of just this
        length holds channels, as in the Decathlon; any other is refused as a 4D series.
      bits: how many bits of a 16-bit frame are in use. Unset: judged from its values.
      series: the number or description of the DICOM series to read, where there are several.
      resample: whether volumes on other grids than the first are resampled, and not refused.
    """
    first, *others = [paths] if isinstance(paths, str | os.PathLike) else paths
    scan = _read_one(first, channels, bits, series)
    if not others:
        return scan
    arrays, depths = [scan.array], scan.depths
    for path in others:
        other = _read_one(path, channels, bits, series)
        own, like = other.geometry, scan.geometry
        if like.same_grid(own):
            arrays.append(like.from_canonical(own.to_canonical(other.array)))
        elif like.is_frame or own.is_frame:
            raise different_grids(own, like, str(path), str(first))
        elif resample:
            arrays.append(_resampled(other, like, str(path), str(first)))
        else:
            raise different_grids(own, like, str(path), str(first), _RESAMPLE)
        depths += other.depths
    dtype = compact_dtype(str(first), np.result_type(*arrays))
    return Scan(np.concatenate(arrays, axis=-1, dtype=dtype), scan.geometry, depths)


def read_for(classes: ClassTable, paths: Sequence[epath.PathLike], channels: int | None) -> Scan:
    """`read_image`, with the settings for reading that a task's `classes` carry."""
    return read_image(
        paths,
        channels=channels,
        bits=classes.frame_bits,
        series=classes.series,
        resample=classes.resample_channels,
    )


def different_grids(
    own: Geometry, like: Geometry, name: str, other: str, remedy: str = ""
) -> InputError:
    """The refusal of the file `name`, which should hold the voxels of `other`."""
    return InputError(
        f"{name}: is on a different grid from {other}: {own}, against {like}. "
        "Check that the two belong together"
        + (f". {remedy}" if remedy else ", and resample one onto the other.")
    )


def is_frame(path: epath.PathLike) -> bool:
    """Whether `path` is named like a picture."""
    return suffix(path) in FRAMES


def read_bytes(path: epath.PathLike) -> bytes:
    """The content of an encoded frame."""
    with decoding(str(path)):
        return epath.Path(path).read_bytes()


def _resampled(scan: Scan, like: Geometry, name: str, other: str) -> np.ndarray:
    """`scan`, interpolated at the voxels of `like`. Beyond its edges it has its lowest value."""
    from scipy import ndimage

    assert scan.geometry.affine is not None
    assert like.affine is not None
    to_own, shape = np.linalg.solve(scan.geometry.affine, like.affine), scan.geometry.shape
    covered = ndimage.affine_transform(
        np.ones(shape, np.uint8), to_own, output_shape=like.shape, order=0, mode="grid-constant"
    )
    shared = covered.sum() * abs(np.linalg.det(to_own)) / math.prod(shape)
    if max(shared, covered.mean()) < _LEAST_OVERLAP:
        remedy = "They hardly overlap in the patient, so register them first."
        raise different_grids(scan.geometry, like, name, other, remedy)
    result = np.empty((*like.shape, scan.array.shape[-1]), np.float32)
    for c, channel in enumerate(np.moveaxis(scan.array, -1, 0)):
        ndimage.affine_transform(channel, to_own, output=result[..., c], order=1, mode="nearest")
        result[covered == 0, c] = channel.min()
    return result


def _read_one(
    path: epath.PathLike, channels: int | None, bits: FrameBits, series: int | str | None
) -> Scan:
    if is_still(path):
        pixels = read_still(epath.Path(path))
        return Scan(pixels, Geometry(pixels.shape[:2]))
    if os.fspath(path).lower().endswith(".json"):  # LabelMe's may hold its own picture.
        return decode_frame(embedded_picture(path), str(path), bits)
    if is_frame(path):
        return decode_frame(read_bytes(path), str(path), bits)
    return read_volume(path, channels, series)[0]
