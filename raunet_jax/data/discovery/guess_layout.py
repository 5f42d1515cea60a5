"""Working out the path patterns of a folder from the names of its files.

Each cluster of labels is tried against each cluster of images. Of the patterns that pair about the
most files, the words of their names tell which is the likeliest.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import FRAME, STRUCTURE
from raunet_jax.data.discovery import clusters
from raunet_jax.data.discovery.clusters import Cluster
from raunet_jax.data.discovery.label_patterns import (
    Rewrite,
    patterns_of,
    structure_places,
    with_frames,
)
from raunet_jax.data.discovery.mask_kinds import are_structures, preference
from raunet_jax.data.names.split_names import usual_split
from raunet_jax.data.sources.folders import known_suffix
from raunet_jax.data.sources.labelled_video import is_video
from raunet_jax.data.sources.layout import Layout, Match
from raunet_jax.data.sources.pattern_cases import by_case
from raunet_jax.data.sources.patterns import Pattern
from raunet_jax.io.paths import FRAMES

_MOST_CHANNELS = 8
_MOST_LAYOUTS = 6
_ABOUT_AS_MANY = 0.9
_WORTH_LISTING = 0.6


@dataclass(frozen=True)
class _Trial:
    """A layout, and how it does on the sample.

    Attributes:
      images, labels, rewrite: what its patterns were made from.
      cases: the label files of each case that it finds.
      used: the files of those cases.
    """

    layout: Layout
    images: Cluster
    labels: Cluster
    rewrite: Rewrite
    cases: list[list[Match]]
    used: frozenset[epath.Path]
    unpaired: int

    @property
    def score(self) -> tuple[int, ...]:
        # With too much of a name in `{structure}`, each case would have structures of its own.
        structures = {mask.fields.get(STRUCTURE) for masks in self.cases for mask in masks}
        return len(self.cases), len(self.layout.images), -self.unpaired, -len(structures)


def guess_layouts(files: Cluster, sample: Cluster) -> Iterator[Layout]:
    """The layouts that pair many of `files`, judged by `sample`, the likeliest first."""
    for cluster in (clusters.by_words, clusters.by_format, clusters.by_content):
        if trials := _trials(*cluster(files), sample):
            for trial in _ranked(trials)[:_MOST_LAYOUTS]:
                # The sample may have more in common than all the files do.
                whole = _best(trial.images, trial.labels, trial.rewrite, sample, from_all=True)
                yield (whole or trial).layout
            return


def _trials(images: list[Cluster], labels: list[Cluster], sample: Cluster) -> list[_Trial]:
    trials: list[_Trial] = []
    pairs = itertools.product(_kinds(images), _kinds(labels)) if images and labels else ()
    for image, label in sorted(pairs, key=lambda pair: -min(map(len, pair))):
        of_video = is_video(next(iter(image)))
        most = min(
            len(sample.keys() & each.keys()) for each in (label, label if of_video else image)
        )
        if most >= _WORTH_LISTING * max((len(trial.cases) for trial in trials), default=0):
            found = (_best(image, label, each, sample) for each in _rewrites(image, label))
            trials += filter(None, found)
    return trials


def _kinds(given: list[Cluster]) -> list[Cluster]:
    every = (kind for cluster in given for kind in clusters.kinds_of(cluster))
    return list({frozenset(kind): kind for kind in every}.values())


def _rewrites(images: Cluster, labels: Cluster) -> list[Rewrite]:
    """The ways to read the labels' names: plainly, or with a structure, and a video's frame."""
    image, (label, levels) = next(iter(images)), next(iter(labels.items()))
    ways: list[Rewrite] = [dict, *structure_places(len(levels))]
    if is_video(image) and known_suffix(label) in FRAMES:
        return [functools.partial(with_frames, way) for way in ways]
    is_alike = io.kind(label) in (None, "volume" if image.is_dir() else io.kind(image))
    return ways if is_alike and images.keys().isdisjoint(labels) else []


def _best(
    images: Cluster,
    labels: Cluster,
    rewrite: Rewrite,
    sample: Cluster,
    *,
    from_all: bool = False,
) -> _Trial | None:
    """The patterns for these clusters that do best on the sample, if any finds a case."""
    few_images, few_labels = ({p: c[p] for p in sample if p in c} for c in (images, labels))
    basis = (images, labels) if from_all else (few_images, few_labels)
    files = _labelled_splits(few_images, basis[1]) | few_labels

    def tried(layout: Layout) -> _Trial:
        matches = [m for m in layout.matches(files) if len(m.pattern.levels) == len(files[m.path])]
        cases, used = paired(layout, matches)
        return _Trial(layout, images, labels, rewrite, cases, used, len(matches) - len(used))

    found = map(tried, _candidates(_labelled_splits(*basis), rewrite(basis[1])))
    best = max(found, key=lambda trial: trial.score, default=None)
    return best if best and best.cases else None


def paired(
    layout: Layout, matches: Sequence[Match]
) -> tuple[list[list[Match]], frozenset[epath.Path]]:
    """The label files of each whole case, and all files of those cases."""
    found, cases, used = by_case(layout, matches), [], set[epath.Path]()
    for key, own in found.items():
        whole = frozenset(item for item in key if item[0] != FRAME) if layout.has_frames else key
        images = [found.get(whole, {}).get(pattern, []) for pattern in layout.images]
        labels = own.get(layout.label, [])
        is_labelled = len(labels) == 1 or (labels and layout.has_structures)
        if is_labelled and all(len(each) == 1 for each in images):
            cases.append(labels)
            used.update(match.path for each in (labels, *images) for match in each)
    return cases, frozenset(used)


def _ranked(trials: Sequence[_Trial]) -> list[_Trial]:
    """The likeliest first, and none that only finds a part of what another does."""
    most = max(len(trial.cases) for trial in trials)
    distinct: dict[frozenset, _Trial] = {}
    for trial in sorted(trials, key=lambda trial: trial.score, reverse=True):
        distinct.setdefault(trial.used, trial)
    many = [trial for trial in distinct.values() if len(trial.cases) >= _WORTH_LISTING * most]
    valid = [t for t in many if not t.layout.has_structures or are_structures(t.cases)]
    most = max((len(trial.cases) for trial in valid), default=0)

    def rank(trial: _Trial) -> tuple:
        is_complete = len(trial.cases) >= _ABOUT_AS_MANY * most
        return is_complete, preference(trial.layout), not trial.layout.has_structures, trial.score

    def is_part(trial: _Trial, of: _Trial) -> bool:
        has_more = len(of.cases) > len(trial.cases) or of.layout.has_structures
        return trial.used < of.used and (has_more or rank(of) > rank(trial))

    wholes = [trial for trial in valid if not any(is_part(trial, other) for other in valid)]
    return sorted(sorted(wholes, key=lambda t: t.layout.label.text), key=rank, reverse=True)


def _labelled_splits(images: Cluster, labels: Cluster) -> Cluster:
    """`images`, less those in a folder such as `test` that no label is in."""
    labelled = set(map(usual_split, {name for levels in labels.values() for name in levels[:-1]}))
    folders = {name for levels in images.values() for name in levels[:-1]}
    unlabelled = {name for name in folders if usual_split(name) not in (None, *labelled)}
    return {path: levels for path, levels in images.items() if unlabelled.isdisjoint(levels[:-1])}


def _candidates(images: Cluster, labels: Cluster) -> Iterator[Layout]:
    """The layouts worth trying, the plainest first."""
    if not (images and labels):
        return
    label_texts = patterns_of(labels)
    for channels in ([images], *_channel_splits(images)):
        options = zip(*map(patterns_of, channels), label_texts, strict=True)
        for *image_texts, label_text in dict.fromkeys(options):
            fields = {frozenset(Pattern(text).fields) for text in image_texts}
            text = _with_fields_of(Pattern(image_texts[0]), Pattern(label_text))
            if len(fields) == 1 and text and text not in image_texts:
                yield Layout.of(image_texts, text)


def _with_fields_of(image: Pattern, label: Pattern) -> str | None:
    """`label`, if its fields are those of `image`. One may be a folder's where that has a file."""
    lacking = set(image.fields) - set(label.fields)
    others = set(label.fields) - {*image.fields, STRUCTURE, FRAME}
    if len(lacking) == len(others) == 1:
        return label.text.replace(f"{{{others.pop()}}}", f"{{{lacking.pop()}}}")
    return label.text if label.fields and not lacking and not others else None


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
