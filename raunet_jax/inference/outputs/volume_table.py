"""The size of each structure."""

import numpy as np

from raunet_jax.inference.outputs.writer import Destination, OutputWriter
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.io.csv_files import write_csv
from raunet_jax.ops.run_lengths import tally


class VolumeTableWriter(OutputWriter):
    """A CSV file of voxels and millilitres."""

    ranks = (3,)

    def endings(self, result: Segmentation) -> list[str]:
        return [".volumes.csv"]

    def write(self, result: Segmentation, destination: Destination) -> None:
        assert result.geometry.affine is not None
        voxels, _ = tally(result.labels)
        millilitres = abs(float(np.linalg.det(result.geometry.affine[:3, :3]))) / 1000
        rows = [
            (result.classes.names[number], voxels[number], round(voxels[number] * millilitres, 6))
            for number in result.classes.foreground
        ]
        with destination.writing(*self.endings(result)) as path:
            write_csv(path, [("class", "voxels", "millilitres"), *rows])
