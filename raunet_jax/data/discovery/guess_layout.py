"""Working out the path patterns of a folder from the names of its files.

Files are clustered by their depth and by words such as `mask` in their paths. Each cluster of
labels is tried against each cluster of images, and the patterns that pair the most files win.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.discovery.name_templates import (
    IMAGE_WORD,
    LABEL_WORD,
    Levels,
    folder_templates,
    marks,
    name_templates,
    with_fields,
)
from raunet_jax.data.grouped_cases import grouped_cases
from raunet_jax.data.names.parts import SITE, is_view
from raunet_jax.data.names.split_names import usual_split
from raunet_jax.data.own_split import own_split
from raunet_jax.data.sources.folders import known_suffix
from raunet_jax.data.sources.known_ids import with_known_ids
from raunet_jax.data.sources.layout import Layout
from raunet_jax.data.sources.listing import FileCase, Listing, with_splits_in_names
from raunet_jax.data.sources.patterns import Pattern, levels_of

Cluster = dict[epath.Path, Levels]
_MOST_CHANNELS = 8


def guess_layout(root: epath.Path, files: Sequence[epath.Path]) -> Layout | None:
    """The layout that pairs the most of `files`, which lie under `root`; `None` if none does."""
    levels = {path: levels_of(path)[len(root.parts) :] for path in files if path != root}
    words = {path: marks(levels[path], LABEL_WORD) for path in levels}
    for path in levels:
        if known_suffix(path).startswith(".seg."):
            words[path].add((len(levels[path]), "seg"))
    everywhere = set.intersection(*words.values()) if words else set()
    labels: dict[object, Cluster] = defaultdict(dict)
    images: dict[object, Cluster] = defaultdict(dict)
    for path, own in levels.items():
        for mark in sorted(words[path] - everywhere):
            labels[len(own), mark][path] = own
        if words[path] == everywhere:
            for key in [*sorted(marks(own, IMAGE_WORD)), None]:
                images[len(own), key][path] = own
    if not labels:
        images, labels = _by_format(levels)
    scored = [
        (_score(layout, image | label), layout)
        for label, image in itertools.product(labels.values(), images.values())
        for layout in _candidates(_labelled_splits(image, label), label)
    ]
    best = max(scored, key=lambda each: each[0], default=None)
    return best[1] if best and best[0][0] else None


def with_groups(root: epath.Path, layout: Layout) -> tuple[list[str], Listing[FileCase]]:
    """The patterns, with `{group}` where the patient or video is, and their cases."""
    texts = [pattern.text for pattern in layout.patterns]
    listing = with_splits_in_names(layout.list_cases(root))
    if listing.groups and not _are_groups(listing):
        below = next((f for f in layout.label.fields if f.startswith("folder_")), "")
        texts = [
            t.replace("{group}", "{folder_0}").replace(f"{{{below}}}", "{group}") for t in texts
        ]
        listing = with_splits_in_names(Layout.of(texts[:-1], texts[-1]).list_cases(root))
    listing = with_known_ids(root, listing)
    if listing.groups or listing.ids or not listing.cases or "{name}" not in texts[-1]:
        return texts, listing
    cases, are_loose_frames, _, doubt = grouped_cases(listing, None)
    for mark in "" if are_loose_frames or doubt else "_-":
        finer = [text.replace("{name}", f"{{group}}{mark}{{name}}") for text in texts]
        label = Pattern(finer[-1])
        found = (label.match(levels_of(case.labels.path)) or {} for case in cases)
        fits = all(own.get("group") == case.group for own, case in zip(found, cases, strict=True))
        if fits and _bears_out(root, cases, listing):
            return finer, replace(listing, cases=cases, groups="given")
    return texts, listing


def _bears_out(root: epath.Path, cases: Sequence[FileCase], listing: Listing[FileCase]) -> bool:
    """Whether the data's own split divides no group. A guess that it does divide stays a guess."""
    try:
        sides = own_split(root, cases, listing.splits, DataSettings()).sides
    except InputError:
        return False
    placed = {(case.group, sides.get(case.name)) for case in cases}
    return len(placed) == len(dict(placed))


def _are_groups(listing: Listing[FileCase]) -> bool:
    """`left` and `right` are not, nor sites that span splits, nor folders that share patients."""
    folders = {case.group for case in listing.cases}
    are_sites = all(folder.lower().startswith(tuple(SITE)) for folder in folders)
    sides = {(case.group, listing.splits.get(case.name)) for case in listing.cases}
    if all(map(is_view, folders)) or (are_sites and len(sides) > len(folders)):
        return False
    # The names may say that the folders are visits or cameras, of patients that are in several.
    grouped = grouped_cases(replace(listing, groups=None), None)
    found = {case.name: case.group for case in grouped.cases}
    placed = {(found[case.name], case.group) for case in listing.cases}
    return not grouped.doubt and len(placed) in (len(set(found.values())), len(folders))


def _by_format(files: Cluster) -> tuple[dict[object, Cluster], dict[object, Cluster]]:
    """With no telling word, JPEG files beside PNG files are images beside labels."""
    jpeg = {path: own for path, own in files.items() if known_suffix(path) in (".jpg", ".jpeg")}
    png = {path: own for path, own in files.items() if known_suffix(path) == ".png"}
    even = all(len({len(own) for own in cluster.values()}) == 1 for cluster in (jpeg, png))
    return ({None: jpeg}, {None: png}) if even else ({}, {})


def _labelled_splits(images: Cluster, labels: Cluster) -> Cluster:
    """`images`, less those in a folder such as `test` that no label is in."""
    labelled = {usual_split(folder) for levels in labels.values() for folder in levels[:-1]}
    return {
        path: levels
        for path, levels in images.items()
        if labelled.issuperset(filter(None, map(usual_split, levels[:-1])))
    }


def _candidates(images: Cluster, labels: Cluster) -> Iterator[Layout]:
    """The layouts worth trying, the plainest first."""
    if not images:
        return
    for channels in ([images], *_channel_splits(images)):
        options = [_patterns(cluster) for cluster in (*channels, labels)]
        for *image_texts, label_text in zip(*options, strict=True):
            layout = Layout.of(image_texts, label_text)
            fields = {frozenset(pattern.fields) for pattern in layout.patterns}
            if len(fields) == 1 and all(fields) and label_text not in image_texts:
                yield layout


def _channel_splits(images: Cluster) -> Iterator[list[Cluster]]:
    """Volumes divided by the last word of their names, or by their folders: `t1` and `t2`."""
    if io.kind(next(iter(images))) != "volume":
        return
    for level in range(-1, -min(len(next(iter(images.values()))), 2) - 1, -1):
        channels: dict[str, Cluster] = defaultdict(dict)
        for path, levels in images.items():
            channels[re.split("[-_. ]", levels[level])[-1]][path] = levels
        if 2 <= len(channels) <= _MOST_CHANNELS:
            yield [channels[key] for key in sorted(channels)]


def _patterns(cluster: Cluster) -> list[str]:
    folders = folder_templates([levels[:-1] for levels in cluster.values()])
    suffixes = {known_suffix(path) for path in cluster}
    ending = suffixes.pop() if len(suffixes) == 1 else ".*"
    stems = [with_fields(levels, folders) for levels in cluster.values()]
    return ["/".join([*folders, name]) + ending for name in name_templates(stems)]


def _score(layout: Layout, files: Cluster) -> tuple[int, int, int]:
    """The cases that `layout` finds; then its channels; then how few files it leaves over."""
    found: dict[frozenset, list[Pattern]] = defaultdict(list)
    for path, levels in files.items():
        role, fields = layout.role(path, levels)
        if role and len(role.levels) == len(levels):
            found[frozenset(fields.items())].append(role)
    wanted = len(layout.patterns)
    cases = sum(len(roles) == len(set(roles)) == wanted for roles in found.values())
    return cases, len(layout.images), cases * wanted - len(files)
