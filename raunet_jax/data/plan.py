"""The preprocessing of a model, planned from its training cases and saved with it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np

from raunet_jax.config.preprocess_settings import PreprocessSettings
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import KINDS
from raunet_jax.core.settings import Settings
from raunet_jax.data.fingerprint import Fingerprint
from raunet_jax.io import MAX_VOXELS

_AIR = -800  # Hounsfield units
_FRAME_SCALES = {  # The mean and the deviation of red, green and blue.
    "imagenet": ((123.675, 58.395), (116.28, 57.12), (103.53, 57.375)),
    "centred": ((127.5, 127.5),) * 3,
}


class IntensityWindow(Settings):
    """A fixed intensity scale of one channel."""

    low: float
    high: float
    mean: float
    std: float


class Levels(Settings):
    """How one channel of the training scans looked, to tell a scan on another scale."""

    spread: float
    """The median distance between a scan's 0.5th and 99.5th percentiles."""
    tissue: tuple[float, float]
    """The quartiles of the scans' 90th percentiles."""


class Plan(Settings):
    """All that prediction must repeat of training's preprocessing."""

    channels: int
    normalise: Literal["ct", "case", "imagenet", "centred"]
    windows: tuple[IntensityWindow, ...] = ()
    levels: tuple[Levels, ...] = ()
    spacing: tuple[float, ...] | None = None
    size: tuple[int, ...] | None = None

    @property
    def rank(self) -> int:
        """2 for frames, 3 for volumes."""
        return 2 if self.spacing is None else 3

    @property
    def kind(self) -> str:
        """`frame` or `volume`."""
        return KINDS[self.rank]

    def rank_problems(self, shapes: Mapping[str, Sequence[int] | None]) -> list[str]:
        """A message for each of `shapes`, by its setting, that has another number of axes."""
        return [
            f"{key} has {len(shape)} numbers, but the cases are {self.kind}s, which need "
            f"{self.rank}."
            for key, shape in shapes.items()
            if shape and len(shape) != self.rank
        ]

    def shape(self, shape: Sequence[int], spacing: Sequence[float]) -> tuple[int, ...]:
        """The shape, after preprocessing, of a scan with this canonical shape and spacing."""
        if self.size is not None:
            return self.size
        exact = np.multiply(shape, spacing) / self.spacing
        if exact.prod() > MAX_VOXELS:
            raise InputError(
                f"would exceed {MAX_VOXELS:,} voxels as one of the {self}. Check the spacing in "
                f"its header, which is {'x'.join(f'{s:.4g}' for s in spacing)} mm."
            )
        return tuple(max(1, round(n)) for n in exact)

    def check_scale(self, levels: Iterable[Sequence[float]]) -> None:
        """Raises `InputError` if a CT scan's `intensity_levels` are in other units."""
        for (low, tissue, high), known in zip(levels, self.levels, strict=False):
            distance = max(known.tissue[0] - tissue, tissue - known.tissue[1])
            if high - low < known.spread / 5 or distance > known.spread / 2:
                raise InputError(
                    f"has intensities from {low:.4g} to {high:.4g} (90th percentile {tissue:.4g}), "
                    f"but the training scans span about {known.spread:.4g} (90th percentile near "
                    f"{np.mean(known.tissue):.4g}), so its mask would be wrong. Give it in the "
                    "units of the training data; if it is, set preprocess.check_scale=false."
                )

    def __str__(self) -> str:
        if self.size is not None:
            grid = f"frames resized to {self.size[0]} high by {self.size[1]} wide"
        else:
            grid = f"volumes resampled to {'x'.join(f'{s:.4g}' for s in self.spacing or ())} mm"
        ranges = ", ".join(f"{w.low:.4g} to {w.high:.4g}" for w in self.windows)
        scale = {
            "ct": f"clipped to {ranges} and standardised as CT",
            "case": "each standardised by its own mean and deviation",
            "imagenet": "standardised as ImageNet was",
            "centred": "scaled to lie between -1 and 1",
        }
        return f"{grid}, {scale[self.normalise]}"


def make_plan(
    fingerprints: Sequence[Fingerprint],
    settings: PreprocessSettings,
    modality: str | None,
    frame_scale: str = "imagenet",
) -> Plan:
    """Fills in what `settings` leave open, from the fingerprints of the training cases.

    Args:
      frame_scale: how the network wants its frames scaled.
    """
    frames = len(fingerprints[0].shape) == 2
    levels = np.array([s.levels for s in fingerprints])
    channels = levels.shape[1]
    if frames and settings.spacing:
        raise InputError("preprocess.spacing is for volumes; for frames, set preprocess.size.")
    if not frames and settings.size:
        raise InputError("preprocess.size is for frames; for volumes, set preprocess.spacing.")
    holds_air = channels == 1 and np.median(levels[:, 0, 0]) < _AIR
    is_ct = modality == "ct" or (modality is None and holds_air)
    normalise = settings.normalise or (frame_scale if frames else "ct" if is_ct else "case")
    if normalise in (["ct"] if frames else _FRAME_SCALES):
        kind = "frames" if frames else "volumes"
        raise InputError(f"preprocess.normalise cannot be {normalise} for {kind}; remove it.")

    fields: dict = {"channels": channels, "normalise": normalise}
    if frames:
        fields["size"] = settings.size or _median([s.shape for s in fingerprints], 0)
    else:
        fields["spacing"] = settings.spacing or _median([s.spacing for s in fingerprints], 4)
    if normalise in _FRAME_SCALES:
        fields["windows"] = frame_windows(normalise) * (channels // 3)
    if normalise == "ct":
        fields["windows"] = [_window(fingerprints, channel) for channel in range(channels)]
    if normalise == "ct" and settings.check_scale:
        fields["levels"] = [
            Levels(spread=np.median(high - low), tissue=np.percentile(tissue, [25, 75]))
            for low, tissue, high in levels.transpose(1, 2, 0)
        ]
    return Plan(**fields)


def frame_windows(normalise: str) -> tuple[IntensityWindow, ...]:
    """The scales of red, green and blue, for `imagenet` or `centred`."""
    return tuple(
        IntensityWindow(low=0, high=255, mean=m, std=s) for m, s in _FRAME_SCALES[normalise]
    )


def _median(rows: Sequence[Sequence[float]], digits: int) -> list[float]:
    return np.median(rows, axis=0).round(digits).tolist()


def _window(fingerprints: Sequence[Fingerprint], channel: int) -> IntensityWindow:
    values = np.concatenate([s.foreground[channel] for s in fingerprints])
    low, high = np.percentile(values, [0.5, 99.5])
    if low == high:
        raise InputError(
            f"The foreground of the training cases has the one intensity {low:g}, so it sets no "
            "CT window. Set preprocess.normalise to case."
        )
    values = values.clip(low, high)
    return IntensityWindow(low=low, high=high, mean=values.mean(), std=values.std())
