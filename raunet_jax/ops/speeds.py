"""How fast each kind of device is taken to be. Nothing is timed, so a plan can be made again."""

import re
from typing import NamedTuple

import numpy as np


class Speed(NamedTuple):
    """What one accelerator, or one core of a CPU, gets through in training.

    Attributes:
      operations: of convolutions, in a second.
      values: in a second, that the rest of a step handles, such as norms and their gradients.
      memory_gb: the least that this kind is sold with. For a CPU, what a plan may take in all.
    """

    operations: float
    values: float
    memory_gb: float


def _accelerator(teraflops: float, gb_a_second: float, memory_gb: float) -> Speed:
    """From a data sheet, at a third of its peak. A step moves about 75 bytes for each value."""
    return Speed(teraflops * 1e12 / 3, gb_a_second * 1e9 / 75, memory_gb)


SPEEDS = {
    "CPU with AVX-512": Speed(2.1e11, 6e7, 8),
    "CPU with AVX2": Speed(1.05e11, 4e7, 8),
    "CPU": Speed(6e10, 4e7, 8),
    "T4": _accelerator(8, 320, 16),
    "V100": _accelerator(15, 900, 16),
    "L4": _accelerator(121, 300, 24),
    "A10": _accelerator(125, 600, 24),
    "A10G": _accelerator(70, 600, 24),
    "RTX 3090": _accelerator(71, 936, 24),
    "RTX 4090": _accelerator(165, 1008, 24),
    "L40S": _accelerator(362, 864, 48),
    "A100": _accelerator(312, 1555, 40),
    "H100": _accelerator(989, 3350, 80),
    "H200": _accelerator(989, 4800, 141),
    "B200": _accelerator(2250, 8000, 180),
    "GPU": _accelerator(60, 500, 12),
    "TPU v4": _accelerator(275, 1200, 32),
    "TPU v5 lite": _accelerator(197, 819, 16),
    "TPU v5": _accelerator(459, 2765, 95),
    "TPU v6 lite": _accelerator(918, 1640, 32),
    "TPU": _accelerator(123, 900, 16),
}
"""By kind of device. `CPU`, `GPU` and `TPU` stand for any other."""


def kind_of(platform: str, name: str) -> str:
    """The key in `SPEEDS` of a device that JAX calls `name`.

    >>> kind_of("gpu", "NVIDIA A100-SXM4-80GB"), kind_of("gpu", "NVIDIA L40")
    ('A100', 'GPU')
    """
    if platform == "cpu":
        simd = np.show_config("dicts")["SIMD Extensions"]
        found = {*simd.get("baseline", ()), *simd.get("found", ())}
        levels = {"X86_V4": "CPU with AVX-512", "X86_V3": "CPU with AVX2"}
        return next((kind for level, kind in levels.items() if level in found), "CPU")
    named = (kind for kind in SPEEDS if re.search(rf"\b{kind}\b", name))
    return next(named, "TPU" if platform == "tpu" else "GPU")
