"""The mask itself, in the label values of the training data. It is always written."""

from raunet_jax import io
from raunet_jax.core.geometry import KINDS
from raunet_jax.inference.outputs.writer import Destination, OutputWriter
from raunet_jax.inference.segmenter import Segmentation

MASK_ENDINGS = {"frame": ".png", "volume": ".nii.gz"}


class MaskWriter(OutputWriter):
    """A PNG for a frame, and a NIfTI file for a volume."""

    def endings(self, result: Segmentation) -> list[str]:
        return [MASK_ENDINGS[KINDS[result.geometry.rank]]]

    def write(self, result: Segmentation, destination: Destination) -> None:
        with destination.writing(*self.endings(result)) as path:
            io.write_mask(path, result.labels, result.geometry, result.classes)
