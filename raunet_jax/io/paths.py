"""What a path holds, and which files make it up, found without decoding any pixels."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from etils import epath

from raunet_jax.io.checks import decoding

Kind = Literal["frame", "volume", "video"]

NIFTI = (".nii.gz", ".nii")
NRRD = (".seg.nrrd", ".seg.nhdr", ".nrrd", ".nhdr")
METAIMAGE = (".mha", ".mhd")
FRAMES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts")

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(NIFTI + NRRD + METAIMAGE, "volume"),
    **dict.fromkeys(FRAMES, "frame"),
    **dict.fromkeys(VIDEOS, "video"),
}
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "dicomdir"}
_DATA_FIELD = re.compile(r"^(?:data ?file:|ElementDataFile\s*=)[ \t]*(.*)", re.M | re.S)


def is_remote(path: epath.PathLike) -> bool:
    """Whether `path` is in a bucket."""
    return "://" in os.fspath(path)


def resolved(path: epath.PathLike) -> epath.Path:
    """The one absolute name of a local path. `epath` would take a bucket's for a relative one."""
    return epath.Path(path) if is_remote(path) else epath.Path(path).expanduser().resolve()


def is_clutter(path: epath.PathLike) -> bool:
    """Whether `path` is hidden, or is an index that a file browser or scanner left behind."""
    name = epath.Path(path).name
    return (name.startswith(".") and name != "..") or name.lower() in _CLUTTER


def suffix(path: epath.PathLike, others: Sequence[str] = ()) -> str:
    """The suffix in lower case, or `""` if it is of no format here, nor one of `others`."""
    name = epath.Path(path).name.lower()
    return next((known for known in (*_KINDS, *others) if name.endswith(known)), "")


def stem(path: epath.PathLike, others: Sequence[str] = ()) -> str:
    """The name without its `suffix`.

    >>> stem("scans/a.b.NII.GZ"), stem("x.seg.nrrd"), stem("1.2.840.77")
    ('a.b', 'x', '1.2.840.77')
    """
    name = epath.Path(_absolute(path)).name
    return name[: len(name) - len(suffix(name, others))]


def kind(path: epath.PathLike) -> Kind | None:
    """What `path` holds, by its suffix. A folder that directly holds DICOM files is a volume."""
    path = epath.Path(path)
    if is_clutter(path):
        return None
    if path.is_dir():
        return "volume" if any(_dicom_files(path)) else None
    return _KINDS.get(suffix(path))


def files_of(path: epath.PathLike) -> list[epath.Path]:
    """The files of a scan: the slices of a series, or the file and any detached data."""
    path = epath.Path(path)
    if path.is_dir():
        return sorted(_dicom_files(path))
    if suffix(path).endswith((".nhdr", ".mhd")):
        return [path, *(path.parent / name for name in _detached_names(path))]
    return [path]


def stamp(path: epath.PathLike) -> str:
    """The absolute path, size and time of change in ns of each of a scan's files, one a line."""
    lines = []
    with decoding(str(path)):
        files = files_of(path)
    for file in files:
        with decoding(str(file)):
            if is_remote(file):
                remote = file.stat()
                size, changed = remote.length, int(remote.mtime * 10**9)
            else:
                local = os.stat(file)
                size, changed = local.st_size, local.st_mtime_ns
        lines.append(f"{_absolute(file)} {size} {changed}")
    return "\n".join(lines)


def _absolute(path: epath.PathLike) -> str:
    return os.fspath(path) if is_remote(path) else os.path.abspath(path)


def _dicom_files(folder: epath.Path) -> Iterator[epath.Path]:
    for file in folder.iterdir():
        if is_clutter(file) or suffix(file) or file.is_dir():
            continue
        with decoding(str(file)), file.open("rb") as stream:
            marked = stream.read(132)[128:] == b"DICM"
        if marked or file.suffix.lower() == ".dcm":
            yield file


def _detached_names(header: epath.Path) -> list[str]:
    """Both formats name one file, a `LIST` of them, or a pattern with its first, last and step."""
    with header.open("rb") as stream:
        field = _DATA_FIELD.search(os.fsdecode(stream.read(2**20)))
    if field is None:
        return []
    value, *rest = (line.strip() for line in field[1].splitlines())
    if value.split()[0] == "LIST":
        return [line for line in rest if line]
    if numbered := re.match(r"(.*%\d*d\S*) +(\d+) +(\d+) +(-?\d+)", value):
        first, last, step = map(int, numbered.groups()[1:])
        return [numbered[1] % n for n in range(first, last + (1 if step > 0 else -1), step)]
    return [] if value.upper() == "LOCAL" else [value]
