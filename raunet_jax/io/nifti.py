"""NIfTI-1 and NIfTI-2, through nibabel."""

import math
from pathlib import Path
from typing import cast

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener
from numpy.lib.recfunctions import structured_to_unstructured

from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.io.checks import compact_dtype, volume_shape

_SLAB_VOXELS = 2**21
_MILLIMETRES_BY_UNIT_CODE = {1: 1e3, 3: 1e-3}


def read_nifti(file: Path, name: str, channels: int | None = None) -> Scan:
    """Reads in slabs, so that scaling and decompression never hold a second copy.

    Channels lie on the fifth axis, as the standard has it, or on a fourth of length `channels`.
    """
    with ImageOpener(str(file)) as stream:
        second = nibabel.Nifti2Header.may_contain_header(stream.read(540))
        stream.seek(0)
        image = (nibabel.Nifti2Image if second else nibabel.Nifti1Image).from_stream(stream.fobj)
        array = _voxels(cast(ArrayProxy, image.dataobj), name, channels)
        # gzip verifies its checksum only on reaching the end.
        while stream.read(2**20):
            pass
    affine = image.affine.copy()
    affine[:3] *= _MILLIMETRES_BY_UNIT_CODE.get(int(image.header["xyzt_units"]) & 7, 1.0)
    return Scan(array, Geometry(array.shape[:3], affine))


def write_nifti(
    file: Path, array: np.ndarray, geometry: Geometry, *, slope: float = 1.0, intent: str = "none"
) -> None:
    """Writes `array` as it is. The sform holds the exact affine, the qform the nearest it can."""
    image = nibabel.Nifti1Image(array, geometry.affine, dtype=array.dtype)
    image.set_qform(geometry.affine, code="scanner")
    image.set_sform(geometry.affine, code="scanner")
    image.header.set_xyzt_units("mm")
    image.header.set_intent(intent)
    image.header.set_slope_inter(slope, 0.0)
    image.to_filename(file)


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
