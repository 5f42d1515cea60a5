"""Finding the picture of each drawing.

Files state paths of another machine, or bare names that every video's folder has. A path is only
ever compared with those found under the top, so none can lead out of it.
"""

import functools
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import unquote

from raunet_jax.core.text import normal
from raunet_jax.data.names.parts import PATIENT, VIDEO, parts_of, shared_folders
from raunet_jax.data.names.split_names import usual_split
from raunet_jax.data.sources.annotations.contents import folder_of
from raunet_jax.data.sources.annotations.parts import Part
from raunet_jax.io.annotations.drawing import Drawing
from raunet_jax.io.paths import FRAMES, VIDEOS

type Found = tuple[str, ...]
"""Paths from the top: none if the file is missing, and several if it may be any of them."""
type _Words = frozenset[tuple[str, str]]
"""Words, each with its number if it has one."""

_MASKS = re.compile(r"(mask|segmentation(class|object))[^/]*/$")
_NOT_PICTURES = re.compile(
    r"mask|label|seg|overlay|preview|depth|thumb|visuali[sz]|\b(gt|vi[sz])\b"
)
_SUFFIXES = frozenset(FRAMES + VIDEOS)
_OF_PICTURES = re.compile(r"(image|img|frame|picture|photo)s?/$")


class Index:
    """Pictures or videos, by their names in any case.

    Args:
      are_chosen: whether the user named these folders, so that none is to be doubted.
    """

    def __init__(self, folders: dict[str, list[str]], *, are_chosen: bool) -> None:
        self.folders, self._are_chosen = folders, are_chosen
        self._holders: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for folder, names in folders.items():
            for name in names:
                for key in (whole := _key(name), bare(whole)):
                    self._holders[key].setdefault(folder, []).append(name)

    def find(self, names: Sequence[str], stated: str, source: str, hint: str = "") -> list[Found]:
        """The files of `names`, which the annotations at `source` put in the folder `stated`."""
        holders = list(map(self._holders_of, names))
        exact = posixpath.normpath(f"{folder_of(source)}{stated}x")[:-1]
        best = {exact}
        if not any(exact in own for own in holders):
            said = _words(f"{source}/{hint}/{stated}")
            best = {f for f in set().union(*holders) if self._are_chosen or _may_be(f, said)}
            # If no name is in two folders, the pictures may be spread over any.
            if best and any(len(own) > 1 for own in holders):
                ranks = {folder: _rank(folder, stated, source, said) for folder in best}
                highest = max(ranks.values())
                best = {folder for folder, rank in ranks.items() if rank == highest}
        return [
            tuple(
                folder + each
                for folder in sorted(own.keys() & best)
                for each in ([name] if name in own[folder] else own[folder])
            )
            for name, own in zip(names, holders, strict=True)
        ]

    def _holders_of(self, name: str) -> dict[str, list[str]]:
        """A name may be quoted as in a URL, or its picture may since have been converted."""
        key, get = _key(name), self._holders.get
        return get(key) or get(bare(key)) or get(bare(_key(unquote(name)))) or {}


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
    return (name if name.isascii() else normal(name)).casefold()


def _may_be(folder: str, said: _Words) -> bool:
    """Not if it holds masks, or is of `video2` while the annotations are of `video1`."""
    own = {(word, number) for word, number in _words(folder) if number and word in PATIENT | VIDEO}
    others = {word for word, number in own - said} - {word for word, number in own & said}
    is_anothers = any(number and word in others for word, number in said)
    return not is_anothers and not _MASKS.search(folder.lower())


def _rank(folder: str, stated: str, source: str, said: _Words) -> tuple[int, ...]:
    """How likely `folder` is: its end is the stated one, it holds no by-product, it is named after
    the annotations, and it lies near them."""
    ends = (path.lower().split("/")[-2::-1] for path in (folder, stated))
    return (
        len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*ends, strict=False)))),
        -len(_NOT_PICTURES.findall(folder.lower().replace("_", " "))),
        len(_words(folder) & said),
        folder[: shared_folders([folder, source])].count("/"),
        bool(_OF_PICTURES.search(folder.lower())),
    )


@functools.lru_cache(maxsize=2**14)
def _words(path: str) -> _Words:
    """What a path names. `val2017` and `valid` have their split in common."""
    levels = path.split("/")
    named = {(part.word, part.number) for level in levels for part in parts_of(level)}
    return frozenset(named | {(split, "") for split in map(usual_split, levels) if split})
