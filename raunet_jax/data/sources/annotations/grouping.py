"""The names, videos and splits of an export's cases."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from raunet_jax.core.text import normal
from raunet_jax.data.grouped_cases import grouped_cases, without_splits
from raunet_jax.data.names.groups import by_names
from raunet_jax.data.names.parts import shared_folders
from raunet_jax.data.names.split_names import names_a_split, splits_in_names, usual_split
from raunet_jax.data.sources.annotations.labelled import Labelled
from raunet_jax.data.sources.annotations.pictures import bare
from raunet_jax.data.sources.listing import FileCase, Ids, Listing

_ROBOFLOW = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9A-Za-z]+$", re.IGNORECASE)
_COPY = re.compile(r"_aug\d+$")
_SAMPLED = 3000


def case_names(images: Sequence[str]) -> list[str]:
    """Each path, less Roboflow's hash, whose digits would hide the video's.

    >>> case_names(["a_1_jpg.rf.07c", "a_1_jpg.rf.f31", "b"])
    ['a_1', 'a_1_aug1', 'b']
    """
    names, taken, copies = [], set[str](), Counter[str]()
    for image in images:
        name = original = _ROBOFLOW.sub("", image if image.isascii() else normal(image))
        while name in taken:
            copies[original] += 1
            name = f"{original}_aug{copies[original]}"
        taken.add(name)
        names.append(name)
    return names


def own_splits(cases: Mapping[str, Labelled]) -> dict[str, str]:
    """As the tool states them, or else as its files or the pictures' folders are named."""
    stated = {n: c.drawing.split for n, c in cases.items() if names_a_split(c.drawing.split)}
    paths = {case.part.path for case in cases.values()}
    start = shared_folders(paths)
    levels = {path: posixpath.splitext(path[start:])[0].split("/") for path in paths}
    kinds = {path: next(filter(None, map(usual_split, levels[path])), "") for path in paths}
    of_files = {
        name: kinds[case.part.path] for name, case in cases.items() if kinds[case.part.path]
    }
    for splits in (stated, of_files):
        if splits and (len(splits) < len(cases) or len(set(splits.values())) > 1):
            return splits
    return splits_in_names(cases)


def known_videos(cases: Mapping[str, Labelled], splits: Mapping[str, str]) -> Ids | None:
    """What shows cases to belong together, beside their names. Either is enough to join them."""
    videos = {name: video_name(case) for name, case in cases.items() if case.drawing.video}
    if videos:
        return Ids(videos, "the export's videos")
    names = list(cases)
    sample = names[:: 1 + len(names) // _SAMPLED]  # Reading 50,000 names takes seconds.
    if by_names(without_splits(sample, splits), splits, frames=True).is_known:
        return None
    for origin, ids in (
        ("the pictures' folders", {name: posixpath.dirname(name) or "." for name in names}),
        ("the export's tasks", {n: c.drawing.task for n, c in cases.items() if c.drawing.task}),
        ("the annotation files", {name: case.part.name for name, case in cases.items()}),
    ):
        # One in each split is only that split, and one for each picture says nothing.
        places = {(splits.get(name), own) for name, own in ids.items()}
        if len(set(map(splits.get, ids))) < len(places) <= len(ids) / 2:
            return Ids(ids, origin)
    originals = {name: _COPY.sub("", posixpath.basename(name)) for name in names}
    if any(_COPY.search(n) and not re.search(r"\d", own) for n, own in originals.items()):
        return Ids(originals, "Roboflow's names")  # Names join only what has a number.
    return None


def shared_by_splits(listing: Listing[FileCase]) -> list[str]:
    """The videos or pictures that the export's own split has on two sides."""
    if not listing.splits:
        return []
    cases = grouped_cases(listing, None).cases
    pairs = {(case.group, usual_split(listing.splits.get(case.name, "train"))) for case in cases}
    return sorted(group for group, sides in Counter(g for g, _ in pairs).items() if sides > 1)


def video_name(case: Labelled) -> str:
    """Empty if the export does not say that it is a frame of a video."""
    if not case.drawing.video:
        return ""
    stated = case.found[0] if case.is_in_a_video else posixpath.basename(case.drawing.video.name)
    return normal(bare(stated) or case.drawing.task or case.part.name)
