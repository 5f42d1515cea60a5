"""The sizes that the planner chooses between, from a minute on a CPU to a day on a pod."""

from typing import NamedTuple

_FEW_STEPS = 1000


class Size(NamedTuple):
    """A network and its patch.

    Attributes:
      steps: the least that make it better than the size before.
      across: how many voxels should span a structure of the usual thickness.
      stem: the stem's stride. At 2, no convolution works at full size.
      cells: the voxels of a patch after the stem.
      widths, depth: for as many scales as it may have.
    """

    steps: int
    across: float
    stem: int
    cells: int
    widths: tuple[int, ...]
    depth: tuple[int, ...]

    def at_full_size(self) -> "Size":
        """With one more scale before the others, which is narrow and works at full size."""
        widths, depth = (self.widths[0] // 2, *self.widths), (0, *self.depth)
        steps = max(self.steps // 2, _FEW_STEPS)
        return Size(steps, self.across, 1, self.cells * self.stem**3, widths, depth)


SIZES = (
    Size(0, 7, 2, 16**3, (32, 64, 96), (1, 1, 1)),
    Size(1000, 10, 2, 22**3, (32, 64, 96), (1, 1, 1)),
    Size(3000, 13, 2, 32**3, (32, 64, 96, 128), (1, 1, 1, 1)),
    Size(6000, 17, 2, 44**3, (32, 64, 128, 192), (1, 2, 2, 2)),
    Size(12_000, 24, 2, 64**3, (48, 96, 192, 256, 320), (1, 2, 2, 2, 2)),
    Size(30_000, 32, 1, 128**3, (32, 64, 128, 256, 320, 320), (1, 2, 2, 2, 2, 2)),
    Size(100_000, 40, 1, 176**3, (32, 64, 128, 256, 320, 320), (1, 3, 4, 4, 4, 4)),
)
