"""The formats of stored labels. Training and `evaluate` both read them through here.

To add one, subclass `label_source.LabelSource` in a new file, and list it in `LABEL_FORMATS`.
"""

import functools
import pkgutil

from etils import epath

from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.data.label_formats.mask_file import MaskFile

LABEL_FORMATS = [  # As `file:Class`.
    "mask_file:MaskFile",
    "dicom_labels:DicomLabels",
]


def open_labels(path: epath.Path) -> LabelSource:
    """The labels at `path`, not yet read. What no other format accepts is taken for a mask."""
    others = (each for each in _formats() if each is not MaskFile)
    return next((each for each in others if each.accepts(path)), MaskFile)(path)


def holds_labels(path: epath.Path) -> bool:
    """Whether some format accepts `path`. A picture may, of course, be an image instead."""
    return any(each.accepts(path) for each in _formats())


@functools.cache
def label_suffixes() -> tuple[str, ...]:
    """The suffixes of all formats."""
    return tuple(suffix for each in _formats() for suffix in each.suffixes)


@functools.cache
def _formats() -> list[type[LabelSource]]:
    return [pkgutil.resolve_name(f"{__name__}.{location}") for location in LABEL_FORMATS]
