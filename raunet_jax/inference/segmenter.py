"""What validation, `predict` and the outputs may know of whatever segments a scan."""

import functools
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.io.label_mapping import from_classes
from raunet_jax.io.mesh_files import Mesh


@dataclass(frozen=True)
class Segmentation:
    """The result for one image, on that image's grid.

    Attributes:
      labels: uint8 numbers into `classes.names`.
      probabilities: if asked for, uint8 `[*shape, classes]`, in which 255 stands for 1.
      image: the scan's own `[*shape, channels]`, which is kept only for an output that shows it.
    """

    labels: np.ndarray
    probabilities: np.ndarray | None
    geometry: Geometry
    classes: ClassTable
    image: np.ndarray | None = None

    @property
    def mask(self) -> np.ndarray:
        """`labels` in the label values of the training data, as `predict` writes them."""
        return from_classes(self.labels, self.geometry, self.classes)

    @functools.cached_property
    def meshes(self) -> dict[int, Mesh]:
        """Of a volume: the surface of each class that has voxels, by the class's number.

        They are in RAS millimetres, and lie where 3D Slicer puts the scan.
        """
        from raunet_jax.inference.meshing import class_meshes  # It is slow to load.

        return class_meshes(self.labels, self.geometry, self.classes)


class Segmenter(Protocol):
    """Anything that segments scans of one kind. `predictor.Predictor` is one."""

    @property
    def classes(self) -> ClassTable:
        """The classes, in the order of their numbers."""

    @property
    def rank(self) -> int:
        """2 if it takes frames, and 3 if it takes volumes."""

    @property
    def channels(self) -> int:
        """The channels that it takes. A frame has three."""

    def __call__(self, scan: Scan, *, probabilities: bool = False) -> Segmentation:
        """Segments `scan`. Several threads may call this at once."""
