"""Phantoms as the cases of a data set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from raunet_jax.config.data_settings import PhantomSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Scan
from raunet_jax.data.case import Case, Modality
from raunet_jax.data.phantoms import instruments, renal

_MIN_SIZE = 16
_REVISION = 1
"""Raise this when the pictures change, so that cached cases are made again."""


@dataclass(frozen=True)
class _Kind:
    generate: Callable[[tuple[int, ...], int], tuple[Scan, np.ndarray]]
    class_names: tuple[str, ...]
    rank: int
    modalities: tuple[Modality, ...]


_KINDS = {
    "renal": _Kind(renal.generate, renal.CLASS_NAMES, 3, ("ct",)),
    "instruments": _Kind(instruments.generate, instruments.CLASS_NAMES, 2, ()),
}


def _checked_kind(kind: str, shape: Sequence[int]) -> _Kind:
    if kind not in _KINDS:
        raise InputError(f"There is no {kind!r} phantom; the kinds are {', '.join(_KINDS)}.")
    if len(shape) != _KINDS[kind].rank or min(shape) < _MIN_SIZE:
        raise InputError(
            f"The shape of {kind} phantoms must be {_KINDS[kind].rank} sizes of at least "
            f"{_MIN_SIZE}, not {list(shape)}."
        )
    return _KINDS[kind]


def phantom(kind: str, shape: Sequence[int], seed: int) -> tuple[Scan, np.ndarray]:
    """A synthetic image and its uint8 labels, the same for the same arguments.

    Args:
      kind: `"renal"` for an int16 CT volume, or `"instruments"` for a uint8 RGB frame.
      shape: voxels along each axis, or height and width; at least 16 each.
      seed: which case to draw.

    >>> scan, labels = phantom("renal", (32, 32, 24), seed=0)
    >>> scan.array.shape, np.unique(labels).tolist()
    ((32, 32, 24, 1), [0, 1, 2, 3, 4, 5])
    """
    return _checked_kind(kind, shape).generate(tuple(shape), seed)


@dataclass(frozen=True)
class _PhantomCase:
    kind: str
    shape: tuple[int, ...]
    index: int

    @property
    def name(self) -> str:
        return f"synthetic_{self.index:03d}"

    @property
    def group(self) -> str:
        return self.name

    def stamp(self) -> str:
        return f"synthetic {self.kind} {self.shape} {self.index}, revision {_REVISION}"

    def read(self, classes: ClassTable) -> tuple[Scan, np.ndarray]:
        return phantom(self.kind, self.shape, self.index)


def phantom_dataset(
    settings: PhantomSettings,
) -> tuple[tuple[Case, ...], ClassTable, tuple[Modality, ...]]:
    """The cases, their classes and their modalities. A case is generated each time it is read."""
    kind = _checked_kind(settings.kind, settings.shape)
    cases = tuple(_PhantomCase(settings.kind, settings.shape, i) for i in range(settings.count))
    values = tuple((value,) for value in range(len(kind.class_names)))
    return cases, ClassTable(kind.class_names, values), kind.modalities
