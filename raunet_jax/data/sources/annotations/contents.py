"""What a folder holds, as plain strings: with 50,000 frames, `epath.Path` would take too long."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from etils import epath

from raunet_jax.core.text import normal, wildcard
from raunet_jax.io.paths import FRAMES, VIDEOS, is_clutter

_TEXTS = (".json", ".xml", ".txt", ".yaml", ".yml", ".names")


@dataclass(frozen=True)
class Contents:
    """The sorted names in each folder under `top`. A folder is its path from there, ending in `/`.

    Attributes:
      top: ends in `/` too. As a folder it is `""`.
      texts: the files that may be annotations, or lists of classes.
    """

    top: str
    pictures: dict[str, list[str]]
    videos: dict[str, list[str]]
    texts: dict[str, list[str]]

    @functools.cached_property
    def as_path(self) -> Callable[[str], epath.Path]:
        """`epath.Path`, three times as quick, since it need not choose its class each time."""
        return functools.lru_cache(maxsize=8)(type(epath.Path(self.top)))


def contents_of(top: epath.Path) -> Contents:
    """Of a folder, or of a single annotation file."""
    if top.is_dir():
        listed = list(_walk(top, "", frozenset()))
    else:
        top, listed = top.parent, [("", [top.name])]

    def having(endings: tuple[str, ...]) -> dict[str, list[str]]:
        found = ((f, [n for n in names if n.lower().endswith(endings)]) for f, names in listed)
        return {folder: names for folder, names in found if names}

    return Contents(f"{str(top).rstrip('/')}/", having(FRAMES), having(VIDEOS), having(_TEXTS))


def within(folders: dict[str, list[str]], patterns: Sequence[str]) -> dict[str, list[str]]:
    """The files that one of `patterns` fits, or one of whose folders it fits. No pattern: all."""
    plain = [normal(each).replace("\\", "/").removeprefix("./").rstrip("/") for each in patterns]
    if not plain or {"", "."} & set(plain):
        return folders
    exact = {pattern for pattern in plain if "*" not in pattern}
    tests = [wildcard(pattern) for pattern in plain if "*" in pattern]

    def fits(paths: Iterable[str]) -> bool:
        return any(
            path in exact or any(test(path) for test in tests) for path in map(normal, paths)
        )

    kept = {}
    for folder, names in folders.items():
        is_whole = fits(folder[:end] for end, letter in enumerate(folder) if letter == "/")
        if chosen := names if is_whole else [name for name in names if fits([folder + name])]:
            kept[folder] = chosen
    return kept


def folder_of(path: str) -> str:
    """With its last `/`, if it has one."""
    return path[: path.rfind("/") + 1]


def _walk(path: epath.Path, folder: str, above: frozenset[str]) -> Iterator[tuple[str, list[str]]]:
    if (real := os.path.realpath(path)) in above:
        return
    _, inner, names = next(path.walk(), (path, [], []))
    yield folder, sorted(name for name in names if not name.startswith("."))
    for name in sorted(inner):
        if not is_clutter(name):
            yield from _walk(path / name, f"{folder}{name}/", above | {real})
