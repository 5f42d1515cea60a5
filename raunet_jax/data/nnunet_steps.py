"""What the plan of a converted nnU-Net model has beside its spacing and its intensity scales."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from raunet_jax.core.settings import Settings

NnunetScheme = Literal["non_zero", "range", "bytes"]
"""Like `case`, but within the outline of what is not 0; from 0 to 1; and divided by 255."""

_THICK = 3
"""Slices are resampled apart if the coarsest spacing is over this many times the finest."""


class Interpolation(Settings):
    """The orders of the splines, by the names that they have in `plans.json`.

    Attributes:
      order_z: between thick slices.
      force_separate_z: whether slices count as thick. Unset: the spacings decide.
    """

    order: Literal[0, 1, 2, 3, 4, 5] = 3
    order_z: Literal[0, 1] = 0
    force_separate_z: bool | None = False

    def thick_axis(self, source: Sequence[float], target: Sequence[float]) -> int | None:
        """The axis that gets `order_z`, when resampling from one spacing to another."""
        for spacing in (source, target):
            is_thick = self.force_separate_z
            if is_thick or (is_thick is None and max(spacing) / min(spacing) > _THICK):
                coarsest = np.flatnonzero(np.equal(spacing, max(spacing)))
                return int(coarsest[0]) if len(coarsest) == 1 else None
        return None


class NnunetSteps(Settings):
    """How nnU-Net brings a scan to its network and back.

    Attributes:
      axes: where the network's axes point, such as `LPS`. They are in the order of R, A and S.
        Unset: they are each file's own, whatever they are. The spacing, the patch and the mirrored
        axes of the model then follow that order too.
      slice_axis: of a 2D model, the axis between its slices, which is never resampled.
    """

    axes: str | None = None
    image: Interpolation
    logits: Interpolation
    slice_axis: int | None = None
