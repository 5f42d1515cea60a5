"""Frames and volumes of any format, from one file or one file per channel."""

import os
from collections.abc import Sequence

import numpy as np
from etils import epath

from raunet_jax.core.classes import ClassTable, FrameBits
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.io.checks import compact_dtype, decoding
from raunet_jax.io.frames import decode_frame
from raunet_jax.io.paths import FRAMES, suffix
from raunet_jax.io.volumes import read_volume


def read_image(
    paths: epath.PathLike | Sequence[epath.PathLike],
    *,
    channels: int | None = None,
    bits: FrameBits = None,
    series: int | str | None = None,
) -> Scan:
    """Reads a frame as uint8 RGB, or a volume in its (first) file's own axis order.

    Args:
      paths: a file or a DICOM folder, or one per channel. Each frame gives three channels.
      channels: how many channels the data set declares. A NIfTI file's fourth axis of just this
        length holds channels, as in the Decathlon; any other is refused as a 4D series.
      bits: how many bits of a 16-bit frame are in use. Unset: judged from its values.
      series: the number or description of the DICOM series to read, where there are several.
    """
    first, *others = [paths] if isinstance(paths, str | os.PathLike) else paths
    scan = _read_one(first, channels, bits, series)
    if not others:
        return scan
    arrays, depths = [scan.array], scan.depths
    for path in others:
        other = _read_one(path, channels, bits, series)
        arrays.append(reorder(other.array, other.geometry, scan.geometry, str(path), str(first)))
        depths += other.depths
    dtype = compact_dtype(str(first), np.result_type(*arrays))
    return Scan(np.concatenate(arrays, axis=-1, dtype=dtype), scan.geometry, depths)


def read_for(classes: ClassTable, paths: Sequence[epath.PathLike], channels: int | None) -> Scan:
    """`read_image`, with the settings for reading that a task's `classes` carry."""
    return read_image(paths, channels=channels, bits=classes.frame_bits, series=classes.series)


def reorder(array: np.ndarray, own: Geometry, like: Geometry, name: str, other: str) -> np.ndarray:
    """A view of `array`, from the file `name`, in the axis order of `like`, the grid of `other`."""
    if not like.same_grid(own):
        raise different_grids(own, like, name, other)
    return like.from_canonical(own.to_canonical(array))


def different_grids(own: Geometry, like: Geometry, name: str, other: str) -> InputError:
    """The refusal of the file `name`, which should hold the voxels of `other`."""
    return InputError(
        f"{name}: is on a different grid from {other}: {own}, against {like}. "
        "Check that the two belong together, and resample one onto the other."
    )


def is_frame(path: epath.PathLike) -> bool:
    """Whether `path` is named like a picture."""
    return suffix(path) in FRAMES


def read_bytes(path: epath.PathLike) -> bytes:
    """The content of an encoded frame."""
    with decoding(str(path)):
        return epath.Path(path).read_bytes()


def _read_one(
    path: epath.PathLike, channels: int | None, bits: FrameBits, series: int | str | None
) -> Scan:
    if is_frame(path):
        return decode_frame(read_bytes(path), str(path), bits)
    return read_volume(path, channels, series)[0]
