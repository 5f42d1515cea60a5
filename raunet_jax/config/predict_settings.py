"""The `predict` section of a config."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, NonNegativeFloat

from raunet_jax.core.settings import Settings, Shape


class PredictSettings(Settings):
    """How scans are segmented, in validation and by `predict`."""

    window: Shape | None = None
    """What the network sees at once. Unset: the patch."""
    overlap: Annotated[float, Field(ge=0, le=0.9)] = 0.5
    """The least fraction of a window that the next one covers too."""
    mirror: bool = False
    """Averages over all flips along the axes of `augment.mirror`."""
    min_size: NonNegativeFloat = 0
    """Connected pieces of a class that are smaller, in cubic millimetres or in pixels, become
    background. Set it only if validation improves."""

    def problems(self, mirror_axes: Sequence[int], has_background: bool) -> list[str]:
        """What of these settings a model cannot do, given its flips in training and its classes."""
        problems = []
        if self.mirror and not mirror_axes:
            problems.append("predict.mirror needs a model trained with axes in augment.mirror")
        if self.min_size and not has_background:
            problems.append("predict.min_size needs a background class to give the pieces to")
        return problems
