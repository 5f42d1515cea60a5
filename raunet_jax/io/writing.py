"""Masks and images. A file appears whole or not at all, and folders are made."""

import numpy as np
from etils import epath
from PIL import Image

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.core.shear import straightening
from raunet_jax.io.frames import write_mask_picture
from raunet_jax.io.label_mapping import from_classes
from raunet_jax.io.nifti import write_nifti
from raunet_jax.io.paths import NIFTI
from raunet_jax.io.staging import local_output


def write_mask(
    path: epath.PathLike, labels: np.ndarray, geometry: Geometry, classes: ClassTable
) -> None:
    """Writes class numbers `[*shape]` as label values, which `read_labels` reads back."""
    check_target(path, labels.shape, geometry, ".png")
    labels, geometry = fit_for_nifti(labels, geometry, fill=0)
    values = from_classes(labels, geometry, classes)
    with local_output(path) as file:
        if geometry.is_frame:
            write_mask_picture(file, values, geometry.exif_turn)
        else:
            write_nifti(file, values, geometry)


def write_image(path: epath.PathLike, scan: Scan) -> None:
    """Writes a uint8 frame as PNG, or a volume as NIfTI, vector-valued if it has channels."""
    check_target(path, scan.array.shape[:-1], scan.geometry, ".png")
    single = scan.array.shape[-1] == 1
    with local_output(path) as file:
        if scan.geometry.is_frame:
            Image.fromarray(scan.array[..., 0] if single else scan.array).save(file)
        elif single:
            write_nifti(file, scan.array[..., 0], scan.geometry)
        else:
            write_nifti(file, scan.array[..., None, :], scan.geometry, intent="vector")


def fit_for_nifti(
    array: np.ndarray, geometry: Geometry, fill: int | np.ndarray
) -> tuple[np.ndarray, Geometry]:
    """Straightens a sheared grid, unless it is a NIfTI file's, which viewers show alike."""
    if geometry.nifti_header is None and (way := straightening(geometry)):
        return way.apply(array, fill), way.straight
    return array, geometry


def check_target(
    path: epath.PathLike, shape: tuple[int, ...], geometry: Geometry, frame_suffix: str
) -> None:
    if shape != geometry.shape:
        raise ValueError(f"An array of shape {shape} does not lie on {geometry}.")
    allowed = (frame_suffix,) if geometry.is_frame else NIFTI
    if not str(path).lower().endswith(allowed):
        raise InputError(f"{path}: must end in {' or '.join(allowed)}.")
