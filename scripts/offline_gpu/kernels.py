"""The kernels that a compiled GPU program launches, read from its HLO text."""

import math
import re
from typing import NamedTuple

_LAUNCHES = "fusion", "custom-call", "copy", "all-reduce", "all-reduce-start"
_DEFINITION = re.compile(
    r"^ +(?:ROOT )?(?P<name>%\S+) = (?P<type>.+?) (?P<operation>[a-z-]+)\((?P<operands>[^)]*)\).*",
    re.MULTILINE,
)
_ARRAY = re.compile(r"\b(?:pred|(?:[sufc]|bf)(\d+))\[([\d,]*)\]")
_NAME = re.compile(r"%[\w.-]+")


class Kernel(NamedTuple):
    """One launch.

    Attributes:
      kind: `convolution`, or else its operation in the HLO.
      moved: the bytes of its operands and results, as if no cache held any.
    """

    kind: str
    moved: int


def kernels(hlo: str) -> list[Kernel]:
    """Those of the entry computation. What runs within a loop or a branch is left out."""
    computations = {part.split()[0]: part for part in hlo.split("\n\n") if part.strip()}
    lines = list(_DEFINITION.finditer(computations["ENTRY"]))
    sizes = {line["name"]: _bytes(line["type"]) for line in lines}

    def kernel(line: re.Match[str]) -> Kernel:
        bodies = [computations[name] for name in re.findall(r"calls=(%[\w.-]+)", line[0])]
        convolves = any(map(_convolves, [line[0], *bodies]))
        moved = sum(sizes[name] for name in [line["name"], *_NAME.findall(line["operands"])])
        return Kernel("convolution" if convolves else line["operation"], moved)

    return [kernel(line) for line in lines if line["operation"] in _LAUNCHES]


def widest_window(hlo: str) -> int:
    """The longest side of any convolution's kernel, but for those known to be weight gradients.

    One as large as the image is a weight gradient that XLA did not recognise, which is very slow.
    """
    lines = (line for line in hlo.splitlines() if _convolves(line) and "kind=wgrad" not in line)
    sizes = (size for line in lines for size in re.findall(r"window=\{size=([\dx]+)", line))
    return max((int(side) for size in sizes for side in size.split("x")), default=0)


def loops(hlo: str) -> int:
    """How many the program has."""
    return sum(line["operation"] == "while" for line in _DEFINITION.finditer(hlo))


def _convolves(text: str) -> bool:
    return " convolution(" in text or "cudnn$conv" in text


def _bytes(types: str) -> int:
    return sum(
        int(bits or 8) * math.prod(map(int, re.findall(r"\d+", sides))) // 8
        for bits, sides in _ARRAY.findall(types)
    )
