"""The `predict` section of a config."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat

from raunet_jax.settings import Settings, Shape


class PredictSettings(Settings):
    """How scans are segmented, in validation and by `predict`."""

    window: Shape | None = None
    """What the network sees at once. Unset: the patch."""
    overlap: Annotated[float, Field(ge=0, le=0.9)] = 0.5
    """The least share of a window that the next one covers too."""
    mirror: bool = False
    """Averages over all flips along the axes of `augment.mirror`."""
    min_size: NonNegativeFloat = 0
    """Connected pieces of a class that are smaller, in cubic millimetres or in pixels, become
    background. Set it only if validation improves."""
