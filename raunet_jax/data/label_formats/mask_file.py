"""One picture or volume with a label value for each pixel, or a 3D Slicer segmentation."""

from collections.abc import Sequence

from etils import epath

from raunet_jax import io
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.io.paths import FRAMES, METAIMAGE, NIFTI, NRRD


class MaskFile(LabelSource):
    """A mask in any format that an image may have."""

    suffixes = NIFTI + NRRD + METAIMAGE + FRAMES

    @classmethod
    def accepts(cls, path: epath.Path) -> bool:
        return io.kind(path) in ("frame", "volume")

    def values(self, segment_order: Sequence[str] = ()) -> io.LabelValues:
        return io.read_values(self.path, segment_order)
