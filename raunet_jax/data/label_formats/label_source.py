"""What the rest of the package may know of a case's stored labels."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Geometry


@dataclass(frozen=True)
class LabelSource(abc.ABC):
    """The labels of one case, in a file or a folder. A format needs `suffixes` and `values`.

    Attributes:
      suffixes: in lower case. They are left out of a name when it is paired with an image's.
    """

    suffixes: ClassVar[tuple[str, ...]] = ()

    path: epath.Path

    @classmethod
    def accepts(cls, path: epath.Path) -> bool:
        """Whether `path` is of this format. It is asked of every file, so it must be quick."""
        return path.name.lower().endswith(cls.suffixes)

    @abc.abstractmethod
    def values(self, segment_order: Sequence[str] = ()) -> io.LabelValues:
        """The labels as they are stored, before classes give them a meaning."""

    def read(self, classes: ClassTable, like: Geometry) -> np.ndarray:
        """uint8 class numbers on `like`, the grid of the image."""
        return io.classes_on_grid(self.values(classes.segment_order), classes, like)

    def legend(self) -> str:
        """Text for what the file says its numbers stand for, found without decoding pixels."""
        return ""

    def stamp(self) -> str:
        """Text that changes whenever the labels do, found without reading them."""
        return io.stamp(self.path)
