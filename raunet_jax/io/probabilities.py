"""Probability maps, which lie beside their masks. In memory they are uint8: 255 stands for 1."""

from collections.abc import Iterator

import numpy as np
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.io.checks import decoding
from raunet_jax.io.nifti import open_nifti, unscaled_voxels, write_nifti
from raunet_jax.io.paths import stem
from raunet_jax.io.staging import local_input, local_output
from raunet_jax.io.writing import check_target, fit_for_nifti


def probabilities_ending(geometry: Geometry) -> str:
    """What the name of the probabilities has in place of their mask's suffix."""
    return ".probabilities.npz" if geometry.is_frame else ".probabilities.nii.gz"


def write_probabilities(
    path: epath.PathLike, probabilities: np.ndarray, geometry: Geometry, *, regions: bool = False
) -> None:
    """Writes uint8 `[*shape, classes]` so that readers get 0 to 1.

    A volume becomes a 4D NIfTI file with a slope; a frame, float16 `probabilities` in an `.npz`.

    Args:
      regions: whether the maps are those of regions, so that none is the background's.
    """
    check_target(path, probabilities.shape[:-1], geometry, ".npz")
    with local_output(path) as file:
        if geometry.is_frame:
            levels = (np.arange(256) / 255).astype(np.float16)
            np.savez_compressed(file, probabilities=levels[probabilities])
        else:
            outside = (0 if regions else 255) * np.eye(probabilities.shape[-1])[0]
            write_nifti(file, *fit_for_nifti(probabilities, geometry, outside), slope=1 / 255)


def read_class_probabilities(
    mask: epath.Path, geometry: Geometry, classes: int
) -> Iterator[np.ndarray] | None:
    """Each class's map `[*shape]`, from what `write_probabilities` left beside `mask`, if anything.

    Memory holds one map of a volume at a time.
    """
    path = mask.parent / (stem(mask) + probabilities_ending(geometry))
    return _maps(path, geometry, classes) if path.exists() else None


def _maps(path: epath.Path, geometry: Geometry, classes: int) -> Iterator[np.ndarray]:
    def check(shape: tuple[int, ...], dtype: np.dtype) -> None:
        if shape != (*geometry.shape, classes) or dtype != np.uint8:
            raise InputError(
                f"{path}: is not what predict writes for this mask and {classes} classes or "
                "regions. Give the --model that made it, or move it away."
            )

    with decoding(str(path)), local_input(path) as file:
        if geometry.is_frame:
            stored = np.rint(np.load(file)["probabilities"] * np.float32(255)).astype(np.uint8)
            check(stored.shape, stored.dtype)
            yield from np.moveaxis(stored, -1, 0)
            return
        with open_nifti(file) as image:
            check(image.shape, image.get_data_dtype())
            unscaled = unscaled_voxels(image)
            for number in range(classes - 1):
                yield unscaled[..., number]
            last = unscaled[..., classes - 1]
        # The checksum has been verified by now, even for a caller that asks for no more.
        yield last
