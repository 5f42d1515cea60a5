"""Probability maps, which lie beside their masks. In memory they are uint8: 255 stands for 1."""

import nibabel
import numpy as np
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.io.checks import decoding
from raunet_jax.io.nifti import write_nifti
from raunet_jax.io.paths import stem
from raunet_jax.io.staging import local_input, local_output
from raunet_jax.io.writing import check_target


def probabilities_ending(geometry: Geometry) -> str:
    """What the name of the probabilities has in place of their mask's suffix."""
    return ".probabilities.npz" if geometry.is_frame else ".probabilities.nii.gz"


def write_probabilities(
    path: epath.PathLike, probabilities: np.ndarray, geometry: Geometry
) -> None:
    """Writes uint8 `[*shape, classes]` so that readers get 0 to 1.

    A volume becomes a 4D NIfTI file with a slope; a frame, float16 `probabilities` in an `.npz`.
    """
    check_target(path, probabilities.shape[:-1], geometry, ".npz")
    with local_output(path) as file:
        if geometry.is_frame:
            levels = (np.arange(256) / 255).astype(np.float16)
            np.savez_compressed(file, probabilities=levels[probabilities])
        else:
            write_nifti(file, probabilities, geometry, slope=1 / 255)


def read_probabilities(mask: epath.Path, geometry: Geometry, classes: int) -> np.ndarray | None:
    """What `write_probabilities` left beside `mask`, if anything."""
    path = mask.parent / (stem(mask) + probabilities_ending(geometry))
    if not path.exists():
        return None
    with decoding(str(path)), local_input(path) as file:
        if geometry.is_frame:
            stored = np.rint(np.load(file)["probabilities"] * np.float32(255)).astype(np.uint8)
        else:
            stored = nibabel.Nifti1Image.from_filename(file).dataobj.get_unscaled()  # type: ignore[attr-defined]
    if stored.shape != (*geometry.shape, classes) or stored.dtype != np.uint8:
        raise InputError(
            f"{path}: is not what predict writes for this mask and {classes} classes. Give the "
            "--model that made it, or move it away."
        )
    return stored
