"""From the axes of nnU-Net's arrays to those of the converted model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from raunet_jax.core.errors import InputError
from raunet_jax.runs.nnunet.plans import Plans, require

_READERS = {
    "SimpleITKIO": None,
    "NibabelIO": None,
    "SimpleITKIOWithReorient": "RAS",
    "NibabelIOWithReorient": "RAS",
}
"""What each turns a scan to, if it does."""
_WORLD_AXES = {"R": 0, "L": 0, "A": 1, "P": 1, "S": 2, "I": 2}


@dataclass(frozen=True)
class Axes:
    """nnU-Net reverses a file's axes and then transposes them. Its weights are turned back once.

    Attributes:
      theirs: for each of our axes, its number in nnU-Net's arrays.
      codes: see `NnunetSteps.axes`.
    """

    theirs: tuple[int, ...]
    codes: str | None

    @classmethod
    def of(cls, plans: Plans, orientation: str | None) -> Self:
        """`orientation` is that of the training files, if it is known."""
        require("reader", plans.image_reader_writer, _READERS)
        codes = _READERS[plans.image_reader_writer] or orientation
        order = sorted(range(3), key=lambda axis: _WORLD_AXES[codes[axis]] if codes else axis)
        theirs = tuple(plans.transpose_forward.index(2 - axis) for axis in order)
        return cls(theirs, codes and "".join(codes[axis] for axis in order))

    def ours[T](self, values: Sequence[T], between_slices: T) -> tuple[T, ...]:
        """A value for each of our axes. A 2D model has none for its first, and gets the other."""
        full = [between_slices, *values][-3:]
        return tuple(full[axis] for axis in self.theirs)


def checked_orientation(text: str) -> str:
    """Three letters in upper case, one for each axis of the patient."""
    if sorted(_WORLD_AXES.get(letter, -1) for letter in text.upper()) != [0, 1, 2]:
        raise InputError(
            f"--orientation {text} must have one letter each of R or L, A or P, and S or I. They "
            "say where the axes of the training files point, as nibabel's aff2axcodes does."
        )
    return text.upper()
