"""What the rest of the package needs to know of a labelled case, wherever it is stored."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Scan

Modality = Literal["ct", "other", "unscaled"]
"""What a channel holds. `"unscaled"` is nnU-Net's `noNorm`: its values are to be left alone."""


class Case(Protocol):
    """One image with its labels."""

    @property
    def name(self) -> str:
        """Unique within the data set. It may hold slashes."""

    @property
    def group(self) -> str:
        """The patient or video. A group is never in two splits."""

    def stamp(self) -> str:
        """Text that changes whenever the stored case does, found without reading its pixels."""

    def read(self, classes: ClassTable) -> tuple[Scan, np.ndarray]:
        """The image, and uint8 class numbers `[*spatial]` on the image's own grid."""


@dataclass(frozen=True)
class Dataset:
    """The cases of a config, split.

    Attributes:
      modalities: what the data set declares of each channel; empty if it declares nothing.
      problems: faults of single cases, such as an image without a label. Those cases are left out.
      is_fold: whether the validation cases are one fold of a cross-validation.
      folds: how many of those there are.
      is_drawn: whether that fold was drawn here, and not read from the data.
      are_loose_frames: whether the cases are frames of which no video or patient is known.
      groups_origin: such as "guessed from the names"; empty if the source or config states them.
      split_files: those that the split was read from.
      notes: what was passed over.
    """

    train: tuple[Case, ...]
    validation: tuple[Case, ...]
    test: tuple[Case, ...]
    classes: ClassTable
    modalities: tuple[Modality, ...] = ()
    problems: tuple[str, ...] = ()
    is_fold: bool = False
    is_drawn: bool = False
    folds: int = 0
    are_loose_frames: bool = False
    split_files: tuple[str, ...] = ()
    groups_origin: str = ""
    notes: tuple[str, ...] = ()

    @property
    def splits(self) -> dict[str, tuple[Case, ...]]:
        """The cases by the name of their split."""
        return {"train": self.train, "validation": self.validation, "test": self.test}
