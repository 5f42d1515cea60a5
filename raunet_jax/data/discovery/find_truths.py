"""The true labels under a folder, each to be looked up by the name of its prediction."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from etils import epath

from raunet_jax.config.data_settings import FIELD, FRAME
from raunet_jax.core.text import normal
from raunet_jax.data.label_formats import open_labels
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.data.names.split_names import are_splits
from raunet_jax.data.sources.field_roles import group_key
from raunet_jax.data.sources.folders import bare_name
from raunet_jax.data.sources.labelled_video import is_video, label_stills
from raunet_jax.data.sources.layout import Layout, Levels, Match
from raunet_jax.data.sources.listing import NamedLabels
from raunet_jax.data.sources.pattern_cases import by_case, labels_of
from raunet_jax.data.sources.patterns import Fields, levels_of


@dataclass(frozen=True)
class Truths:
    """Each truth goes by what messages call it.

    Attributes:
      find: the truths that fit a prediction's name.
      groups: the patient or video of those whose layout or file gives one.
      others: masks that are not the layout's labels, each with whether it is of a labelled case.
      needs_truth: whether a prediction of this name must have one, as a video's frames need not.
    """

    labels: Mapping[str, LabelSource]
    find: Callable[[str], list[str]]
    groups: Mapping[str, str]
    others: Mapping[str, bool] = field(default_factory=dict)
    needs_truth: Callable[[str], bool] = lambda _: True


def single_masks(paths: Sequence[epath.Path], top: epath.Path, layouts: list[Layout]) -> Truths:
    """A file for each case."""
    index, rows = _Index(layouts), {}
    for path in paths:
        name = normal(bare_name(path, top))
        index.by_name[name].append(key := _key(path, top))
        for layout in layouts:
            levels = tuple(name.split("/"))
            fields = layout.label.match(levels_of(path)) or layout.label.match(levels)
            if fields is not None:
                index.add(key, levels[: -len(layout.label.levels)], fields, layout)
        rows[key] = layouts[0].label.match(levels_of(path)) or {}
    labels = {_key(path, top): open_labels(path) for path in paths}
    others = {_key(path, top): own for path, own in _other_masks(paths, top, layouts).items()}
    return Truths(labels, index.find, _groups(rows, layouts[0]), others)


def gathered_masks(
    paths: Sequence[epath.Path], top: epath.Path, layout: Layout, predictions: Sequence[str]
) -> Truths | None:
    """A mask for each structure, or masks of a video's frames; `None` if `paths` hold neither."""
    if not (layout.has_structures or layout.has_frames or any(map(is_video, paths))):
        return None
    named = [tuple(name.split("/")) for name in predictions]
    files = {path: levels_of(path) for path in paths}
    if all(layout.label.match(levels) is None for levels in files.values()):
        # The folders above `top` may have other names than in the training data.
        files = {path: levels[len(top.parts) :] or levels[-1:] for path, levels in files.items()}
    images = [levels[:-1] for levels in named] if layout.has_frames else named
    matches = [m for m in layout.matches(files, images) if m.pattern is layout.label]
    of_videos = layout.has_frames or any(is_video(match.path) for match in matches)
    if not (matches and (of_videos or layout.has_structures)):
        return None
    stills = ["/".join([*image.levels, f"{{{FRAME}}}"]) for image in layout.images]
    named_by = Layout.of(stills, layout.label.text) if of_videos else layout
    places: dict[Levels, list[Match]] = defaultdict(list)
    for match in matches:
        above = levels_of(match.path)[len(top.parts) : -len(layout.label.levels)]
        places[above] += label_stills(layout, match) if of_videos else [match]
    index, labels, rows = _Index([named_by]), {}, {}
    for above, own in places.items():
        for masks in (case[layout.label] for case in by_case(layout, own).values()):
            key = _key(masks[0].path, top)
            labels[key], rows[key] = labels_of(layout, masks), masks[0].fields
            index.add(key, above, masks[0].fields, named_by)
    return Truths(labels, index.find, _groups(rows, layout), needs_truth=lambda _: not of_videos)


def named_labels(found: Sequence[NamedLabels], predictions: Sequence[str]) -> Truths:
    """A prediction's name and its image's path may each lack folders at the start."""
    keys = [f"{each.image} in {each.labels.path.name}" for each in found]
    by_end = defaultdict(list)
    for key, each in zip(keys, found, strict=True):
        levels = normal(each.image).split("/")
        by_end[levels[-1]].append((key, levels))

    fits = {
        name: {key: _fit(name.split("/"), own) for key, own in by_end[name.rpartition("/")[2]]}
        for name in predictions
    }
    # An export may hold two copies of a picture, of which the annotation names one.
    nearest: dict[str, tuple[int, int]] = {}
    for key, fit in (item for own in fits.values() for item in own.items()):
        nearest[key] = max(fit, nearest.get(key, fit))

    def find(name: str) -> list[str]:
        best = max(fits[name].values(), default=(0, 0))
        return [key for key, fit in fits[name].items() if fit == best == nearest[key] and any(best)]

    labels = {key: each.labels for key, each in zip(keys, found, strict=True)}
    groups = {key: each.group for key, each in zip(keys, found, strict=True) if each.group}
    return Truths(labels, find, groups, needs_truth=lambda _: False)


def _fit(one: Sequence[str], other: Sequence[str]) -> tuple[int, int]:
    """The length of a path that is the end of the other; or else how many folders they share.

    Without the pictures, `case_1/ann/frame_1` may be all that is known of `case_1/img/frame_1`.
    Only numbered folders count, since `images` is not what tells two videos apart.
    """
    shorter = min(len(one), len(other))
    if one[-shorter:] == other[-shorter:]:
        return shorter, 0
    own, theirs = ({name for name in each[:-1] if re.search(r"\d", name)} for each in (one, other))
    return 0, len(own & theirs) if own <= theirs or theirs <= own else 0


def _key(path: epath.Path, top: epath.Path) -> str:
    return path.name if path == top else str(path.relative_to(top))


def _groups(rows: Mapping[str, Fields], layout: Layout) -> dict[str, str]:
    keys = [key for key in layout.label.fields if key in layout.images[0].fields]
    key, _ = group_key(keys, [row for row in rows.values() if row.keys() >= {*keys}], {})
    given = {truth: row[key] for truth, row in rows.items() if key and key in row}
    return {} if are_splits(set(given.values())) else given


def _other_masks(
    truths: Sequence[epath.Path], top: epath.Path, layouts: Sequence[Layout]
) -> dict[epath.Path, bool]:
    """The files beside the labels that a layout finds, each with whether it is of the same case.

    With no layout, those are only KiTS's `instances`.
    """
    levels = {path: levels_of(path) for path in truths}
    fits = [layout.label.match for layout in layouts]
    labels = {path for path in truths if any(fit(levels[path]) is not None for fit in fits)}
    labels = labels or {path for path in truths if "instances" not in path.relative_to(top).parts}
    if not labels:
        return {}
    cases = {(path.parent.parent, levels[path][-1]) for path in labels}
    folders = {path.parent for path in labels} - {top}
    return {
        path: (path.parent.parent, levels[path][-1]) in cases or path.parent.parent in folders
        for path in truths
        if path not in labels
    }


class _Index:
    """Looks up truths by the name of a prediction, which is that of its image or of its case."""

    def __init__(self, layouts: list[Layout]) -> None:
        self._layouts = layouts
        self.by_name: dict[str, list[str]] = defaultdict(list)
        self._by_case: dict[str, list[str]] = defaultdict(list)
        self._by_fields: dict[tuple, list[str]] = defaultdict(list)

    def add(self, truth: str, above: Levels, fields: Fields, layout: Layout) -> None:
        """`above` are the folders between the top and those that the layout describes."""
        image = layout.images[0]
        if fields.keys() >= {*image.fields}:
            self._by_case[image.case_name(fields)].append(truth)
        # A prediction's name has only the fields below the folder that was given to `predict`.
        starts = range(len(image.levels))
        for keys in {frozenset(FIELD.findall("/".join(image.levels[i:]))) for i in starts}:
            known = frozenset((key, fields.get(key)) for key in keys)
            self._by_fields[layout, above, known].append(truth)

    def find(self, name: str) -> list[str]:
        """`predict` drops a channel number from the name."""
        return self._find(name) or self._find(f"{name}_0000")

    def _find(self, name: str) -> list[str]:
        if name in self.by_name:
            return self.by_name[name]
        levels = tuple(name.split("/"))
        for layout in self._layouts:
            if (fields := layout.images[0].match(levels)) is not None:
                key = (layout, levels[: -len(layout.images[0].levels)], frozenset(fields.items()))
                if key in self._by_fields:
                    return self._by_fields[key]
        return self._by_case.get(name, [])
