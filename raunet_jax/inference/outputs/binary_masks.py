"""A binary mask of each structure, as TotalSegmentator writes them."""

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.inference.outputs.file_names import class_file_names
from raunet_jax.inference.outputs.mask import MASK_ENDINGS
from raunet_jax.inference.outputs.writer import Destination, OutputWriter
from raunet_jax.inference.segmenter import Segmentation


def volume_endings(classes: ClassTable) -> list[str]:
    """Of a volume's masks, which are in a folder that has its name."""
    names = class_file_names(classes, whole=True)
    return [f"/{name}{MASK_ENDINGS['volume']}" for name in names.values()]


class StructureMaskWriter(OutputWriter):
    """A file for every foreground class, even an empty one, so that all scans have the same."""

    def endings(self, result: Segmentation) -> list[str]:
        # A video's frames share a folder already, so a frame's masks get none of their own.
        if result.geometry.is_frame:
            names = class_file_names(result.classes)
            return [f".{name}{MASK_ENDINGS['frame']}" for name in names.values()]
        return volume_endings(result.classes)

    def earlier_endings(self, result: Segmentation, base: epath.Path) -> list[str]:
        """None: without a receipt, files of these names are more likely someone's labels."""
        return []

    def write(self, result: Segmentation, destination: Destination) -> None:
        inside = 255 if result.geometry.is_frame else 1
        binary = ClassTable(("outside", "inside"), ((0,), (inside,)))
        for number, ending in zip(result.classes.foreground, self.endings(result), strict=True):
            mask = (result.labels == number).view(np.uint8)
            with destination.writing(ending) as path:
                io.write_mask(path, mask, result.geometry, binary)
