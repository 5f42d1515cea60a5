"""Listing folders, on a disk or in a bucket."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator

from etils import epath

from raunet_jax import io
from raunet_jax.core.errors import InputError
from raunet_jax.data.label_formats import holds_labels, label_suffixes
from raunet_jax.data.sources.passed_over import PassedOver
from raunet_jax.io.paths import files_of, resolved, suffix

_OWN_RECORD = re.compile(r"^\.raunet_|\.raunet$")
"""The hidden files in which `predict` notes what it wrote."""


def existing(path: epath.PathLike, what: str) -> epath.Path:
    """`path` made absolute. `what` is its name in the error if it does not exist."""
    absolute = resolved(path)
    if not absolute.exists():
        raise InputError(f"{what} {absolute} does not exist.")
    return absolute


def children(folder: epath.Path, passed: PassedOver | None = None) -> list[epath.Path]:
    """What `folder` holds, sorted and without clutter."""
    try:
        inside = sorted(folder.iterdir(), key=lambda path: path.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror or error}.") from error
    clutter = set(filter(io.is_clutter, inside))
    if passed:
        others = (path for path in clutter if not _OWN_RECORD.search(path.name))
        passed.add("that are hidden, or an index of their folder", others)
    return [path for path in inside if path not in clutter] if clutter else inside


def walk(
    path: epath.Path, passed: PassedOver | None = None, above: frozenset[str] = frozenset()
) -> Iterator[epath.Path]:
    """Every frame, volume, video and label file at or under `path`. A DICOM folder is one."""
    if _is_read(path):
        yield path
    if not path.is_dir() or (real := os.path.realpath(path)) in above:
        return
    unread, wholes = set(), [path] if passed and io.kind(path) else []
    for child in children(path, passed):
        if child.is_dir():
            yield from walk(child, passed, above | {real})
        elif _is_read(child):
            wholes += [child] if suffix(child).endswith((".mhd", ".nhdr")) else []
            yield child
        else:
            unread.add(child)
    if passed and unread:
        for whole in wholes:
            with contextlib.suppress(InputError, OSError):  # It is reported when it is read.
                unread -= set(files_of(whole))
        passed.add("of no format that is read", unread)


def _is_read(path: epath.Path) -> bool:
    return bool(io.kind(path) or holds_labels(path))


def known_suffix(path: epath.PathLike) -> str:
    """The suffix of an image's or a label's format, or `""`."""
    return _suffix_of(path.name if isinstance(path, epath.Path) else os.path.basename(path))


@functools.lru_cache(maxsize=2**17)
def _suffix_of(name: str) -> str:
    return suffix(name, label_suffixes())


def bare_stem(path: epath.Path | str) -> str:
    """The name of `path`, or a name, without its `known_suffix`."""
    name = path if isinstance(path, str) else path.name
    return name[: len(name) - len(_suffix_of(name))]


def bare_name(path: epath.Path, top: epath.Path) -> str:
    """`path` relative to `top` and without its suffix; its own name if it is `top`."""
    return "/".join([*path.relative_to(top).parts[:-1], bare_stem(path)])
