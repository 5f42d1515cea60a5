"""The `preprocess` section of a config."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from raunet_jax.core.settings import Settings

Scheme = Literal["ct", "case", "none"]
"""How one channel of a volume is scaled."""
FrameScheme = Literal["imagenet", "centred"]


class PreprocessSettings(Settings):
    """How scans are brought to one grid and scale. What is unset is planned from the data."""

    normalise: Literal[Scheme, FrameScheme] | tuple[Scheme, ...] | None = None
    """`ct` clips to the 0.5 and 99.5 percentiles of the training foreground and standardises with
    its mean and deviation. `case` standardises each scan, and `none` leaves it as it is. A list
    gives each channel of a volume its own. `imagenet` is for frames, and so is `centred`, which
    scales them to lie between -1 and 1, as RAUNet's release does.
    Unset: for frames, what the encoder expects, which is `imagenet`. For each channel of a volume,
    what the data set declares; or else `ct` if it holds air, and `case` if not."""
    spacing: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """Millimetres that volumes are resampled to, along R, A and S. Unset: the median."""
    size: tuple[PositiveInt, PositiveInt] | None = None
    """The height and width that frames are resized to. Unset: the median."""
    crop_borders: bool | None = None
    """Cuts the black borders off each frame before it is resized, and calls them background. It
    has no effect if there is no background class, or if the training labels lie in the borders.
    Unset: true, but a run that has begun keeps its own."""
    check_scale: bool = True
    """Refuses a volume that seems to be in other units than the training scans: CT that is
    rescaled or offset, or a header in metres or centimetres."""
