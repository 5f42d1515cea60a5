"""Listing folders, on a disk or in a bucket."""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator

from etils import epath

from raunet_jax import io
from raunet_jax.core.errors import InputError
from raunet_jax.data.label_formats import holds_labels, label_suffixes
from raunet_jax.data.sources.passed_over import PassedOver
from raunet_jax.io.dicom import marks
from raunet_jax.io.dicom.contents import entries_in, first_slice, is_unpacked
from raunet_jax.io.paths import (
    FRAMES,
    ZIP,
    dicom_mark,
    files_of,
    is_folder,
    is_remote,
    may_be_dicom,
    resolved,
    suffix,
)

NO_SCANS = "that are DICOM but no scan, as localisers, screenshots and reports are"

_OWN_RECORD = re.compile(r"^\.raunet_|\.raunet$")
"""The hidden files in which `predict` notes what it wrote."""


def existing(path: epath.PathLike, what: str) -> epath.Path:
    """`path` made absolute. `what` is its name in the error if it does not exist."""
    absolute = resolved(path)
    if not absolute.exists():
        raise InputError(f"{what} {absolute} does not exist.")
    return absolute


def children(
    folder: epath.Path, passed: PassedOver | None = None, *, frames: bool = True
) -> list[epath.Path]:
    """What `folder` holds, sorted and without clutter, or zips that are unpacked there.

    Args:
      frames: whether pictures are wanted. They may be very many, and `epath` is slow.
    """
    place = os.fspath(folder)
    try:
        names = [path.name for path in folder.iterdir()] if is_remote(place) else os.listdir(place)
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror or error}.") from error
    wanted = (name for name in sorted(names) if frames or not name.lower().endswith(FRAMES))
    inside = [type(folder)(os.path.join(place, name)) for name in wanted]
    clutter = {path for path in inside if io.is_clutter(path.name)}
    if passed:
        others = (path for path in clutter if not _OWN_RECORD.search(path.name))
        passed.add("that are hidden, or an index of their folder", others)
    zips = (path for path in inside if path.name.lower().endswith(ZIP) and path not in clutter)
    clutter.update(copies := list(filter(is_unpacked, zips)))
    if passed:
        passed.add("that are zips whose files lie beside them", copies)
    return [path for path in inside if path not in clutter] if clutter else inside


def walk(
    path: epath.Path, passed: PassedOver | None = None, above: frozenset[str] = frozenset()
) -> Iterator[epath.Path]:
    """Every frame, volume, video and label file at or under `path`.

    A folder of DICOM slices is one volume. Files that are each a whole one stand for themselves.
    """
    if not path.is_dir():
        yield from filter(_is_read, [path])
        return
    volumes = _whole_volumes(path)
    is_series = not volumes and _is_read(path)
    if is_series:
        yield path
    if (real := os.path.realpath(path)) in above:
        return
    unread, extras, headers = set(), [], []
    folder = os.fspath(path)  # `epath` takes long to spell a path, and frames come in 100,000s.
    for child in children(path, passed):
        if is_folder(f"{folder}/{child.name}"):
            yield from walk(child, passed, above | {real})
        elif child.name.lower().endswith(FRAMES):
            yield child
        elif not (known_suffix(child) or may_be_dicom(child.name)):
            unread.add(child)
        elif dicom_mark(child) == "other":
            if os.fspath(child) in volumes:
                yield child
            elif not is_series:
                extras.append(child)
        elif _is_read(child):
            headers += [child] if suffix(child).endswith((".mhd", ".nhdr")) else []
            yield child
        else:
            unread.add(child)
    if passed:
        for header in headers if unread else ():
            with contextlib.suppress(InputError, OSError):  # It is reported when it is read.
                unread -= set(files_of(header))
        passed.add("of no format that is read", unread)
        passed.add(NO_SCANS, extras)


def _whole_volumes(folder: epath.Path) -> set[str]:
    """The DICOM files in `folder`, if it has several scans and each is one file."""
    with contextlib.suppress(InputError):  # It is reported when it is read.
        if (first := first_slice(folder)) and (first.is_volume or first.role == "damaged"):
            from raunet_jax.io.dicom.catalogue import series_of

            entries = entries_in(folder)
            damaged = {entry.path for entry in entries if entry.role == "damaged"}
            scans = series_of(entry for entry in entries if entry.role == "slice")
            if scans and all(len(scan.files) == 1 and scan.first.is_volume for scan in scans):
                files = damaged | {scan.first.path for scan in scans}
                return files if len(files) > 1 else set()
    return set()


def has_dicom_labels(files: Iterable[epath.Path]) -> bool:
    """Whether there is a SEG or an RTSTRUCT among what `walk` gave, or in a zip among that."""
    for path in (path for path in files if not path.name.lower().endswith(FRAMES)):
        with contextlib.suppress(InputError):  # A damaged zip is reported when it is read.
            if dicom_mark(path) in ("SEG", "RTSTRUCT") or (
                os.fspath(path).lower().endswith(ZIP) and any(e.is_labels for e in entries_in(path))
            ):
                return True
    return False


def _is_read(path: epath.Path) -> bool:
    return bool(io.kind(path) or holds_labels(path))


def known_suffix(path: epath.PathLike) -> str:
    """The suffix of an image's or a label's format, or `""`."""
    return _suffix_of(path.name if isinstance(path, epath.Path) else os.path.basename(path))


@functools.lru_cache(maxsize=2**18)
def _suffix_of(name: str) -> str:
    return suffix(name, label_suffixes())


def bare_stem(path: epath.Path | str) -> str:
    """The name of `path`, or a name, without its `known_suffix`."""
    name = path if isinstance(path, str) else path.name
    return name[: len(name) - len(_suffix_of(name))]


def bare_name(path: epath.Path, top: epath.Path) -> str:
    """`path` relative to `top` and without its suffix; its own name if it is `top`."""
    is_series = known_suffix(path) in marks.SUFFIXES and is_folder(path)  # Such as `ct.dicom/`.
    return "/".join(
        [*path.relative_to(top).parts[:-1], path.name if is_series else bare_stem(path)]
    )
