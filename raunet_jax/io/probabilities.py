"""Probability maps, which lie beside their masks. In memory they are uint8: 255 stands for 1."""

import nibabel
import numpy as np
from etils import epath

from raunet_jax.errors import InputError
from raunet_jax.geometry import Geometry
from raunet_jax.io.nifti import write_nifti
from raunet_jax.io.paths import stem
from raunet_jax.io.refusals import decoding
from raunet_jax.io.staging import local_input, local_output
from raunet_jax.io.write import check_target


def probabilities_path(mask: epath.Path, geometry: Geometry) -> epath.Path:
    """Where the probabilities of `mask` lie."""
    ending = "npz" if geometry.affine is None else "nii.gz"
    return mask.parent / f"{stem(mask)}.probabilities.{ending}"


def write_probabilities(
    path: epath.PathLike, probabilities: np.ndarray, geometry: Geometry
) -> None:
    """Writes uint8 `[*shape, classes]` so that readers get 0 to 1.

    A volume becomes a 4D NIfTI file with a slope; a frame, float16 `probabilities` in an `.npz`.
    """
    check_target(path, probabilities.shape[:-1], geometry, ".npz")
    with local_output(path) as file:
        if geometry.affine is None:
            levels = (np.arange(256) / 255).astype(np.float16)
            np.savez_compressed(file, probabilities=levels[probabilities])
        else:
            write_nifti(file, probabilities, geometry, slope=1 / 255)


def read_probabilities(mask: epath.Path, geometry: Geometry, classes: int) -> np.ndarray | None:
    """What `write_probabilities` left beside `mask`, if anything."""
    path = probabilities_path(mask, geometry)
    if not path.exists():
        return None
    with decoding(str(path)), local_input(path) as file:
        if geometry.affine is None:
            shares = np.rint(np.load(file)["probabilities"] * np.float32(255)).astype(np.uint8)
        else:
            shares = nibabel.Nifti1Image.from_filename(file).dataobj.get_unscaled()  # type: ignore[attr-defined]
    if shares.shape != (*geometry.shape, classes) or shares.dtype != np.uint8:
        raise InputError(
            f"{path}: is not what predict writes for this mask and {classes} classes. Give the "
            "--model that made it, or move it away."
        )
    return shares
