"""Finding the picture of each drawing.

Files state paths of another machine, or bare names that every video's folder has. A path is only
ever compared with those found under the top, so none can lead out of it.
"""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import unquote

from raunet_jax.core.text import normal
from raunet_jax.data.names.parts import parts_of, shared_folders
from raunet_jax.data.names.split_names import usual_split
from raunet_jax.data.sources.annotations.contents import folder_of
from raunet_jax.data.sources.annotations.parts import Part
from raunet_jax.io.annotations.drawing import Drawing
from raunet_jax.io.paths import FRAMES, VIDEOS

type Found = tuple[str, ...]
"""Paths from the top: none if the file is missing, and several if it may be any of them."""

_NOT_PICTURES = re.compile(
    r"mask|label|seg|overlay|preview|depth|thumb|visuali[sz]|\b(gt|vi[sz])\b"
)
_SUFFIXES = frozenset(FRAMES + VIDEOS)
_OF_PICTURES = re.compile(r"(image|img|frame|picture|photo)s?/$")


class Index:
    """Pictures or videos, by their names without a suffix."""

    def __init__(self, folders: dict[str, list[str]]) -> None:
        self.folders = folders
        self._holders: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for folder, names in folders.items():
            for name in names:
                self._holders[_key(name)].setdefault(folder, []).append(name)

    def find(self, names: Sequence[str], stated: str, source: str, hint: str = "") -> list[Found]:
        """The files of `names`, which the annotations at `source` put in the folder `stated`."""
        holders = [
            self._holders.get(_key(name)) or self._holders.get(_key(unquote(name)), {})
            for name in names
        ]
        exact = posixpath.normpath(f"{folder_of(source)}{stated}x")[:-1]
        best = {exact}
        if not any(exact in own for own in holders):
            best = set().union(*holders)
            # If no name is in two folders, the pictures may be spread over any.
            if any(len(own) > 1 for own in holders):
                ranks = {folder: _rank(folder, stated, source, hint) for folder in best}
                highest = max(ranks.values())
                best = {folder for folder, rank in ranks.items() if rank == highest}
        return [
            tuple(f + each for f in sorted(own.keys() & best) for each in _alike(name, f, own[f]))
            for name, own in zip(names, holders, strict=True)
        ]


def find_pictures(part: Part, pictures: Index, videos: Index) -> list[Found]:
    """For each drawing of `part`, its picture or else its video."""
    found: list[Found] = [()] * len(part.drawings)
    for guess in range(max((len(each.pictures) for each in part.drawings), default=0)):
        alike: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
        for n, drawing in enumerate(part.drawings):
            if not found[n] and guess < len(drawing.pictures):
                folder, _, name = drawing.pictures[guess].replace("\\", "/").rpartition("/")
                alike[folder and f"{folder}/", f"{drawing.split}/{drawing.task}"][n] = name
        for (folder, hint), names in alike.items():
            paths = pictures.find(list(names.values()), folder, part.path, hint)
            for n, own in zip(names, paths, strict=True):
                found[n] = own

    @functools.cache
    def video_of(name: str, task: str) -> Found:
        return _find_video(name, task, part.path, videos)

    for n, drawing in enumerate(part.drawings):
        if drawing.video and (video := video_of(drawing.video.name, drawing.task)):
            # Frames that the tool did not export itself may be numbered from 1, or be another's.
            found[n] = _as_exported(drawing, part, found[n]) or video
    return found


def bare(path: str) -> str:
    """`path` without the suffix of a picture or a video. `frame_0.5` has none."""
    dot = path.rfind(".")
    return path[:dot] if path[dot:].lower() in _SUFFIXES else path


def _as_exported(drawing: Drawing, part: Part, paths: Found) -> Found:
    return tuple(p for p in paths if bare(p) == folder_of(part.path) + bare(drawing.pictures[0]))


def _find_video(name: str, task: str, source: str, videos: Index) -> Found:
    """A job's export does not name its video, and videos get renamed after their annotations."""
    folder, stem = folder_of(source), posixpath.splitext(posixpath.basename(source))[0]
    for guess in filter(None, [name, task, stem, posixpath.basename(folder[:-1])]):
        (paths,) = videos.find([posixpath.basename(guess)], folder_of(guess), source, task)
        if paths:
            return paths
    beside = [] if name else videos.folders.get(folder, [])
    return tuple(folder + each for each in beside)


def _key(name: str) -> str:
    return bare(name if name.isascii() else normal(name)).casefold()


def _alike(wanted: str, folder: str, names: list[str]) -> list[str]:
    """Pictures get converted, so another suffix will do, unless it may be that of a mask."""
    if wanted in names:
        return [wanted]
    same = [name for name in names if normal(name).casefold() == normal(wanted).casefold()]
    is_mask = bare(wanted) != wanted and _NOT_PICTURES.search(
        posixpath.basename(folder[:-1]).lower()
    )
    return same or ([] if is_mask else names)


def _rank(folder: str, stated: str, source: str, hint: str) -> tuple[int, ...]:
    """How likely `folder` is: its end is the stated one, it is no masks', it is named after the
    annotations, and it lies near them."""
    own, wanted = (path.lower().split("/")[-2::-1] for path in (folder, stated))
    same_end = shared_folders(["/".join([*own, ""]), "/".join([*wanted, ""])])
    return (
        "/".join([*own, ""])[:same_end].count("/"),
        -len(_NOT_PICTURES.findall(folder.lower().replace("_", " "))),
        len(_words(folder) & _words(f"{source}/{hint}/{stated}")),
        folder[: shared_folders([folder, source])].count("/"),
        bool(_OF_PICTURES.search(folder.lower())),
    )


@functools.lru_cache(maxsize=2**14)
def _words(path: str) -> frozenset[object]:
    """What a path names. `val2017` and `valid` have their split in common."""
    named = {part[:2] for level in path.split("/") for part in parts_of(level)}
    return frozenset(named | set(map(usual_split, path.split("/"))) - {None})
