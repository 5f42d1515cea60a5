"""The `split` lines of a first config. Where the data leaves doubt, they hold out more, and ask."""

import re
from collections.abc import Mapping, Sequence

from etils import epath

from raunet_jax.config.data_settings import DataSettings, SplitSettings
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import quoted, some
from raunet_jax.data.grouped_cases import grouped_cases, joined
from raunet_jax.data.names.parts import parts_of
from raunet_jax.data.names.split_names import fold_number, is_only_a_split, usual_split
from raunet_jax.data.own_split import UNLISTED, OwnSplit, own_split
from raunet_jax.data.sources.listing import Listing, StoredCase

_LOOSE_FRAMES = [
    "# TO FILL IN: no video or patient is known for these frames, so none is validated on.",
    "# Random folds would flatter the scores. Replace the next line with one of those after it.",
    "validation: []",
    '# groups: "{group}_*"  # where the video or patient is in the names',
    '# validation: ["NAME*"]  # the frames of whole videos',
    "# independent_frames: true  # if no two frames show the same patient",
]


def split_yaml(root: epath.Path, listing: Listing[StoredCase], source: DataSettings) -> list[str]:
    """The lines for the cases of `listing`, which `source` finds."""
    grouped, lines = grouped_cases(listing, None), []
    try:
        own = own_split(root, grouped.cases, listing.splits, source)
    except InputError:
        lines.append("# TO FILL IN: the data's split files do not fit; `raunet check` says how.")
        own = OwnSplit(listing.splits)
    cases, are_loose_frames, origin, doubt = (
        grouped_cases(listing, None, own.sides) if own.files else grouped
    )
    groups = {case.name: case.group for case in cases}
    coarser = joined(groups) if listing.groups == "given" and not listing.ids else groups
    if 1 < len(set(coarser.values())) < len(set(groups.values())):
        groups = coarser
        lines.append("groups: names  # `given` keeps apart those whose names begin alike")
    names = sorted(set(groups.values()))
    if len(names) < len(groups):
        what = origin or "each a patient or video"
        lines.insert(0, f"# {len(names)} groups, {quoted(what)[1:-1]}: {quoted(some(names))}")
    if doubt:
        lines.append(f"# TO FILL IN: {quoted(doubt)[1:-1]} Give a pattern in `groups`.")
    if own.files:
        files = [str(f.relative_to(root) if f.is_relative_to(root) else f) for f in own.files]
        lines.append(f"file: {quoted(files if len(files) > 1 else files[0])}")
    validation, test, doubts = _held_out(
        own, len(cases), is_stated=not (source.labels or source.manifest)
    )
    if doubts:
        lines.append(f"# TO FILL IN: are these splits, and is each where it belongs? {doubts}")
    rest = {group for name, group in groups.items() if own.sides.get(name) not in test}
    if own.folds or (not validation and _folds(own.sides)):
        lines.append("fold: 0  # of the data's own folds")
    elif validation is not None:
        lines.append(f"validation: {quoted(validation)}")
    elif are_loose_frames:
        lines += _LOOSE_FRAMES
    else:
        lines += _drawn(sorted(rest), in_folders=bool(listing.groups and source.labels))
    lines += [f"test: {quoted(test)}"] * bool(test)
    return ["  split:", *(f"    {line}" for line in lines)]


def _held_out(
    own: OwnSplit, count: int, is_stated: bool
) -> tuple[list[str] | None, list[str], str]:
    """The data's splits to validate on and to test on, and all of them if any is in doubt.

    Args:
      is_stated: whether the layout itself says that they are splits, as a Decathlon folder does.
    """
    sides = sorted(set(own.sides.values()) - {UNLISTED} - _folds(own.sides))
    train, validation, test, others = (
        [side for side in sides if usual_split(side) == kind]
        for kind in ("train", "validation", "test", None)
    )
    has_rest = bool(train or _folds(own.sides)) or len(own.sides) < count
    is_plain = not others and (
        own.files or (all(map(is_only_a_split, sides)) and (train or is_stated))
    )
    doubts = "" if is_plain or not sides else quoted(sides)
    if has_rest:
        return validation or None, test + others, doubts
    if len(others) > 1 and not validation:
        return others[-1:], test, doubts
    return validation if others else [], test, doubts


def _folds(sides: Mapping[str, str]) -> set[str]:
    return {side for side in set(sides.values()) if fold_number(side) is not None}


def _drawn(groups: Sequence[str], in_folders: bool) -> list[str]:
    if len(groups) < 2:
        return ["validation: []"]
    lines = [
        f"# Folds over {len(groups)} groups. To choose your own: validation: {quoted(groups[-1:])}",
        f"folds: {min(len(groups), SplitSettings().folds)}",
        "fold: 0",
    ]
    if in_folders and len(groups) < 4 and len({re.sub(r"\d", "", name) for name in groups}) > 1:
        ask = f"# TO FILL IN: if {quoted(groups)} are splits, name them in validation and test."
        # Bare words may be `train` and `test` in another language, so `check` must stop there.
        are_words = all(len(g) > 1 and not any(p.number for p in parts_of(g)) for g in groups)
        return (
            [ask, 'validation: ["TO FILL IN"]  # the folder to validate on, or [] for none']
            if are_words
            else [ask, *lines]
        )
    return lines
