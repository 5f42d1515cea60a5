"""Frames and volumes of any format, from one file or one file per channel."""

import os
from collections.abc import Sequence

import numpy as np
from etils import epath

from raunet_jax.core.classes import FrameBits
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.io.checks import check_affine, check_finite, compact_dtype, decoding
from raunet_jax.io.frames import decode_frame
from raunet_jax.io.nifti import read_nifti
from raunet_jax.io.paths import FRAMES, METAIMAGE, NIFTI, NRRD, suffix
from raunet_jax.io.staging import local_input


def read_image(
    paths: epath.PathLike | Sequence[epath.PathLike],
    *,
    channels: int | None = None,
    bits: FrameBits = None,
) -> Scan:
    """Reads a frame as uint8 RGB, or a volume in its (first) file's own axis order.

    Args:
      paths: a file or a DICOM folder, or one per channel. Each frame gives three channels.
      channels: how many channels the data set declares. A NIfTI file's fourth axis of just this
        length holds channels, as in the Decathlon; any other is refused as a 4D series.
      bits: how many bits of a 16-bit frame are in use. Unset: judged from its values.
    """
    first, *others = [paths] if isinstance(paths, str | os.PathLike) else paths
    scan = _read_one(first, channels, bits)
    if not others:
        return scan
    arrays, depths = [scan.array], scan.depths
    for path in others:
        other = _read_one(path, channels, bits)
        arrays.append(reorder(other.array, other.geometry, scan.geometry, str(path), str(first)))
        depths += other.depths
    dtype = compact_dtype(str(first), np.result_type(*arrays))
    return Scan(np.concatenate(arrays, axis=-1, dtype=dtype), scan.geometry, depths)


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


def read_volume(path: epath.PathLike, channels: int | None = None) -> tuple[Scan, dict[str, str]]:
    """A volume, and the header fields of a NRRD or MetaImage file."""
    name, ending = str(path), suffix(path)
    fields: dict[str, str] = {}
    with decoding(name), local_input(path) as local:
        if local.is_dir():
            from raunet_jax.io.dicom import read_series

            scan = read_series(local, name)
        elif ending in NIFTI:
            scan = read_nifti(local, name, channels)
        elif ending in NRRD + METAIMAGE:
            from raunet_jax.io.itk import ItkFile

            file = ItkFile(local, name, "NrrdImageIO" if ending in NRRD else "MetaImageIO")
            scan, fields = file.read(), file.fields
        else:
            raise InputError(
                f"{name}: is not a frame or a volume. Give a folder of DICOM slices, or a file "
                f"that ends in one of {', '.join(NIFTI + NRRD + METAIMAGE + FRAMES)}."
            )
    assert scan.geometry.affine is not None
    check_affine(name, scan.geometry.affine)
    check_finite(name, scan.array)
    return scan, fields


def _read_one(path: epath.PathLike, channels: int | None, bits: FrameBits) -> Scan:
    if is_frame(path):
        return decode_frame(read_bytes(path), str(path), bits)
    return read_volume(path, channels)[0]
