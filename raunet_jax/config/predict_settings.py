"""The `predict` section of a config."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt, field_validator

from raunet_jax.core.classes import ClassTable, is_colour
from raunet_jax.core.settings import Settings, Shape
from raunet_jax.core.text import some


def _checked_colour(given: object) -> object:
    if not (isinstance(given, str) and is_colour(given)):
        raise ValueError('a colour is written "#rrggbb", with the quotes')
    return given


Colour = Annotated[str, BeforeValidator(_checked_colour)]
Role = Literal["lesion", "kidney", "vessel", "other"]

POSTPROCESSING = ("instruments", "min_size", "largest_foreground_pieces", "largest_pieces")
"""The settings that change a mask once it is predicted, in the order in which they do."""


class PredictSettings(Settings):
    """How scans are segmented, in validation and by `predict`."""

    window: Shape | None = None
    """What the network sees at once. Unset: the patch."""
    overlap: Annotated[float, Field(ge=0, le=0.9)] = 0.5
    """The least fraction of a window that the next one covers too."""
    mirror: bool = False
    """Averages over all flips along the axes of `augment.mirror`."""
    coarse_to_fine: bool | None = None
    """Skips the windows that a first pass shows to be empty. Unset: if the last validation shows
    that this loses nothing."""
    instruments: tuple[str, ...] = ()
    """For frames, the classes that are whole instruments, and not parts of one. Pieces that meet
    across an instrument's width take the class that covers most of it. Then pieces under 0.05% of
    the frame take the class of their neighbours."""
    min_size: NonNegativeFloat | dict[str, NonNegativeFloat] = 0.0
    """Connected pieces that are smaller, in cubic millimetres or in pixels, take the class of most
    of their neighbours. One size for every class but background, or a size for each class that
    needs one, as in `{cyst: 50, kidney: 1000}`."""
    largest_foreground_pieces: PositiveInt | None = None
    """Keeps this many of the largest connected pieces of all classes together, after `min_size`.
    The others become background."""
    largest_pieces: PositiveInt | dict[str, PositiveInt] | None = None
    """Then keeps this many of the largest pieces of a class. The others take the class of most of
    their neighbours. One number for every class but background, or one for each class that needs
    it, as in `{kidney: 2, liver: 1}`."""
    colours: dict[str, Colour] = Field(default={})
    """The colours of classes in meshes, Slicer files and overlay videos, as in
    `{artery: "#d03030"}`. Others get the usual colour for their name, if there is one."""
    roles: dict[str, Role] = Field(default={})
    """What `--planning` takes a class for: `lesion`, `kidney`, `vessel` or `other`, as in
    `{Niere: kidney, cyst: other}`. Others are known by the English words of their names."""

    @field_validator("min_size", "largest_pieces", mode="before")
    @classmethod
    def _numbers_are_no_switches(cls, given: object) -> object:
        if isinstance(given, dict) and any(isinstance(size, bool) for size in given.values()):
            raise ValueError("a number cannot be true or false")
        return given

    def min_sizes(self, classes: ClassTable) -> tuple[float, ...]:
        """`min_size` for each class, in the order of their numbers."""
        return _by_class(self.min_size, classes)

    def most_pieces(self, classes: ClassTable) -> tuple[int, ...]:
        """`largest_pieces` for each class, in the order of their numbers. 0 keeps them all."""
        return tuple(map(int, _by_class(self.largest_pieces or 0, classes)))

    @property
    def postprocessing(self) -> dict[str, object]:
        """The settings that are in use, of those that change a mask once it is predicted."""
        return {key: value for key in POSTPROCESSING if (value := getattr(self, key))}

    def problems(self, mirror_axes: Sequence[int]) -> list[str]:
        """What of these settings a model cannot do, given its flips in training."""
        if self.mirror and not mirror_axes:
            return ["predict.mirror needs a model trained with axes in augment.mirror"]
        return []

    def class_problems(self, classes: ClassTable, rank: int) -> list[str]:
        """What of these settings does not suit `classes`, in cases with `rank` axes."""
        problems = [
            f"predict.{key} names {name!r}, which is none of the classes: {some(classes.names, 20)}"
            for key, names in self
            if isinstance(names, dict) or key == "instruments"
            for name in names
            if name not in classes.names
        ]
        if self.instruments and rank != 2:
            problems.append("predict.instruments is for frames; for volumes, remove it.")
        if classes.background and classes.names[0] in self.instruments:
            problems.append(f"predict.instruments cannot hold the background, {classes.names[0]}.")
        return problems + [
            f"predict.{key} needs a background class, and this data has none. Leave it unset."
            for key in ("coarse_to_fine", "largest_foreground_pieces")
            if getattr(self, key) and not classes.background
        ]


def _by_class(given: float | Mapping[str, float], classes: ClassTable) -> tuple[float, ...]:
    if isinstance(given, Mapping):
        return tuple(given.get(name, 0) for name in classes.names)
    return tuple(given if number in classes.foreground else 0 for number in range(len(classes)))
