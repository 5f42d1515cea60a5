"""The `predict` section of a config."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeFloat, field_validator

from raunet_jax.core.classes import ClassTable, is_colour
from raunet_jax.core.settings import Settings, Shape
from raunet_jax.core.text import some


def _checked_colour(given: object) -> object:
    if not (isinstance(given, str) and is_colour(given)):
        raise ValueError('a colour is written "#rrggbb", with the quotes')
    return given


Colour = Annotated[str, BeforeValidator(_checked_colour)]


class PredictSettings(Settings):
    """How scans are segmented, in validation and by `predict`."""

    window: Shape | None = None
    """What the network sees at once. Unset: the patch."""
    overlap: Annotated[float, Field(ge=0, le=0.9)] = 0.5
    """The least fraction of a window that the next one covers too."""
    mirror: bool = False
    """Averages over all flips along the axes of `augment.mirror`."""
    min_size: NonNegativeFloat | dict[str, NonNegativeFloat] = 0.0
    """Connected pieces that are smaller, in cubic millimetres or in pixels, take the class of most
    of their neighbours. One size for every class but background, or a size for each class that
    needs one, as in `{cyst: 50, kidney: 1000}`."""
    colours: dict[str, Colour] = Field(default={})
    """The colours of classes in meshes, Slicer files and overlay videos, as in
    `{artery: "#d03030"}`. Others get the usual colour for their name, if there is one."""

    @field_validator("min_size", mode="before")
    @classmethod
    def _sizes_are_no_switches(cls, given: object) -> object:
        if isinstance(given, dict) and any(isinstance(size, bool) for size in given.values()):
            raise ValueError("a size cannot be true or false")
        return given

    def min_sizes(self, classes: ClassTable) -> tuple[float, ...]:
        """`min_size` for each class, in the order of their numbers."""
        if isinstance(self.min_size, dict):
            return tuple(self.min_size.get(name, 0) for name in classes.names)
        return tuple(self.min_size if n in classes.foreground else 0 for n in range(len(classes)))

    def problems(self, mirror_axes: Sequence[int]) -> list[str]:
        """What of these settings a model cannot do, given its flips in training."""
        if self.mirror and not mirror_axes:
            return ["predict.mirror needs a model trained with axes in augment.mirror"]
        return []

    def class_problems(self, classes: ClassTable) -> list[str]:
        """The names in these settings that are none of `classes`."""
        sizes = self.min_size if isinstance(self.min_size, dict) else {}
        return [
            f"predict.{key} names {name!r}, which is none of the classes: {some(classes.names, 20)}"
            for key, names in (("min_size", sizes), ("colours", self.colours))
            for name in names
            if name not in classes.names
        ]
