"""The label values that a file holds, before a class table gives them a meaning."""

import functools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raunet_jax.core.classes import LabelValue
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.io.checks import check_finite
from raunet_jax.io.name_lists import NameList
from raunet_jax.ops.run_lengths import remap, tally

SMEARED = (
    "holds a run of grey levels between its label values, as JPEG, smoothing or linear resampling "
    "leaves, or it is an image and no label map. Export the labels again without loss (PNG or "
    "NIfTI), resampled by nearest neighbour. If the masks hold one class, white on black, setting "
    "data.mask_threshold to 128 reads them as they are"
)
_ROUNDING = 0.25
_GREY = 0x010101


@dataclass(frozen=True, eq=False)
class LabelValues:
    """A label map as stored.

    Attributes:
      name: the file, for messages.
      codes: integers `[*geometry.shape]`. Each is its own label value, unless `rgb` or `segments`
        says otherwise.
      rgb: whether codes are colours, packed as `0xrrggbb`.
      palette: the packed colour of each code of a palette picture.
      segments: for labels that go by name, the name of each code but 0, which is unlabelled.
      name_list: the names that a file beside the mask gives its codes.
    """

    name: str
    codes: np.ndarray
    geometry: Geometry
    rgb: bool = False
    palette: Sequence[int] = ()
    segments: Mapping[int, str] | None = None
    name_list: NameList | None = None

    def counts(self) -> dict[LabelValue, int]:
        """How many pixels hold each value."""
        return {self.value(code): count for code, count in self.code_counts().items()}

    def code_counts(self) -> dict[int, int]:
        """How many pixels hold each code, in rising order of codes."""
        return dict(sorted(self._tally[0].items()))

    def value(self, code: int) -> LabelValue:
        """The number, colour or segment name that `code` stands for."""
        return _hex(code) if self.rgb else (self.segments or {}).get(code, code)

    def legend(self) -> dict[int, str]:
        """The listed name, or else the palette's colour, of each code in use that has one.

        A palette that is the plain ramp of greys tells nothing, and nor does a colour that an
        earlier entry has too.
        """
        codes, palette = self.code_counts(), list(self.palette)
        if self.name_list:
            return {code: name for code in codes if (name := self.name_list.names.get(code))}
        if len(palette) > 1 and palette == [level * _GREY for level in range(len(palette))]:
            return {}
        used = {code: palette[code] for code in codes if code in range(len(palette))}
        return {code: _hex(each) for code, each in used.items() if palette.index(each) == code}

    @property
    def has_grey_palette(self) -> bool:
        """Whether it has a palette, and nothing but greys in it."""
        return bool(self.palette) and not any(colour % _GREY for colour in self.palette)

    def spellings(self, code: int) -> tuple[LabelValue, ...]:
        """The values by which a class table may declare `code`, the one that counts first.

        A mask of a colour-coded set may happen to be all grey or to have a palette, so in a frame
        a grey level and its colour are the same value, as are a palette's index and its colour.
        """
        if self.rgb:
            level, tint = divmod(code, _GREY)
            return (_hex(code),) if tint else (_hex(code), level)
        if code in range(len(self.palette)):
            return _hex(self.palette[code]), code
        if self.geometry.is_frame and code in range(256) and code not in (self.segments or ()):
            return code, _hex(code * _GREY)
        return (self.value(code),)

    def is_smeared(self, codes: Collection[int] | None = None) -> bool:
        """Whether `codes`, by default all, are many and mostly a pixel or two wide."""
        pixels, runs = self._tally
        codes = pixels if codes is None else codes
        thin = sum(pixels[code] < 2.5 * runs[code] for code in codes)
        return self.segments is None and thin >= 6 and thin > len(codes) / 2

    def thresholded(self, level: int | None) -> "LabelValues":
        """255 where the brightest of red, green and blue reaches `level`, and else 0."""
        if level is None or self.segments is not None:
            return self
        table = {code: 255 * (self.brightness(code) >= level) for code in self.code_counts()}
        return LabelValues(self.name, remap(self.codes, table, np.uint8), self.geometry)

    def foreground(self) -> np.ndarray:
        """Where it is not 0. In a palette that uses black, that stands for 0."""
        black = [code for code in self.code_counts() if not self.brightness(code)]
        return self.codes != (black[0] if black else 0)

    def brightness(self, code: int) -> int:
        """The level of `code`: of a colour, that of its brightest channel."""
        if self.rgb:
            return max(code.to_bytes(3))
        return max(self.palette[code].to_bytes(3)) if code in range(len(self.palette)) else code

    @functools.cached_property
    def _tally(self) -> tuple[Counter[int], Counter[int]]:
        return tally(self.codes)


def array_values(array: np.ndarray, geometry: Geometry, name: str) -> LabelValues:
    """The values of `array`, `[*geometry.shape]` or with a last axis of channels.

    Floats are rounded. A frame's channels are grey or RGB, each with or without alpha.
    """
    rank = len(geometry.shape)
    if array.shape[:rank] != geometry.shape or array.ndim > rank + 1:
        raise InputError(f"{name}: has labels of shape {array.shape} for an image of {geometry}.")
    array = _whole(array if array.ndim > rank else array[..., None], name)
    channels = array.shape[-1]
    if channels > (4 if rank == 2 else 1):
        raise InputError(
            f"{name}: has {channels} channels. Save the labels as one label value per voxel."
        )
    if channels in (2, 4):
        array, alpha = array[..., :-1], array[..., -1]
        if alpha.min() < alpha.max() and (array == array[0, 0]).all():
            raise InputError(
                f"{name}: has one colour, and its labels only in its transparency. "
                "Save the alpha channel as a grey picture."
            )
    first, *others = np.moveaxis(array, -1, 0)
    if all(np.array_equal(first, other) for other in others):
        return LabelValues(name, first, geometry)
    if array.min() < 0 or array.max() > 255:
        raise InputError(f"{name}: has colours outside 0 to 255. Save it as 8-bit RGB.")
    return LabelValues(name, pack_colours(array), geometry, rgb=True)


def pack_colours(rgb: np.ndarray) -> np.ndarray:
    """`[..., 3]` levels as `[...]` codes `0xrrggbb`."""
    red, green, blue = (rgb[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _hex(packed: int) -> str:
    return f"#{packed:06x}"


def _whole(array: np.ndarray, name: str) -> np.ndarray:
    """`array` as integers, rounded plane by plane to need no second array of floats."""
    if array.dtype.kind != "f":
        return array.astype(np.uint8) if array.dtype == bool else array
    check_finite(name, array)
    low, high = round(float(array.min())), round(float(array.max()))
    if max(-low, high) >= 2**31:
        raise InputError(f"{name}: holds values from {low:g} to {high:g}, which are not labels.")
    out = np.empty_like(array, np.result_type(np.min_scalar_type(low), np.min_scalar_type(high)))
    axis = int(np.argmax(np.abs(array.strides[:-1])))
    for plane, target in zip(np.moveaxis(array, axis, 0), np.moveaxis(out, axis, 0), strict=True):
        target[...] = rounded = np.rint(plane)
        if (between := plane[np.abs(plane - rounded) > _ROUNDING]).size:
            raise InputError(f"{name}: {SMEARED}. One such value is {between[0]:.3g}.")
    return out
