"""NIfTI-1 and NIfTI-2, through nibabel."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, cast

import nibabel
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy
from numpy.lib.recfunctions import structured_to_unstructured

from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.io.checks import compact_dtype, volume_shape
from raunet_jax.io.nifti_forms import copy_forms, true_affine

_SLAB_VOXELS = 2**21


def read_nifti(file: Path, name: str, channels: int | None = None) -> Scan:
    """Reads in slabs, so that scaling and decompression never hold a second copy.

    Channels lie on the fifth axis, as the standard has it, or on a fourth of length `channels`.
    """
    with open_nifti(file) as image:
        array = _voxels(cast(ArrayProxy, image.dataobj), name, channels)
    return Scan(array, Geometry(array.shape[:3], true_affine(image.header, name), image.header))


def write_nifti(
    file: Path, array: np.ndarray, geometry: Geometry, *, slope: float = 1.0, intent: str = "none"
) -> None:
    """Writes `array` as it is, with the forms of the NIfTI file that `geometry` came from.

    If it came from none, the sform holds the exact affine, and the qform the nearest it can.
    """
    image = nibabel.Nifti1Image(array, None, dtype=array.dtype)
    if geometry.nifti_header is not None:
        copy_forms(geometry.nifti_header, image.header)
    else:
        image.set_qform(geometry.affine, code="scanner")
        image.set_sform(geometry.affine, code="scanner")
        image.header.set_xyzt_units("mm")
    image.header.set_intent(intent)
    image.header.set_slope_inter(slope, 0.0)
    with _open(file, "wb") as stream:
        image.to_stream(stream)


@contextlib.contextmanager
def open_nifti(file: Path) -> Iterator[nibabel.Nifti1Image]:
    """An image whose voxels are read on demand, which is quick only in the order of the file."""
    with _open(file, "rb") as stream:
        second = nibabel.Nifti2Header.may_contain_header(stream.read(540))
        stream.seek(0)
        yield (nibabel.Nifti2Image if second else nibabel.Nifti1Image).from_stream(stream)
        # gzip verifies its checksum only on reaching the end.
        while stream.read(2**20):
            pass


def unscaled_voxels(image: nibabel.Nifti1Image) -> ArrayProxy:
    """The voxels of `open_nifti`'s image as they are stored, to be read by slicing."""
    scaled = cast(ArrayProxy, image.dataobj)
    return ArrayProxy(scaled.file_like, (scaled.shape, scaled.dtype, scaled.offset))


@contextlib.contextmanager
def _open(file: Path, mode: Literal["rb", "wb"]) -> Iterator[Any]:
    """ISA-L's gzip is several times faster than zlib's. It gets no name or time to store."""
    with file.open(mode) as raw:
        if file.name.lower().endswith(".gz"):
            with igzip.IGzipFile("", mode, compresslevel=1, fileobj=raw, mtime=0) as stream:
                yield stream
        else:
            yield raw


def _voxels(proxy: ArrayProxy, name: str, channels: int | None) -> np.ndarray:
    sizes = tuple(int(size) for size in proxy.shape)
    first_channel_axis = 3 if sizes[3:] == (channels,) else 4
    count = math.prod(sizes[first_channel_axis:])
    colours = len(proxy.dtype.names or ())
    shape = volume_shape(name, sizes[:first_channel_axis], count * max(colours, 1))
    if colours:
        return structured_to_unstructured(proxy.get_unscaled()).reshape(*shape, -1)

    dtype = compact_dtype(name, proxy.dtype)
    scaled = (proxy.slope, proxy.inter) != (1, 0)
    array = np.empty((*shape, count), np.float32 if scaled else dtype, order="F")
    proxy = proxy.reshape(array.shape)
    step = max(1, _SLAB_VOXELS // (shape[0] * shape[1]))
    for channel in range(count):
        for start in range(0, shape[2], step):
            slab = np.s_[:, :, start : start + step, channel]
            array[slab] = proxy[slab]
    return array
