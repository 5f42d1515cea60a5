"""Sorting a folder's files into kinds that may be its images, and kinds that may be its labels."""

import functools
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from etils import epath

from raunet_jax.data.discovery.name_templates import IMAGE_WORD, LABEL_WORD, marks
from raunet_jax.data.discovery.stray_masks import look_like_masks
from raunet_jax.data.sources.folders import known_suffix
from raunet_jax.data.sources.labelled_video import is_video
from raunet_jax.data.sources.layout import Levels
from raunet_jax.io.paths import FRAMES, VIDEOS

type Cluster = dict[epath.Path, Levels]
"""Files of one depth, each with its levels below the root."""
type Clusters = tuple[list[Cluster], list[Cluster]]
"""Those that may be images, and those that may be labels."""

_LABEL_HINT = re.compile(f"{LABEL_WORD.pattern}|manual|msk")
_MOST_KINDS = 8
_MOST_OPENED = 150
_SAMPLED = 1500
_PIECES = re.compile("[-_. ]+")
_NUMBER = re.compile(r"\d+")


def by_words(files: Cluster) -> Clusters:
    """Labels are the files that have a word such as `mask` in their paths, unless all do."""
    words = {path: marks(levels, _LABEL_HINT) for path, levels in files.items()}
    for path, levels in files.items():
        if known_suffix(path).startswith(".seg."):
            words[path].add((len(levels), "seg"))
    everywhere = set.intersection(*words.values()) if words else set()
    labels: dict[Hashable, Cluster] = defaultdict(dict)
    images: dict[Hashable, Cluster] = defaultdict(dict)
    for path, levels in files.items():
        form = _form(path, levels)
        for mark in sorted(words[path] - everywhere):
            labels[form, mark][path] = levels
        if words[path] == everywhere:
            for key in [*sorted(marks(levels, IMAGE_WORD)), None]:
                images[form, key][path] = levels
    return list(images.values()), list(labels.values())


def by_format(files: Cluster) -> Clusters:
    """With no telling word, JPEG files beside PNG files are images beside labels."""
    jpeg = {path: own for path, own in files.items() if known_suffix(path) in (".jpg", ".jpeg")}
    png = {path: own for path, own in files.items() if known_suffix(path) == ".png"}
    return _by_form(jpeg), _by_form(png)


def by_content(files: Cluster) -> Clusters:
    """Where names do not tell, labels are the kinds of file that hold large, even patches."""
    images: list[Cluster] = []
    labels: list[Cluster] = []
    stills = {path: own for path, own in files.items() if not is_video(path)}
    for key in (_folder, _name):
        kinds = _divided(stills, key)
        if len(kinds) <= _MOST_OPENED:
            masks = {
                p: own for kind in kinds if look_like_masks([*kind]) for p, own in kind.items()
            }
            images += _by_form({path: own for path, own in files.items() if path not in masks})
            labels += _by_form(masks)
    return images, labels


def kinds_of(cluster: Cluster) -> Iterator[Cluster]:
    """`cluster`, and its parts that may each be a kind of file, as `_class` and `_instance` are."""
    yield cluster
    depth = len(next(iter(cluster.values())))
    keys: list[Callable[[Levels], Hashable]] = [
        *(functools.partial(_level, index) for index in range(depth)),
        *(functools.partial(_pieces, at) for at in (slice(-1, None), slice(-2, None), slice(1))),
    ]
    for key in keys:
        for part in _divided(cluster, key):
            if len(cluster) / _MOST_KINDS <= len(part) < len(cluster):
                yield part


def sample_of(files: Cluster) -> Cluster:
    """Enough of `files` to tell layouts apart, chosen so that a case's files stay together.

    Those have their rarest number in common. Videos have no frame's number, and all stay.
    """
    if len(files) <= _SAMPLED:
        return files
    names = {
        path: [number.lstrip("0") for number in _NUMBER.findall("/".join(levels))]
        or _PIECES.split("_".join(levels))
        for path, levels in files.items()
    }
    counts = Counter(name for own in names.values() for name in own)
    rarest = {path: min(own, key=lambda name: (counts[name], name)) for path, own in names.items()}
    sizes, chosen, total = Counter(rarest.values()), set[str](), 0
    for name in sorted(sizes, key=lambda name: zlib.crc32(name.encode())):
        if total < _SAMPLED or len(chosen) < _MOST_KINDS:
            chosen.add(name)
            total += sizes[name]
    return {path: own for path, own in files.items() if rarest[path] in chosen or is_video(path)}


def _form(path: epath.Path, levels: Levels) -> Hashable:
    """What all files of a cluster have in common."""
    suffix = known_suffix(path)
    return len(levels), suffix in VIDEOS, suffix in FRAMES


def _by_form(files: Cluster) -> list[Cluster]:
    parts: dict[Hashable, Cluster] = defaultdict(dict)
    for path, levels in files.items():
        parts[_form(path, levels)][path] = levels
    return list(parts.values())


def _divided(
    files: Mapping[epath.Path, Levels], key: Callable[[Levels], Hashable]
) -> Sequence[Cluster]:
    parts: dict[Hashable, Cluster] = defaultdict(dict)
    for path, levels in files.items():
        parts[key(levels)][path] = levels
    return list(parts.values())


def _level(index: int, levels: Levels) -> str:
    return levels[index]


def _pieces(at: slice, levels: Levels) -> tuple[str, ...]:
    return tuple(_PIECES.split(levels[-1])[at])


def _folder(levels: Levels) -> str:
    return _NUMBER.sub("", "/".join(levels[:-1]))


def _name(levels: Levels) -> tuple[str, str]:
    return _folder(levels), _NUMBER.sub("", levels[-1])
