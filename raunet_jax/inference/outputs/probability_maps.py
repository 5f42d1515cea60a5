"""The probability of each class or region, which `evaluate` reads back for its curves."""

from raunet_jax import io
from raunet_jax.inference.outputs.writer import Destination, OutputWriter
from raunet_jax.inference.segmenter import Segmentation


class ProbabilityWriter(OutputWriter):
    """An `.npz` for a frame, and a 4D NIfTI file for a volume."""

    needs_probabilities = True

    def endings(self, result: Segmentation) -> list[str]:
        return [io.probabilities_ending(result.geometry)]

    def write(self, result: Segmentation, destination: Destination) -> None:
        assert result.probabilities is not None
        with destination.writing(*self.endings(result)) as path:
            regions = bool(result.classes.regions)
            io.write_probabilities(path, result.probabilities, result.geometry, regions=regions)
