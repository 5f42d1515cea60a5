"""The readings of a folder whose images and masks are paired by their names."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from etils import epath

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.discovery.clusters import Cluster, sample_of
from raunet_jax.data.discovery.guess_layout import guess_layouts, paired
from raunet_jax.data.discovery.mask_kinds import RATER
from raunet_jax.data.discovery.name_templates import LABEL_WORD
from raunet_jax.data.discovery.reading import Candidate, Reading
from raunet_jax.data.grouped_cases import grouped_cases
from raunet_jax.data.names.parts import SITE, is_view, words_of
from raunet_jax.data.own_split import own_split
from raunet_jax.data.sources.folders import known_suffix
from raunet_jax.data.sources.known_ids import with_known_ids
from raunet_jax.data.sources.labelled_video import is_video
from raunet_jax.data.sources.layout import Layout, Match
from raunet_jax.data.sources.listing import FileCase, Listing, with_splits_in_names
from raunet_jax.data.sources.pattern_cases import pair_matches
from raunet_jax.data.sources.patterns import Pattern, levels_of

_ENDS = re.compile(r"[-_. ][^-_. ]+$"), re.compile(r"^[^-_. ]+[-_. ]")
_NO_CASE = re.compile(
    r"[-_. ]?(preview|thumb(nail)?|overlay|montage|screenshot|logo)s?[-_. ]?", re.I
)
_MOSTLY_UNLABELLED = 1 / 3
_SOME_UNLABELLED = 5
_NAMES_COMPARED = 10_000


def pattern_readings(root: epath.Path, paths: Sequence[epath.Path]) -> Iterator[Candidate]:
    """For the `paths` under `root`, the likeliest first."""
    depth = len(root.parts)
    files = {path: levels_of(path)[depth:] for path in paths if path != root}
    sample = sample_of(files)
    for layout in guess_layouts(files, sample):
        yield Candidate(
            *(functools.partial(_reading, root, layout, own) for own in (files, sample))
        )


def _reading(root: epath.Path, layout: Layout, files: Cluster) -> Reading:
    matches = _matches(layout, files)
    used = paired(layout, matches)[1]
    extras: dict[str, Any] = {}
    if exclude := _no_cases(matches, used, files):
        extras["exclude"] = exclude
    listing = pair_matches(root, layout, matches, DataSettings(**extras))
    unlabelled = sum("has no label" in problem for problem in listing.problems)
    if unlabelled >= max(_SOME_UNLABELLED, _MOSTLY_UNLABELLED * (unlabelled + len(listing.cases))):
        extras["skip_unlabelled"] = True  # So many are no oversight.
        listing = pair_matches(root, layout, matches, DataSettings(**extras))

    texts, listing = [pattern.text for pattern in layout.patterns], with_splits_in_names(listing)
    if "{group}" in texts[0] and not is_video(matches[0].path) and not _are_groups(listing):
        below = next((f for f in layout.images[0].fields if f.startswith("folder_")), "")
        texts = [
            t.replace("{group}", "{folder_0}").replace(f"{{{below}}}", "{group}") for t in texts
        ]
        layout = Layout.of(texts[:-1], texts[-1])
        listing = pair_matches(root, layout, _matches(layout, files), DataSettings(**extras))
        listing = with_splits_in_names(listing)
    (*images, labels), listing = _with_groups_in_names(root, texts, with_known_ids(root, listing))
    what = "a mask for each structure" if layout.has_structures else "masks"
    settings = {"images": images if len(images) > 1 else images[0], "labels": labels, **extras}
    return Reading(f"{what}, paired with the images by their {{fields}}", settings, listing)


def _matches(layout: Layout, files: Cluster) -> list[Match]:
    """What `find_matches` would give, without listing the folders again."""
    depths = {len(pattern.levels) for pattern in layout.patterns}
    return [
        match
        for match in layout.matches({p: own for p, own in files.items() if len(own) in depths})
        if len(match.pattern.levels) == len(files[match.path])
        and match.pattern.allows_suffix(match.path)
    ]


def _no_cases(matches: Sequence[Match], used: frozenset[epath.Path], files: Cluster) -> list[str]:
    """`data.exclude` for unpaired files that are named unlike any case's, as `a_preview` is."""
    unpaired = [match.path for match in matches if match.path not in used]
    if not unpaired:
        return []
    stems = {files[path][-1] for path in used}
    usual = {_form(end[0]) for stem in stems for regex in _ENDS if (end := regex.search(stem))}
    found, is_sure = Counter[str](), set()
    for path in unpaired:
        stem, suffix = files[path][-1], path.name[len(path.name) - len(known_suffix(path)) :]
        if _NO_CASE.fullmatch(stem):
            found[path.name] = 2
        for regex in _ENDS:
            end = regex.search(stem)
            if end and _form(end[0]) not in usual and re.search(r"[^\W\d_]", end[0]):
                text = f"{end[0]}*{suffix}" if end.start() == 0 else f"*{end[0]}{suffix}"
                found[text] += 1
                if _NO_CASE.fullmatch(end[0]) or regex.sub("", stem) in stems:
                    is_sure.add(text)
                break
    return sorted(text for text, count in found.items() if count > 1 or text in is_sure)


def _form(end: str) -> str:
    """`_frame12` is like `_frame01`, but `_rater2` is not like `_rater1`."""
    words = map(str.lower, words_of(end))
    is_numbered_mask = any(RATER.fullmatch(word) or LABEL_WORD.fullmatch(word) for word in words)
    return end if is_numbered_mask else re.sub(r"\d+", "0", end)


def _with_groups_in_names(
    root: epath.Path, texts: list[str], listing: Listing[FileCase]
) -> tuple[list[str], Listing[FileCase]]:
    """The patterns, with `{group}` where the names have the patient or video, and their cases."""
    if listing.groups or listing.ids or not listing.cases or "{name}" not in texts[0]:
        return texts, listing
    cases, are_loose_frames, _, doubt = grouped_cases(listing, None)
    for mark in "" if are_loose_frames or doubt or "{structure}" in texts[-1] else "_-":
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
    cases = listing.cases[:: len(listing.cases) // _NAMES_COMPARED + 1]
    grouped = grouped_cases(replace(listing, cases=cases, groups=None), None)
    found = {case.name: case.group for case in grouped.cases}
    placed = {(found[case.name], case.group) for case in cases}
    counts = len(set(found.values())), len({case.group for case in cases})
    return not grouped.doubt and len(placed) in counts
