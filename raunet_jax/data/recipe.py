"""The sections of a config that turn cases into batches."""

import itertools
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from raunet_jax.settings import Settings, Shape

Share = Annotated[float, Field(ge=0, le=1)]


class PreprocessSettings(Settings):
    """How scans are brought to one grid and scale. What is unset is planned from the data."""

    normalise: Literal["ct", "case", "imagenet", "centred"] | None = None
    """`ct` clips to the 0.5 and 99.5 percentiles of the training foreground and standardises with
    its mean and deviation. `case` standardises each scan. `imagenet` is for frames, and so
    is `centred`, which scales them to lie between -1 and 1, as RAUNet's release does.
    Unset: `imagenet` for frames, `ct` if the data set says so or holds air, else `case`."""
    spacing: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """Millimetres that volumes are resampled to, along R, A and S. Unset: the median."""
    size: tuple[PositiveInt, PositiveInt] | None = None
    """The height and width that frames are resized to. Unset: the median."""
    check_scale: bool = True
    """With `ct`, refuses a scan whose intensities seem rescaled or offset."""


class EntropySettings(Settings):
    """Pixel weights from the multi-scale entropy of the labels."""

    sigmas: tuple[PositiveFloat, ...] = (1, 2, 4, 8, 16, 32, 64, 128, 256)
    """The scales, in voxels of the preprocessed grid."""
    floor: NonNegativeFloat = 0.02
    """A weight added to every pixel, so that false alarms far from the foreground cost too."""

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if len(self.sigmas) < 2 or any(b <= a for a, b in itertools.pairwise(self.sigmas)):
            raise ValueError("sigmas must be two or more rising numbers")
        return self


class PatchSettings(Settings):
    """What one training sample shows."""

    size: Shape | None = None
    """Voxels along R, A and S, or height and width. Unset: the whole frame, or the median volume
    rounded up to a multiple of 16, at most 128 a side."""
    sampling: Literal["cases", "classes"] = "cases"
    """`cases` takes each case in turn and keeps the patch inside it. `classes` takes each class
    in turn, background included, and centres the patch on one of its pixels."""
    foreground: Share = 0.33
    """With `cases`, the share of patches that are made to hold a foreground class."""


class AugmentSettings(Settings):
    """Random changes to each sample. Amounts are the most either way; intensities are in
    standard deviations."""

    rotation: Annotated[float, Field(ge=0, le=180)] = 30
    """Degrees, about a random axis."""
    zoom: Annotated[float, Field(ge=0, le=1)] = 0.25
    """Scales by a factor between `1 / (1 + zoom)` and `1 + zoom`."""
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0
    """As a share of the patch."""
    spatial_share: Share = 0.5
    """The share of samples that are rotated, zoomed and shifted."""
    mirror: tuple[Literal[0, 1, 2], ...] = ()
    """Axes that are each flipped in half of the samples. Never one that swaps two classes, as
    axis 0 of a volume swaps a left organ with a right one."""
    noise: NonNegativeFloat = 0.1
    """The deviation of added Gaussian noise."""
    blur: Share = 1
    """How far to move towards a 3-tap binomial blur."""
    brightness: NonNegativeFloat = 0.25
    """An offset to all channels."""
    contrast: NonNegativeFloat = 0.25
    """A factor about the mean, drawn like `zoom`."""
    gamma: NonNegativeFloat = 0.4
    """An exponent, drawn like `zoom`."""
    colour: NonNegativeFloat = 0
    """A separate offset to each channel, and a factor on saturation."""
    intensity_share: Share = 0.2
    """The share of samples that get each change of intensity."""
