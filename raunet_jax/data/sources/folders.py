"""Listing folders, on a disk or in a bucket."""

import os
from collections.abc import Iterator

from etils import epath

from raunet_jax import io
from raunet_jax.core.errors import InputError
from raunet_jax.data.label_formats import holds_labels, label_suffixes
from raunet_jax.io.paths import resolved, suffix


def existing(path: epath.PathLike, what: str) -> epath.Path:
    """`path` made absolute. `what` is its name in the error if it does not exist."""
    absolute = resolved(path)
    if not absolute.exists():
        raise InputError(f"{what} {absolute} does not exist.")
    return absolute


def children(folder: epath.Path) -> list[epath.Path]:
    """What `folder` holds, sorted and without clutter."""
    try:
        return sorted(path for path in folder.iterdir() if not io.is_clutter(path))
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror or error}.") from error


def walk(path: epath.Path, above: frozenset[str] = frozenset()) -> Iterator[epath.Path]:
    """Every frame, volume, video and label file at or under `path`. A DICOM folder is one."""
    if (real := os.path.realpath(path)) in above:
        return
    inside = children(path) if path.is_dir() else []
    if io.kind(path) or holds_labels(path):
        yield path
    for child in inside:
        yield from walk(child, above | {real})


def known_suffix(path: epath.PathLike) -> str:
    """The suffix of an image's or a label's format, or `""`."""
    return suffix(path, label_suffixes())


def bare_stem(path: epath.PathLike) -> str:
    """The name without its `known_suffix`."""
    return io.stem(path, label_suffixes())


def bare_name(path: epath.Path, top: epath.Path) -> str:
    """`path` relative to `top` and without its suffix; its own name if it is `top`."""
    return "/".join([*path.relative_to(top).parts[:-1], bare_stem(path)])
