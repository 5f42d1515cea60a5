"""One picture or volume with a label value for each pixel, or a 3D Slicer segmentation."""

from collections.abc import Sequence

from etils import epath

from raunet_jax import io
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.io.frames import read_palette
from raunet_jax.io.images import is_frame
from raunet_jax.io.name_lists import names_beside
from raunet_jax.io.paths import FRAMES, METAIMAGE, NIFTI, NRRD, is_still


class MaskFile(LabelSource):
    """A mask in any format that an image may have."""

    suffixes = NIFTI + NRRD + METAIMAGE + FRAMES

    @classmethod
    def accepts(cls, path: epath.Path) -> bool:
        return io.kind(path) in ("frame", "volume")

    def values(self, segment_order: Sequence[str] = ()) -> io.LabelValues:
        return io.read_values(self.path, segment_order)

    def legend(self) -> str:
        if is_still(self.path):
            return ""
        if (names := self._listed_names()) or not is_frame(self.path):
            return names
        return read_palette(self.path).hex()

    def stamp(self) -> str:
        return super().stamp() + self._listed_names()

    def _listed_names(self) -> str:
        listed = names_beside(self.path)
        return f" {sorted(listed.names.items())}" if listed else ""
