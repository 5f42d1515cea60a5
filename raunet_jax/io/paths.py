"""What a path holds, and which files make it up, found without decoding any pixels."""

import importlib.util
import os
import re
from collections.abc import Sequence
from typing import IO, Literal

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io.checks import decoding
from raunet_jax.io.dicom import marks

Kind = Literal["frame", "volume", "video"]

NIFTI = (".nii.gz", ".nii")
NRRD = (".seg.nrrd", ".seg.nhdr", ".nrrd", ".nhdr")
METAIMAGE = (".mha", ".mhd")
FRAMES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
VIDEOS = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".avi", ".mkv", ".webm", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".mxf", ".flv", ".f4v", ".ogv"),
    *(".dv", ".y4m", ".m2v", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
)
ZIP = ".zip"
PART = "#"
"""Begins the name of one patient or one series within a folder or a zip of DICOM files."""

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(NIFTI + NRRD + METAIMAGE, "volume"),
    **dict.fromkeys(FRAMES, "frame"),
    **dict.fromkeys(VIDEOS, "video"),
}
_SUFFIXES = (*_KINDS, *marks.SUFFIXES, ZIP)
_NOT_DICOM = (
    *(*_KINDS, ZIP, ".json", ".txt", ".xml", ".csv", ".htm", ".html", ".exe", ".dll"),
    *(".pdf", ".doc", ".docx", ".xls", ".xlsx", ".pptx", ".md", ".py", ".yaml", ".yml"),
)
_PART = re.compile(PART + "(patient|series)-[0-9a-f]{12}")
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "dicomdir"}
SCHEME_PACKAGES = {"gs": "gcsfs", "s3": "s3fs", "az": "adlfs", "hf": "huggingface_hub"}
_DATA_FIELD = re.compile(r"^(?:data ?file:|ElementDataFile\s*=)[ \t]*(.*)", re.M | re.S)


def is_remote(path: epath.PathLike) -> bool:
    """Whether `path` is in a bucket."""
    return "://" in os.fspath(path)


def user_path(path: epath.PathLike) -> epath.Path:
    """A path as a user wrote it, with `~` expanded. It is not looked up.

    Raises:
      InputError: if it begins with a scheme, such as `s3://`, that cannot be read here.
    """
    if match := re.match(r"([a-zA-Z][\w+.-]+)://", os.fspath(path)):
        scheme, package = match[0], SCHEME_PACKAGES.get(match[1])
        if package is None:
            known = ", ".join(f"{each}://" for each in SCHEME_PACKAGES)
            raise InputError(
                f"{path}: {scheme} is not supported. Give a path on a disk, or one that begins "
                f"with one of {known}."
            )
        if importlib.util.find_spec(package) is None:
            raise InputError(f"{path}: {scheme} needs a package. Run `pip install {package}`.")
    return epath.Path(path).expanduser()


def resolved(path: epath.PathLike) -> epath.Path:
    """`user_path`, made absolute. `epath` would take a bucket's path for a relative one."""
    return user_path(path) if is_remote(path) else user_path(path).resolve()


def is_clutter(path: epath.PathLike) -> bool:
    """Whether `path` is hidden, or is an index that a file browser or scanner left behind."""
    name = os.path.basename(os.fspath(path).rstrip("/"))
    return (name.startswith(".") and name not in (".", "..")) or name.lower() in _CLUTTER


def suffix(path: epath.PathLike, others: Sequence[str] = ()) -> str:
    """The suffix in lower case, or `""` if it is of no format here, nor one of `others`."""
    name = os.path.basename(os.fspath(path).rstrip("/")).lower()
    return next((known for known in (*_SUFFIXES, *others) if name.endswith(known)), "")


def stem(path: epath.PathLike, others: Sequence[str] = ()) -> str:
    """The name without its `suffix`.

    >>> stem("scans/a.b.NII.GZ"), stem("x.seg.nrrd"), stem("1.2.840.77")
    ('a.b', 'x', '1.2.840.77')
    """
    name = epath.Path(_absolute(path)).name
    return name[: len(name) - len(suffix(name, others))]


def kind(path: epath.PathLike) -> Kind | None:
    """What `path` holds, by its suffix.

    A folder that directly holds DICOM slices is a volume. So is a zip of them, and a DICOM file of
    several slices.
    """
    if is_clutter(path):
        return None
    if is_part(path):
        return "volume"
    ending, is_file = suffix(path), not is_folder(path)
    if is_file and ending in _KINDS:
        return _KINDS[ending]
    if is_file and ending != ZIP and dicom_mark(path) != "other":
        return None
    from raunet_jax.io.dicom.contents import first_slice, has_scan

    if is_file and ending != ZIP:
        entry = first_slice(path)
        return "volume" if entry and (entry.is_volume or entry.role == "damaged") else None
    return "volume" if has_scan(path) else None


def is_dicom(path: epath.PathLike) -> bool:
    """Whether a volume or a label file is DICOM: it has the suffix of no other format."""
    return is_folder(path) or not os.fspath(path).lower().endswith(tuple(_KINDS))


def is_part(path: epath.PathLike) -> bool:
    """Whether `path` names one patient or series of a folder or a zip, as `dicom.choice` does."""
    return _PART.fullmatch(os.path.basename(path)) is not None


def is_folder(path: epath.PathLike) -> bool:
    """`is_dir`, without the time that `epath` takes on a disk."""
    return epath.Path(path).is_dir() if "://" in os.fspath(path) else os.path.isdir(path)


def open_bytes(path: epath.PathLike) -> IO[bytes]:
    """A file, open for reading."""
    return epath.Path(path).open("rb") if is_remote(path) else open(path, "rb")


def may_be_dicom(name: str) -> bool:
    """Whether a file of this name is worth a look inside. Most DICOM files have no suffix."""
    return not name.lower().endswith(_NOT_DICOM) and not is_clutter(name)


def dicom_mark(path: epath.PathLike) -> marks.Mark | None:
    """Which kind of DICOM object the file at `path` is, if it is one."""
    name = os.fspath(path)
    # Opening a pipe would wait for its writer.
    if not may_be_dicom(name) or not (is_remote(name) or os.path.isfile(name)):
        return None
    try:
        with open_bytes(name) as stream:
            return marks.mark(name, stream.read(marks.HEAD))
    except OSError:
        return None  # If it lies in a series, it is reported with that.


def dicom_candidates(folder: str) -> list[str]:
    """The files in `folder` that `may_be_dicom`, sorted."""
    if is_remote(folder):
        inside = map(os.fspath, epath.Path(folder).iterdir())
        return sorted(path for path in inside if may_be_dicom(path) and not is_folder(path))
    with os.scandir(folder) as found:
        wanted = (each for each in found if may_be_dicom(each.name) and not each.is_dir())
        # A link that leads nowhere is a slice that is missing.
        return sorted(each.path for each in wanted if each.is_file() or each.is_symlink())


def subfolders(folder: str) -> list[str]:
    """The folders in `folder`, sorted and without clutter."""
    if is_remote(folder):
        inside = [os.fspath(path) for path in epath.Path(folder).iterdir() if path.is_dir()]
    else:
        with os.scandir(folder) as found:
            inside = [each.path for each in found if each.is_dir()]
    return sorted(path for path in inside if not is_clutter(path))


def is_still(path: epath.PathLike) -> bool:
    """Whether `path` names one frame of a video, as `video_stills.still_path` does."""
    above = os.path.dirname(path)
    return suffix(above) in VIDEOS and not epath.Path(above).is_dir()


def files_of(path: epath.PathLike) -> list[epath.Path]:
    """The files of a scan: the slices of a series, or the file and any detached data."""
    path = epath.Path(path)
    if path.is_dir() and kind(path) and not subfolders(str(path)):
        return [epath.Path(file) for file in dicom_candidates(str(path)) if dicom_mark(file)]
    if path.is_dir() or is_part(path):
        from raunet_jax.io.dicom.choice import series_at

        found = {file.archive or file.path for each in series_at(path) for file in each.files}
        return list(map(epath.Path, sorted(found)))
    if is_still(path):
        return [path.parent]
    if suffix(path).endswith((".nhdr", ".mhd")):
        return [path, *(path.parent / name for name in _detached_names(path))]
    return [path]


def stamp(path: epath.PathLike) -> str:
    """Text that changes when any of a scan's files does, with a line for each.

    A line has the absolute path, the size and the modification time in ns. On a disk the inode and
    its change time come before the size, since a copy can keep both of the others.
    """
    lines = [_absolute(path)] if is_part(path) else []  # Those of one zip have the same file.
    with decoding(str(path)):
        files = files_of(path)
    for file in files:
        with decoding(str(file)):
            if is_remote(file):
                remote = file.stat()
                facts = [remote.length, int(remote.mtime * 10**9)]
            else:
                local = os.stat(file)
                facts = [local.st_ino, local.st_ctime_ns, local.st_size, local.st_mtime_ns]
        lines.append(" ".join([_absolute(file), *map(str, facts)]))
    return "\n".join(lines)


def _absolute(path: epath.PathLike) -> str:
    return os.fspath(path) if is_remote(path) else os.path.abspath(path)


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
