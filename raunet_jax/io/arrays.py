"""Arrays that users hand over in place of a file."""

import numpy as np
from numpy.typing import ArrayLike

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.io.checks import check_affine, check_finite


def array_as_scan(array: np.ndarray, affine: ArrayLike | None, rank: int, channels: int) -> Scan:
    """`array` as a frame or a volume of `channels`, or an error that says how it differs."""
    if array.dtype.kind not in "iuf":
        raise InputError("Give a path or an array of numbers, such as nibabel's get_fdata().")
    if array.ndim < rank or array.shape[rank:] not in [(), (channels,)] or not array.size:
        raise InputError(
            f"The array is {array.shape}, but the model takes {rank} axes, and then "
            f"{channels} channel(s). Leave out any batch axis."
        )
    if rank == 2:
        if array.dtype != np.uint8:
            raise InputError(f"A frame must be uint8, from 0 to 255, and not {array.dtype}.")
        return Scan(array if array.ndim == 3 else np.dstack([array] * 3), Geometry(array.shape[:2]))
    matrix = np.array(affine, float)
    if matrix.shape != (4, 4):
        raise InputError(
            "A volume needs its spacing and orientation: give affine=, the 4x4 matrix from its "
            "indices to RAS millimetres, as nibabel has it."
        )
    check_affine("The array", matrix)
    check_finite("The array", array)
    return Scan(array if array.ndim == 4 else array[..., None], Geometry(array.shape[:3], matrix))
