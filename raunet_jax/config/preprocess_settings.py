"""The `preprocess` section of a config."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from raunet_jax.core.settings import Settings


class PreprocessSettings(Settings):
    """How scans are brought to one grid and scale. What is unset is planned from the data."""

    normalise: Literal["ct", "case", "imagenet", "centred"] | None = None
    """`ct` clips to the 0.5 and 99.5 percentiles of the training foreground and standardises with
    its mean and deviation. `case` standardises each scan. `imagenet` is for frames, and so
    is `centred`, which scales them to lie between -1 and 1, as RAUNet's release does.
    Unset: for frames, what the encoder expects, which is `imagenet`. For volumes, `ct` if the data
    set says so or holds air, else `case`."""
    spacing: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """Millimetres that volumes are resampled to, along R, A and S. Unset: the median."""
    size: tuple[PositiveInt, PositiveInt] | None = None
    """The height and width that frames are resized to. Unset: the median."""
    check_scale: bool = True
    """With `ct`, refuses a scan whose intensities seem rescaled or offset."""
