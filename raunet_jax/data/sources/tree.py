"""Listing folders, on a disk or in a bucket."""

import os
from collections.abc import Iterator

from etils import epath

from raunet_jax import io
from raunet_jax.errors import InputError
from raunet_jax.io.paths import resolved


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
    """Every frame, volume and video at or under `path`. A DICOM folder is one volume."""
    if (real := os.path.realpath(path)) in above:
        return
    inside = children(path) if path.is_dir() else []
    if io.kind(path):
        yield path
    for child in inside:
        yield from walk(child, above | {real})


def bare_name(path: epath.Path, top: epath.Path) -> str:
    """`path` relative to `top` and without its suffix; its own name if it is `top`."""
    return "/".join([*path.relative_to(top).parts[:-1], io.stem(path)])
