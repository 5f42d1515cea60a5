"""The classes of a task, and the label values that stand for them in users' files."""

import re
from dataclasses import dataclass, field
from typing import Literal

from raunet_jax.core.regions import Region

IGNORE = 255
"""The class number of padding and of ignored pixels, which count in no loss or score."""

LabelValue = int | str
"""A number, a colour written `#rrggbb`, or the name of a segment or of a listed class."""

DrawnOn = Literal["upright", "stored"]
"""What a mask was drawn on: its picture as the EXIF tag turns it, or the pixels as stored."""


@dataclass(frozen=True)
class UsualBits:
    """A depth that nobody stated, at which a model's 16-bit training pictures were read."""

    usual: int


FrameBits = int | UsualBits | None
"""How many bits of a 16-bit picture are in use. `None`: judged from each picture."""


def is_colour(value: LabelValue) -> bool:
    """Whether a label value is written `#rrggbb`."""
    return isinstance(value, str) and re.fullmatch("#[0-9a-fA-F]{6}", value) is not None


def is_name(value: LabelValue) -> bool:
    """Whether a label value is the name of a segment or of a listed class."""
    return isinstance(value, str) and not is_colour(value) and not value.isdecimal()


def grey_level(value: LabelValue) -> int | None:
    """The level of a grey, be it a number or a colour; `None` for any other value.

    >>> grey_level("#0a0a0a"), grey_level(10), grey_level("#0a0000"), grey_level(300)
    (10, 10, None, None)
    """
    if isinstance(value, int):
        return value if value in range(256) else None
    return int(value[1:3], 16) if is_colour(value) and value[1:] == value[1:3] * 3 else None


@dataclass(frozen=True)
class ClassTable:
    """Classes in the order of their numbers, and what else a task's files do not say.

    Attributes:
      names: one name per class.
      values: for each class, the label values that mean it. Masks are written with the first.
      ignore: the label values that become `IGNORE`.
      background: whether class 0 is background, which is left out of Dice terms and mean scores.
      segment_order: segments from bottom to top; where they overlap, the upper one wins.
      masks_drawn_on: for masks whose EXIF turn is not their picture's.
      frame_bits: `data.frame_bits`, or else the depth of the training pictures.
      series, resample_channels, mask_threshold, labels_on_image_grid: as in the `data` section.
      regions: if there are any, the network has an output for each, and not for each class.
    """

    names: tuple[str, ...]
    values: tuple[tuple[LabelValue, ...], ...]
    ignore: tuple[LabelValue, ...] = ()
    background: bool = True
    segment_order: tuple[str, ...] = ()
    masks_drawn_on: DrawnOn | None = field(default=None, compare=False)
    frame_bits: FrameBits = field(default=None, compare=False)
    regions: tuple[Region, ...] = ()
    series: int | str | None = field(default=None, compare=False)
    resample_channels: bool = field(default=False, compare=False)
    mask_threshold: int | None = field(default=None, compare=False)
    labels_on_image_grid: bool = field(default=False, compare=False)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def foreground(self) -> range:
        """The numbers of the classes that are scored."""
        return range(int(self.background), len(self))

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the network's outputs: those of the regions, or else of the classes."""
        return tuple(region.name for region in self.regions) or self.names

    @property
    def region_members(self) -> dict[str, tuple[str, ...]]:
        """The regions as `data.regions` would give them."""
        return {each.name: tuple(self.names[c] for c in each.classes) for each in self.regions}
