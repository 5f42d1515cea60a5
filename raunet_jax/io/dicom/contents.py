"""The DICOM files in a folder or a zip, on a disk or in a bucket."""

import contextlib
import os
from collections.abc import Hashable, Iterator
from typing import IO, TYPE_CHECKING

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io import paths
from raunet_jax.io.archives import open_zip
from raunet_jax.io.checks import decoding
from raunet_jax.io.dicom.marks import HEAD, mark

if TYPE_CHECKING:
    from raunet_jax.io.dicom.entries import Entry

_known: dict[str, tuple[Hashable, tuple["Entry", ...]]] = {}
"""The entries of each place, and the state that it was in. Most commands ask more than once."""


def entries_in(place: epath.PathLike) -> tuple["Entry", ...]:
    """The DICOM files directly in a folder, or anywhere in a zip; or the one that `place` is."""
    name = os.fspath(place)
    with decoding(name):
        state = hash(tuple(map(_state, _files(name))))
    if name not in _known or _known[name][0] != state:
        _known[name] = state, tuple(_read_entries(name))
    return _known[name][1]


def entries_under(place: epath.PathLike) -> list["Entry"]:
    """`entries_in`, with those of all the folders below."""
    return [entry for each in _folders(place) for entry in entries_in(each)]


def first_slice(place: epath.PathLike) -> "Entry | None":
    """The first of `entries_in` that is a slice, or that is damaged and may have been one."""
    entries = _read_entries(os.fspath(place))
    return next((entry for entry in entries if entry.role in ("slice", "damaged")), None)


def has_scan(place: epath.PathLike, *, below: bool = False) -> bool:
    """Whether `place` has a `first_slice`. A zip that cannot be opened may have one."""
    try:
        return any(map(first_slice, _folders(place) if below else [place]))
    except InputError:
        return True


def is_unpacked(archive: epath.Path) -> bool:
    """Whether all the files of a zip lie beside it too, or in a folder of its name."""
    with contextlib.suppress(InputError), open_zip(archive) as files:
        sizes = [(name, size) for name, size in files.sizes.items() if not _is_hidden(name)]
        for top in (archive.with_suffix(""), archive.parent):
            if all((top / n).exists() and (top / n).stat().length == size for n, size in sizes):
                # Another patient's slices may have the same names and sizes.
                name, _ = max(sizes, key=lambda each: each[1], default=("", 0))
                with decoding(str(archive)):
                    return not name or _begins_alike(files.open(name), paths.open_bytes(top / name))
    return False


def _begins_alike(one: IO[bytes], other: IO[bytes]) -> bool:
    with one, other:
        return one.read(2**20) == other.read(2**20)


def _read_entries(place: str) -> Iterator["Entry"]:
    if paths.suffix(place) == paths.ZIP and not paths.is_folder(place):
        yield from _zip_entries(place)
        return
    with decoding(place):
        files = _files(place)
    for file in files:
        with decoding(file), paths.open_bytes(file) as stream:
            entry = _entry(file, "", stream)
        if entry:
            yield entry


def _zip_entries(place: str) -> Iterator["Entry"]:
    with open_zip(place) as archive:
        for name in sorted(archive.sizes):
            if paths.may_be_dicom(name) and not _is_hidden(name):
                with decoding(f"{place}/{name}"), archive.open(name) as stream:
                    entry = _entry(f"{place}/{name}", place, stream)
                if entry:
                    yield entry


def _entry(path: str, archive: str, stream: IO[bytes]) -> "Entry | None":
    head = stream.read(HEAD)
    if not mark(path, head):
        return None
    from raunet_jax.io.dicom.entries import read_entry  # Other folders need no pydicom.

    return read_entry(path, archive, head, stream)


def _files(place: str) -> list[str]:
    return paths.dicom_candidates(place) if paths.is_folder(place) else [place]


def _folders(place: epath.PathLike, above: frozenset[str] = frozenset()) -> Iterator[str]:
    name = os.fspath(place)
    if (real := os.path.realpath(name)) in above:
        return
    yield name
    with decoding(name):
        below = paths.subfolders(name) if paths.is_folder(name) else []
    for folder in below:
        yield from _folders(folder, above | {real})


def _is_hidden(name: str) -> bool:
    return any(map(paths.is_clutter, name.split("/")))


def _state(file: str) -> Hashable:
    if paths.is_remote(file):
        remote = epath.Path(file).stat()
        return file, remote.length, remote.mtime
    local = os.stat(file)
    return file, local.st_ino, local.st_size, local.st_mtime_ns, local.st_ctime_ns
