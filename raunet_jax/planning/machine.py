"""The devices that a run is planned for."""

from dataclasses import dataclass
from typing import Self

import jax

from raunet_jax.config.budget_settings import BudgetSettings
from raunet_jax.core.errors import InputError
from raunet_jax.inference.on_device import device_memory
from raunet_jax.ops.speeds import SPEEDS, Speed, kind_of
from raunet_jax.runtime.backend import start_devices
from raunet_jax.runtime.hosts import gather
from raunet_jax.runtime.threads import usable_cores

_CORES_EXPONENT = 0.75  # Twice the cores make a step about 1.7 times as fast.
_JAX_SHARE = 0.75  # Of an accelerator's memory, by default.


@dataclass(frozen=True)
class Machine:
    """Some devices of one kind.

    Attributes:
      kind: a key of `ops.speeds.SPEEDS`.
      count: of accelerators, or of a CPU's cores.
      devices: that share each batch.
      memory_gb: of each device.
    """

    kind: str
    count: int
    devices: int
    memory_gb: float

    @classmethod
    def of(cls, budget: BudgetSettings) -> Self:
        """As `budget` says, or else the devices at hand. Every host calls this, and all agree."""
        kinds = {kind.casefold(): kind for kind in SPEEDS}
        named = " ".join((budget.device or "").casefold().split())
        if budget.device and named not in kinds:
            raise InputError(
                f"budget.device is {budget.device!r}, but must be one of: {', '.join(SPEEDS)}."
            )
        start_devices()
        device = jax.local_devices()[0]
        own = kind_of(device.platform, device.device_kind), usable_cores(), device_memory() // 10**9
        hosts = gather(own)
        at_hand, _, memory = hosts[0]
        kind = kinds[named] if budget.device else at_hand
        if kind.startswith("CPU"):
            cores = budget.devices or sum(cores for _, cores, _ in hosts)
            devices = 1 if budget.device else jax.device_count()
            return cls(kind, cores, devices, budget.memory_gb or SPEEDS[kind].memory_gb)
        count = budget.devices or (jax.device_count() if kind == at_hand else 1)
        usable = memory if kind == at_hand and memory else _JAX_SHARE * SPEEDS[kind].memory_gb
        return cls(kind, count, count, budget.memory_gb or usable)

    def named_in(self, budget: BudgetSettings) -> BudgetSettings:
        """`budget`, such that it plans for this machine on any other."""
        own = {"device": self.kind, "devices": self.count, "memory_gb": self.memory_gb}
        return budget.model_copy(update=own)

    @property
    def is_cpu(self) -> bool:
        return self.kind.startswith("CPU")

    @property
    def speed(self) -> Speed:
        """Of all its devices together."""
        one, times = SPEEDS[self.kind], self.count ** (_CORES_EXPONENT if self.is_cpu else 1)
        return Speed(one.operations * times, one.values * times, self.memory_gb)

    def __str__(self) -> str:
        if self.is_cpu:
            return f"{self.count} core(s) of a {self.kind}"
        return f"{self.count} x {self.kind} with {self.memory_gb:g} GB"
