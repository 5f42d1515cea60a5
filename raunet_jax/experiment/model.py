"""A trained model as users hold it: from a path or an array to a mask."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from etils import epath
from numpy.typing import ArrayLike

from raunet_jax import io
from raunet_jax.classes import ClassTable
from raunet_jax.data.settings import DataSettings
from raunet_jax.data.sources import find_inputs
from raunet_jax.errors import InputError
from raunet_jax.geometry import Geometry, Scan
from raunet_jax.inference.files import checked_inputs, predict_files
from raunet_jax.inference.predictor import Predictor
from raunet_jax.io.mapping import from_classes
from raunet_jax.io.paths import resolved
from raunet_jax.io.refusals import check_affine, check_finite
from raunet_jax.parallel import gather, map_across_hosts


@dataclass(frozen=True)
class Segmentation:
    """The result for one image, on that image's grid.

    Attributes:
      labels: uint8 numbers into `classes.names`.
      probabilities: if asked for, uint8 `[*shape, classes]`, in which 255 stands for 1.
    """

    labels: np.ndarray
    probabilities: np.ndarray | None
    geometry: Geometry
    classes: ClassTable

    @property
    def mask(self) -> np.ndarray:
        """`labels` in the label values of the training data, as `predict` writes them."""
        return from_classes(self.labels, self.geometry, self.classes)


@dataclass(frozen=True)
class Model:
    """What `open_model` returns."""

    predictor: Predictor
    layout: DataSettings

    @property
    def classes(self) -> ClassTable:
        """The classes, in the order of their numbers."""
        return self.predictor.classes

    def segment(
        self,
        image: epath.PathLike | Sequence[epath.PathLike] | ArrayLike,
        *,
        affine: ArrayLike | None = None,
        probabilities: bool = False,
    ) -> Segmentation:
        """Segments one frame or volume.

        Args:
          image: a file, a DICOM folder, or one per channel. Or an array: a uint8 frame
            `[height, width, 3]` in RGB, or a volume `[i, j, k]` or `[i, j, k, channels]`.
          affine: for a volume that is an array, the 4x4 matrix from its indices to RAS millimetres.
        """
        plan = self.predictor.members[0].plan
        first = image[0] if isinstance(image, list | tuple) else image
        if not isinstance(first, str | os.PathLike):
            scan = _as_scan(np.asarray(image), affine, plan.rank, plan.channels)
        elif affine is None:
            paths: Any = image if isinstance(image, list | tuple) else [image]
            scan = io.read_image(
                [epath.Path(p).expanduser() for p in paths], channels=plan.channels
            )
        else:
            raise InputError("affine is for arrays: a file has its own.")
        try:
            made = self.predictor(scan, probabilities=probabilities)
        except InputError as error:
            raise InputError(f"The image {error}") from error
        return Segmentation(made.labels, made.probabilities, scan.geometry, self.classes)

    def segment_files(
        self,
        source: epath.PathLike,
        output: epath.PathLike,
        *,
        probabilities: bool = False,
        planning: bool = False,
        overwrite: bool = False,
    ) -> int:
        """Does what `predict` does, shared among the hosts, and returns the number of inputs.

        Raises:
          InputError: listing the inputs that failed, after all others are written.
        """
        plan, target = self.predictor.members[0].plan, resolved(output)
        if planning and plan.rank == 2:
            raise InputError("--planning is for volumes, and this model segments frames.")
        found = find_inputs(source, self.layout, plan.channels)
        inputs = checked_inputs(found, target, overwrite=overwrite)
        gather(None)  # No host writes until all have listed the inputs.
        options: dict = {
            "probabilities": probabilities,
            "planning": planning,
            "overwrite": overwrite,
        }
        write = functools.partial(predict_files, self.predictor, output=target, **options)
        if problems := [problem for problem in map_across_hosts(write, inputs) if problem]:
            done = f"Segmented {len(inputs) - len(problems)} of {len(inputs)} inputs into {output}"
            raise InputError("\n- ".join([f"{done}. These failed:", *problems]))
        return len(inputs)


def _as_scan(array: np.ndarray, affine: ArrayLike | None, rank: int, channels: int) -> Scan:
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
