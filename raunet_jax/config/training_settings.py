"""The `optimiser` and `train` sections of a config."""

import math
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from raunet_jax.core.settings import Proportion, Settings

Precision = Literal["float32", "bfloat16", "fastest"]


class OptimiserSettings(Settings):
    """The optimiser and its learning rate."""

    name: Literal["adam", "muon"] = "adam"
    """`muon` orthogonalises the updates of the hidden kernels, and leaves the rest to Adam."""
    muon_factor: PositiveFloat = 5
    """For `muon`, the hidden kernels' rate over `learning_rate`."""
    learning_rate: PositiveFloat = 1e-3
    """The rate at its peak."""
    scale_with_batch: bool = False
    """Multiplies the rate by `sqrt(batch_size - 1)`, as the Res. U-Net's paper does."""
    encoder_factor: NonNegativeFloat = 1
    """Multiplies the rate of a network's `encoder`, whose pretrained weights want a lower one."""
    warmup_steps: NonNegativeInt = 0
    """Over these first steps, the schedule is scaled by a factor that rises linearly to 1."""
    warmup_share: Proportion = 0.1
    """The most of a run that the warm-up may take. A shorter run gets fewer `warmup_steps`."""
    schedule: Literal["linear", "exponential", "step", "constant"] = "linear"
    """How the rate falls. `linear` reaches 0 at the end of the run."""
    decay: Annotated[float, Field(gt=0, le=1)] = 0.1
    """For `exponential`, the last rate over the first. For `step`, the factor of each drop."""
    decay_epochs: PositiveFloat = 30
    """For `step`, the epochs between drops."""
    weight_decay: NonNegativeFloat = 0
    """Decays the convolution kernels, apart from their gradients, as AdamW does."""
    clip_norm: PositiveFloat | None = None
    """Scales a gradient down to this global norm if it exceeds it."""
    average: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The decay of a moving average of the weights, which is then what validates and predicts."""

    def warmup(self, steps: int) -> int:
        """The steps of warm-up in a run of this length."""
        return min(self.warmup_steps, round(self.warmup_share * steps))


class TrainSettings(Settings):
    """The length of a run, and how it is carried out."""

    steps: PositiveInt | None = None
    """Updates in all. Unset: as many as `epochs` need."""
    epochs: PositiveInt = 200
    """Used if `steps` is unset. An epoch is as many samples as there are training cases."""
    batch_size: PositiveInt | None = None
    """Samples in a step, over all devices together, which must share them evenly. Unset:
    `min_batch_size`, rounded up to a multiple of the number of devices when the run begins."""
    min_batch_size: PositiveInt = 8
    """Used if `batch_size` is unset."""
    frozen_norm_share: Annotated[float, Field(ge=0, lt=1)] = 0
    """Over this last fraction of the run, batch norm uses its running statistics, as it does in
    prediction. Those of a few small patches are far from them."""
    init_from: str | None = None
    """A run or a bundle to fine-tune. Its plan, its split and the weights of the classes with the
    same names are kept."""
    precision: Precision | None = None
    """Of the network's arithmetic. `fastest` is `bfloat16` where the hardware has it, and else
    `float32`. Unset: the same, but a run that begins in `float32` stays in it on any CPU."""
    parallel: Literal["jit", "pmap"] = "jit"
    """How the step is spread over devices. Both give the same model."""
    remat: bool = False
    """Recomputes each block in the backward pass, to fit larger patches."""
    log_every: PositiveInt = 20
    """Steps between lines of metrics."""
    validate_every: PositiveInt = 1000
    """Steps between validations. The last step is always validated."""
    checkpoint_every: PositiveInt = 1000
    """Steps between checkpoints."""
    checkpoint_minutes: PositiveFloat = 10
    """The longest time between checkpoints."""

    def batch(self, devices: int = 1) -> int:
        """The samples in a step of a run that begins on this many devices."""
        return self.batch_size or math.ceil(self.min_batch_size / devices) * devices

    def total_steps(self, cases: int, devices: int = 1) -> int:
        """The length of a run on this many training cases."""
        return self.steps or math.ceil(self.epochs * cases / self.batch(devices))
