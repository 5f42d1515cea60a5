"""The formats of stored labels. Training and `evaluate` both read them through here.

To add one, subclass `label_source.LabelSource` in a new file, and list it in `LABEL_FORMATS`.
"""

import contextlib
import functools
import pkgutil

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.data.label_formats.mask_file import MaskFile
from raunet_jax.data.label_formats.zipped_masks import zipped_masks
from raunet_jax.io.paths import ZIP

LABEL_FORMATS = [  # As `file:Class`.
    "mask_file:MaskFile",
    "dicom_labels:DicomLabels",
]


def open_labels(path: epath.Path) -> LabelSource:
    """The labels at `path`, not yet read. What no other format accepts is taken for a mask."""
    others = (each for each in _formats() if each is not MaskFile)
    source = next((each for each in others if each.accepts(path)), MaskFile)(path)
    if type(source) is MaskFile and path.name.lower().endswith(ZIP):
        with contextlib.suppress(InputError):  # It is reported when it is read.
            return zipped_masks(path) or source
    return source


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
