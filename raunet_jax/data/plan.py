"""The preprocessing of a model, planned from its training cases and saved with it."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

import numpy as np

from raunet_jax.config.preprocess_settings import FrameScheme, PreprocessSettings, Scheme
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import KINDS
from raunet_jax.core.settings import Settings
from raunet_jax.data.case import Modality
from raunet_jax.data.fingerprint import Fingerprint
from raunet_jax.data.intensities import AIR, Histogram, Levels
from raunet_jax.data.nnunet_steps import NnunetScheme, NnunetSteps
from raunet_jax.io import MAX_VOXELS

_DECLARED: dict[Modality, Scheme] = {"ct": "ct", "other": "case", "unscaled": "none"}
_LABELLED_BORDERS = 0.05  # In so few of the frames, labels in the borders are slips.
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


class Extent(Settings):
    """The size of a volume in millimetres. Each is the middle one of its three axes."""

    side: float
    voxel: float

    @classmethod
    def of(cls, shapes: Sequence[Sequence[int]], spacings: Sequence[Sequence[float]]) -> Self:
        """The median of several volumes."""
        sides = np.median(np.multiply(shapes, spacings), axis=-1)
        return cls(side=np.median(sides), voxel=np.median(np.median(spacings, axis=-1)))

    def in_other_units(self, usual: "Extent") -> bool:
        """A crop changes only the side, resampling only the voxel, and a wrong unit both."""
        ratios = np.array([self.side / usual.side, self.voxel / usual.voxel])
        return any(each.min() > 2 and each.prod() > 20 for each in (ratios, 1 / ratios))


class Plan(Settings):
    """All that prediction must repeat of training's preprocessing.

    Attributes:
      normalise: the scheme of all channels, or of each.
      windows: of each channel, unless its scheme has none. Empty if no channel has one.
      levels: likewise, what a scan's intensities are checked against.
      extent: of the training volumes, which a scan's is checked against.
      skip_padding: whether `case` leaves out what lies outside a CT scan's field of view. It did
        not in format 1.
      nnunet: set if scans take nnU-Net's way, which alone has its schemes.
      crop_borders: whether a frame's black borders are cut off first.
    """

    channels: int
    normalise: Literal[Scheme, FrameScheme, NnunetScheme] | tuple[Scheme | NnunetScheme, ...]
    windows: tuple[IntensityWindow | None, ...] = ()
    levels: tuple[Histogram | Levels | None, ...] = ()
    spacing: tuple[float, ...] | None = None
    size: tuple[int, ...] | None = None
    extent: Extent | None = None
    skip_padding: bool = False
    nnunet: NnunetSteps | None = None
    crop_borders: bool = False

    @property
    def schemes(self) -> tuple[str, ...]:
        """`normalise`, for each channel."""
        given = self.normalise
        return (given,) * self.channels if isinstance(given, str) else given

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
        vanishes = ((exact < 1) & (np.array(shape) >= 16)).any()
        if vanishes or exact.prod() > MAX_VOXELS:
            fault = "be under one voxel thick" if vanishes else f"exceed {MAX_VOXELS:,} voxels"
            raise InputError(
                f"would {fault} when resampled to {_times(self.spacing or ())} mm. Correct the "
                f"spacing in its header, which is {_times(spacing)} mm, or preprocess.spacing."
            )
        return tuple(max(1, round(n)) for n in exact)

    def check_extent(self, shape: Sequence[int], spacing: Sequence[float]) -> None:
        """Raises `InputError` if a volume's header seems to be in other units than training's."""
        if self.extent and Extent.of([shape], [spacing]).in_other_units(self.extent):
            raise InputError(
                f"measures {_times(np.multiply(shape, spacing).tolist())} mm in voxels of "
                f"{_times(spacing)} mm, but the training scans are about {self.extent.side:.4g} mm "
                f"across in voxels of {self.extent.voxel:.4g} mm, so its mask would be wrong. Is a "
                "header in metres or centimetres? Correct the spacing in its header; if it is "
                "right, set preprocess.check_scale=false."
            )

    def check_scale(
        self, levels: Sequence | np.ndarray, percentiles: Sequence | np.ndarray
    ) -> None:
        """Raises `InputError` if a CT channel is in other units than training's.

        Args:
          levels: the scan's `intensity_levels`.
          percentiles: its `intensity_percentiles`.
        """
        for c, known in enumerate(self.levels):
            found = levels[c] if isinstance(known, Levels) else percentiles[c]
            if known and (fault := known.misfit(found)):
                raise InputError(
                    f"{f'channel {c} ' if self.channels > 1 else ''}{fault}, so its mask would be "
                    "wrong. Give it in the units of the training data; if it is, set "
                    "preprocess.check_scale=false."
                )

    def with_checks(self, settings: PreprocessSettings) -> Self:
        """A copy, without the checks of a scan's units if `settings` turn them off."""
        changes = {} if settings.check_scale else {"levels": (), "extent": None}
        return self.model_copy(update=changes)

    def __str__(self) -> str:
        if self.size is not None:
            cut = "cut free of black borders, " * self.crop_borders
            grid = f"frames {cut}resized to {self.size[0]} high by {self.size[1]} wide"
        else:
            how = "cropped and resampled as by nnU-Net" if self.nnunet else "resampled"
            grid = f"volumes {how} to {_times(self.spacing or ())} mm"
        if isinstance(self.normalise, str):
            return f"{grid}, {_scale_in_words(self.normalise, self.windows)}"
        scales = [
            f"channel {c} {_scale_in_words(scheme, self.windows[c : c + 1])}"
            for c, scheme in enumerate(self.normalise)
        ]
        return ", ".join([grid, *scales])


def make_plan(
    fingerprints: Sequence[Fingerprint],
    settings: PreprocessSettings,
    modalities: Sequence[Modality] = (),
    frame_scale: str = "imagenet",
) -> Plan:
    """Fills in what `settings` leave open, from the fingerprints of the training cases.

    Args:
      modalities: what the data set declares of each channel.
      frame_scale: how the network wants its frames scaled.
    """
    if len(fingerprints[0].shape) == 2:
        return _frame_plan(fingerprints, settings, frame_scale)
    if settings.size:
        raise InputError("preprocess.size is for frames; for volumes, set preprocess.spacing.")
    schemes = _schemes(fingerprints, settings, modalities)
    windows, levels = [], []
    for c, scheme in enumerate(schemes if "ct" in schemes else ()):
        is_ct = scheme == "ct"
        windows.append(_window(fingerprints, c) if is_ct else None)
        levels.append(Histogram.of([s.percentiles[c] for s in fingerprints]) if is_ct else None)
    spacings = [s.spacing for s in fingerprints]
    plan = Plan(
        channels=len(schemes),
        normalise=schemes if len(set(schemes)) > 1 else schemes[0],
        windows=windows,
        levels=levels,
        spacing=settings.spacing or _median(spacings, 4),
        extent=Extent.of([s.shape for s in fingerprints], spacings),
        skip_padding=True,
    )
    return plan.with_checks(settings)


def _frame_plan(
    fingerprints: Sequence[Fingerprint], settings: PreprocessSettings, frame_scale: str
) -> Plan:
    normalise, channels = settings.normalise or frame_scale, len(fingerprints[0].levels)
    if settings.spacing:
        raise InputError("preprocess.spacing is for volumes; for frames, set preprocess.size.")
    if normalise == "ct" or not isinstance(normalise, str):
        given = "ct" if normalise == "ct" else "a list"
        raise InputError(f"preprocess.normalise cannot be {given} for frames; remove it.")
    return Plan(
        channels=channels,
        normalise=normalise,
        windows=frame_windows(normalise) * (channels // 3) if normalise in _FRAME_SCALES else (),
        size=settings.size or _median([s.shape for s in as_cropped(fingerprints, settings)], 0),
        crop_borders=_crops_borders(fingerprints, settings),
    )


def as_cropped(
    fingerprints: Sequence[Fingerprint], settings: PreprocessSettings
) -> Sequence[Fingerprint]:
    """The fingerprints, each with the shape that is left to be resized."""
    if not _crops_borders(fingerprints, settings):
        return fingerprints
    return [each.model_copy(update={"shape": each.picture or each.shape}) for each in fingerprints]


def _crops_borders(fingerprints: Sequence[Fingerprint], settings: PreprocessSettings) -> bool:
    labelled = sum(each.picture is None for each in fingerprints)
    return settings.crop_borders is not False and labelled <= _LABELLED_BORDERS * len(fingerprints)


def _schemes(
    fingerprints: Sequence[Fingerprint],
    settings: PreprocessSettings,
    modalities: Sequence[Modality],
) -> Sequence[str]:
    """The scheme of each channel of a volume: as set, or else as declared, or else as it looks."""
    darkest = np.median([s.levels for s in fingerprints], axis=0)[:, 0]
    given, channels = settings.normalise, len(darkest)
    if given in _FRAME_SCALES:
        raise InputError(f"preprocess.normalise cannot be {given} for volumes; remove it.")
    if isinstance(given, str):
        return [given] * channels
    if given is not None and len(given) != channels:
        raise InputError(
            f"preprocess.normalise lists {len(given)} schemes, but the cases have {channels} "
            "channel(s). Give one for each, or one word for all."
        )
    if len(modalities) == channels:
        return given or [_DECLARED[modality] for modality in modalities]
    return given or ["ct" if low < AIR else "case" for low in darkest]


def frame_windows(normalise: str) -> tuple[IntensityWindow, ...]:
    """The scales of red, green and blue, for `imagenet` or `centred`."""
    return tuple(
        IntensityWindow(low=0, high=255, mean=m, std=s) for m, s in _FRAME_SCALES[normalise]
    )


def _scale_in_words(scheme: str, windows: Sequence[IntensityWindow | None]) -> str:
    ranges = ", ".join(f"{w.low:.4g} to {w.high:.4g}" for w in windows if w)
    return {
        "ct": f"clipped to {ranges} and standardised as CT",
        "case": "each standardised by its own mean and deviation",
        "none": "with its intensities as they are",
        "imagenet": "standardised as ImageNet was",
        "centred": "scaled to lie between -1 and 1",
        "non_zero": "each standardised within the outline of what is not 0",
        "range": "each scaled to lie between 0 and 1",
        "bytes": "divided by 255",
    }[scheme]


def _times(values: Sequence[float]) -> str:
    return "x".join(f"{value:.4g}" for value in values)


def _median(rows: Sequence[Sequence[float]], digits: int) -> list[float]:
    return np.median(rows, axis=0).round(digits).tolist()


def _window(fingerprints: Sequence[Fingerprint], channel: int) -> IntensityWindow:
    values = np.concatenate([s.foreground[channel] for s in fingerprints])
    if not values.size:
        raise InputError("All foreground lies in the scans' padding. Check the labels.")
    low, high = np.percentile(values, [0.5, 99.5])
    if low == high:
        raise InputError(
            f"The foreground of the training cases has the one intensity {low:g} in channel "
            f"{channel}, so it sets no CT window. Set preprocess.normalise to case."
        )
    values = values.clip(low, high)
    return IntensityWindow(low=low, high=high, mean=values.mean(), std=values.std())
