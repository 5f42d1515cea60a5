"""Masks that lie among images, and that no pattern of the model's describes.

A name alone may mislead, so a file is taken for a mask only if its name says so and it lies beside
its image, or if its place makes it suspect and it holds a label map.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.core.errors import InputError
from raunet_jax.data.discovery.name_templates import IMAGE_WORD, LABEL_WORD, marks
from raunet_jax.data.names.parts import words_of
from raunet_jax.data.sources.patterns import levels_of
from raunet_jax.io.paths import is_dicom

_MASK_WORD = re.compile(f"{LABEL_WORD.pattern}|instances?")
_MOST_VALUES = 128


def stray_masks(
    files: Sequence[epath.Path], top: epath.Path, images: Collection[epath.Path]
) -> set[epath.Path]:
    """The masks among `files`, which are frames and volumes under `top`.

    Args:
      images: those that the model's patterns tell to be images.
    """
    levels = {path: levels_of(path)[len(top.parts) :] for path in files if path != top}
    said = {path: frozenset(marks(own, _MASK_WORD)) for path, own in levels.items()}
    everywhere = frozenset.intersection(*said.values()) if said else frozenset()
    marked = {path for path in levels if said[path] != everywhere and path not in images}
    marked |= {path for path in levels if ".seg." in path.name.lower()}
    cores = {path: _core(own[-1]) for path, own in levels.items()}
    beside = {(cores[path], _place(levels[path])) for path in levels.keys() - marked}
    masks = {path for path in marked if (cores[path], _place(levels[path])) in beside}

    folders: dict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)
    for path in levels.keys() - masks:
        folders[cores[path]].add(levels[path][:-1])
    suspects: dict[Hashable, list[epath.Path]] = defaultdict(list)
    for path, own in levels.items():
        core = cores[path]
        if path in masks or path in images:
            continue
        if path in marked:
            suspects[said[path]].append(path)
        elif own[:-1] in folders.get(core[:-1], ()) and not "".join(core[-1:]).isdecimal():
            suspects["ending", core[-1:]].append(path)
        elif len(folders[core]) > 1:
            suspects["folder", own[-2:-1]].append(path)
        elif images:
            suspects["other", own[-2:-1], re.sub(r"\d+", "0", own[-1])].append(path)
    held = {path for alike in suspects.values() if look_like_masks(alike) for path in alike}
    # If nothing is left, they were not masks beside images, but images of few colours.
    return masks | held if levels.keys() - masks - held else masks


def _core(name: str) -> tuple[str, ...]:
    """The words of a name that its image and its mask have in common."""
    words = (word.lower() for word in words_of(name))
    return tuple(w for w in words if not (_MASK_WORD.fullmatch(w) or IMAGE_WORD.fullmatch(w)))


def _place(levels: Sequence[str]) -> tuple[str, ...]:
    """The folders of a path, less those that only say what kind of file it is."""
    return tuple(
        folder
        for folder in levels[:-1]
        if not (marks([folder], _MASK_WORD) or marks([folder], IMAGE_WORD))
    )


def look_like_masks(files: Sequence[epath.Path]) -> bool:
    """Whether a few files from among `files` are all made of large patches of few values."""
    return all(map(_is_patchy, dict.fromkeys(files[i] for i in (0, len(files) // 2, -1))))


def _is_patchy(path: epath.Path) -> bool:
    if is_dicom(path):
        return False
    try:
        codes = io.read_values(path).codes
    except InputError:
        return False
    rows = codes[*(slice(None, None, 1 + size // 64) for size in codes.shape[:-1])]
    even = rows[..., 1:] == rows[..., :-1]
    return bool(even.sum() > 0.7 * even.size and len(np.unique(rows)) <= _MOST_VALUES)
