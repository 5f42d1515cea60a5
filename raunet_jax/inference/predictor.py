"""From a scan to its mask, with one network or an ensemble, in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Scan
from raunet_jax.core.label_encoding import LabelEncoding
from raunet_jax.inference import on_device
from raunet_jax.inference.postprocess import remove_small_components
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.inference.windowed_network import WindowedNetwork
from raunet_jax.ops.resample import in_step, join


@dataclass(frozen=True)
class Predictor:
    """Averages its networks' probabilities on the scan's own grid, so their plans may differ.

    Attributes:
      min_size: see `remove_small_components`.
    """

    networks: Sequence[WindowedNetwork]
    classes: ClassTable
    encoding: LabelEncoding
    min_size: float | Sequence[float] = 0

    @property
    def rank(self) -> int:
        return self.networks[0].plan.rank

    @property
    def channels(self) -> int:
        return self.networks[0].plan.channels

    def __call__(self, scan: Scan, *, probabilities: bool = False) -> Segmentation:
        grid = scan.geometry
        # Slabs run along a volume's last axis, so that one is outermost in memory.
        labels = np.empty(grid.shape, np.uint8, "C" if grid.is_frame else "F")
        outputs = self.encoding.num_outputs(self.classes)
        maps = np.empty_like(labels, shape=(*grid.shape, outputs)) if probabilities else None
        if on_device.fits(self.networks, scan, outputs):
            on_device.segment(self.networks, scan, self.encoding, labels, maps)
        elif maps is None and len(self.networks) == 1:
            join(self.networks[0].labels(scan, self.encoding), grid.to_slices(labels))
        else:
            self._average(scan, labels, maps)
        if np.any(self.min_size):
            remove_small_components(labels, grid.spacing, self.min_size)
        return Segmentation(labels, maps, grid, self.classes)

    def _average(self, scan: Scan, labels: np.ndarray, maps: np.ndarray | None) -> None:
        """Fills in the labels and the probability maps, a slab at a time."""
        results = [scan.geometry.to_slices(each) for each in (labels, maps) if each is not None]
        start = 0
        for logits in in_step([network.logits(scan) for network in self.networks]):
            slabs = self.encoding.decode(logits, probabilities=maps is not None)
            for result, slab in zip(results, slabs, strict=True):
                result[start : start + len(slab)] = slab
            start += len(logits[0])
