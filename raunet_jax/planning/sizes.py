"""The sizes that the planner chooses between, from a minute on a CPU to a day on a pod."""

from typing import NamedTuple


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


SIZES = (
    Size(0, 7, 2, 16**3, (32, 64, 96), (1, 1, 1)),
    Size(1000, 10, 2, 22**3, (32, 64, 96), (1, 1, 1)),
    Size(3000, 13, 2, 32**3, (32, 64, 96, 128), (1, 1, 1, 1)),
    Size(6000, 17, 2, 44**3, (32, 64, 128, 192), (1, 2, 2, 2)),
    Size(12_000, 24, 2, 64**3, (48, 96, 192, 256, 320), (1, 2, 2, 2, 2)),
    Size(30_000, 32, 1, 128**3, (32, 64, 128, 256, 320, 320), (1, 2, 2, 2, 2, 2)),
    Size(100_000, 40, 1, 176**3, (32, 64, 128, 256, 320, 320), (1, 3, 4, 4, 4, 4)),
)
