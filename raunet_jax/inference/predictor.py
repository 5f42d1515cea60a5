"""From a scan to its mask, with one network or an ensemble, in bounded memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from raunet_jax.config.predict_settings import PredictSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Scan
from raunet_jax.core.label_encoding import LabelEncoding
from raunet_jax.data.borders import cropped, picture_box
from raunet_jax.data.preprocess import planned_shape, restore_ensemble
from raunet_jax.inference import on_device
from raunet_jax.inference.postprocess import postprocess
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.inference.windowed_network import WindowedNetwork
from raunet_jax.ops.resample import in_step, join

_MOST_LOGITS = 2**31
"""Coarse to fine holds all of a scan's logits. Beyond this many, all windows are run instead."""
_BLEND_BYTES = 7 * 2**28
"""The memory that all networks together may take for them. With the rest, it is under 4 GiB."""
_CACHED_VALUES = 2**18
"""So many logits are decoded at once, to stay in a CPU's cache."""


@dataclass(frozen=True)
class Predictor:
    """Averages its networks' probabilities on the scan's own grid, so their plans may differ.

    Attributes:
      settings: for the post-processing and coarse to fine. Each network has its own window.
    """

    networks: Sequence[WindowedNetwork]
    classes: ClassTable
    encoding: LabelEncoding
    settings: PredictSettings = field(default_factory=PredictSettings)

    @property
    def rank(self) -> int:
        return self.networks[0].plan.rank

    @property
    def channels(self) -> int:
        return self.networks[0].plan.channels

    def __call__(self, scan: Scan, *, probabilities: bool = False) -> Segmentation:
        crops = scan.geometry.is_frame and all(each.plan.crop_borders for each in self.networks)
        if not crops or (box := picture_box(scan.array)) is None:
            return self._segment(scan, probabilities)
        inside = self._segment(cropped(scan, box), probabilities)
        labels, maps = np.zeros(scan.geometry.shape, np.uint8), None
        labels[box] = inside.labels
        if inside.probabilities is not None:
            maps = np.zeros((*labels.shape, inside.probabilities.shape[-1]), np.uint8)
            maps[..., 0] = 0 if self.classes.regions else 255  # Regions have no background's map.
            maps[box] = inside.probabilities
        return Segmentation(labels, maps, scan.geometry, self.classes)

    def _segment(self, scan: Scan, probabilities: bool) -> Segmentation:
        grid = scan.geometry
        # Slabs run along a volume's last axis, so that one is outermost in memory.
        labels = np.empty(grid.shape, np.uint8, "C" if grid.is_frame else "F")
        outputs = self.encoding.num_outputs(self.classes)
        maps = np.empty_like(labels, shape=(*grid.shape, outputs)) if probabilities else None
        networks = [self._set_for(scan, network, outputs) for network in self.networks]
        if on_device.fits(networks, scan, outputs):
            on_device.segment(networks, scan, self.encoding, labels, maps)
        elif maps is None and len(networks) == 1:
            join(networks[0].labels(scan, self.encoding), grid.to_slices(labels))
        elif maps is None and _share_a_grid(networks, scan):
            members = [network.blended(scan) for network in networks]
            slabs = restore_ensemble(members, scan, networks[0].plan, self.encoding)
            join(slabs, grid.to_slices(labels))
        else:
            self._average(networks, scan, labels, maps)
        postprocess(labels, grid.spacing, self.classes, self.settings)
        return Segmentation(labels, maps, grid, self.classes)

    def _set_for(self, scan: Scan, network: WindowedNetwork, outputs: int) -> WindowedNetwork:
        """`network`, going coarse to fine if that is asked for and the scan has room for it."""
        if (
            self.settings.coarse_to_fine
            and self.classes.background
            and scan.geometry.rank == self.rank
            and math.prod(planned_shape(scan.geometry, network.plan)) * outputs <= _MOST_LOGITS
        ):
            share = _BLEND_BYTES // len(self.networks)
            return replace(network, coarse_to_fine=self.encoding, blend_bytes=share)
        return network

    def _average(
        self,
        networks: Sequence[WindowedNetwork],
        scan: Scan,
        labels: np.ndarray,
        maps: np.ndarray | None,
    ) -> None:
        """Fills in the labels and the probability maps, a slab at a time."""
        results = [scan.geometry.to_slices(each) for each in (labels, maps) if each is not None]
        start = 0
        for logits in in_step([network.logits(scan) for network in networks]):
            rows = max(1, _CACHED_VALUES // logits[0][0].size)
            for top in range(0, len(logits[0]), rows):
                few = [_by_output(each[top : top + rows]) for each in logits]
                slabs = self.encoding.decode(few, probabilities=maps is not None)
                for result, slab in zip(results, slabs, strict=True):
                    result[start : start + len(slab)] = slab
                start += len(few[0])


def _share_a_grid(networks: Sequence[WindowedNetwork], scan: Scan) -> bool:
    if any(network.plan.nnunet for network in networks):
        return False
    return len({planned_shape(scan.geometry, network.plan) for network in networks}) == 1


def _by_output(logits: np.ndarray) -> np.ndarray:
    """A copy with each output in one piece, since NumPy reduces a short innermost axis slowly."""
    return np.moveaxis(np.moveaxis(logits, -1, 0).copy(), 0, -1)
