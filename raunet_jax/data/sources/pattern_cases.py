"""The cases that the files of a layout form."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from etils import epath

from raunet_jax.config.data_settings import FRAME, STRUCTURE, DataSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import normal, some, wildcard
from raunet_jax.data.label_formats import open_labels
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.data.label_formats.structure_masks import StructureMasks
from raunet_jax.data.names.split_names import usual_split
from raunet_jax.data.sources.field_roles import group_key, having, role_of, split_of
from raunet_jax.data.sources.folders import children
from raunet_jax.data.sources.labelled_video import as_stills, is_video
from raunet_jax.data.sources.layout import Layout, Match
from raunet_jax.data.sources.listing import FileCase, Listing
from raunet_jax.data.sources.passed_over import PassedOver
from raunet_jax.data.sources.patterns import Fields, Pattern, levels_of
from raunet_jax.io.name_list_formats import BACKGROUND_NAME
from raunet_jax.io.name_lists import BACKGROUND

type Key = frozenset[tuple[str, str]]
"""The fields of a case."""

_NO_SETTINGS = DataSettings()


def list_patterns(root: epath.Path, settings: DataSettings) -> Listing[FileCase]:
    """The cases of `data.images` and `data.labels`, refusing a pattern that matches nothing."""
    layout = Layout.of(settings.image_patterns, str(settings.labels))
    matches = find_matches(root, layout)
    for pattern in layout.patterns:
        if not any(match.pattern is pattern for match in matches):
            key = "labels" if pattern is layout.label else "images"
            raise InputError(
                f"data.{key}: nothing under {root} matches {pattern.text!r}. That folder holds "
                f"{some(path.name for path in children(root)) or 'nothing'}. Check data.root and "
                "the pattern; `raunet init FOLDER` works out the patterns of most folders."
            )
    return pair_matches(root, layout, matches, settings)


def list_cases(root: epath.Path, layout: Layout) -> Listing[FileCase]:
    """The cases under `root`, paired by their fields."""
    return pair_matches(root, layout, find_matches(root, layout))


def find_matches(root: epath.Path, layout: Layout) -> list[Match]:
    """The files under `root` that belong to one of the patterns."""
    found = {
        pattern: list(pattern.find(root, videos=layout.has_frames and pattern is not layout.label))
        for pattern in layout.patterns
    }
    files = {path: levels_of(path) for paths in found.values() for path in paths}
    fitting = {pattern: set(paths) for pattern, paths in found.items()}
    return [match for match in layout.matches(files) if match.path in fitting[match.pattern]]


def by_case(layout: Layout, matches: Iterable[Match]) -> dict[Key, dict[Pattern, list[Match]]]:
    """The files of each case, by their patterns."""
    found: dict[Key, dict[Pattern, list[Match]]] = defaultdict(dict)
    for match in matches:
        key = frozenset(match.fields.items())
        if layout.has_structures and STRUCTURE in match.fields:
            key -= {(STRUCTURE, match.fields[STRUCTURE])}
        found[key].setdefault(match.pattern, []).append(match)
    return found


def labels_of(layout: Layout, matches: Sequence[Match]) -> LabelSource:
    """The labels that these files of one case hold."""
    if not layout.has_structures:
        return open_labels(matches[0].path)
    masks = tuple((match.fields[STRUCTURE], open_labels(match.path)) for match in matches)
    return StructureMasks(matches[0].path, masks)


def pair_matches(
    root: epath.Path,
    layout: Layout,
    matches: Sequence[Match],
    settings: DataSettings = _NO_SETTINGS,
) -> Listing[FileCase]:
    """The cases that `matches` form. A labelled frame of a video is one."""
    passed = PassedOver()
    matches = _without_excluded(root, matches, settings.exclude, passed)
    has_videos = any(is_video(match.path) for match in matches if match.pattern is not layout.label)
    found = by_case(layout, as_stills(layout, matches) if has_videos else matches)
    keys = tuple(key for key in layout.label.fields if key in layout.images[0].fields)
    rows, roles = list(map(dict, found)), settings.roles
    group, is_patient = group_key(keys, rows, roles)
    sides = having("split", keys, roles), having("fold", keys, roles)
    labelled = {split_of(dict(key), *sides) for key in found if layout.label in found[key]}
    # A field that follows the group only divides it.
    outer = keys[: keys.index(group)] if group else keys
    unclear: dict[str, dict[str, str]] = {key: {} for key in outer if not role_of(key, roles)}
    if len(unclear) == 1 and set(keys) <= {*unclear, *sides[0], *sides[1]}:
        unclear = {}  # It is all that tells the cases apart, so it is their name.
    cases, splits, problems = [], {}, []
    for fields, files in zip(rows, found.values(), strict=True):
        split = split_of(fields, *sides)
        if usual_split(split) == "test" and split not in labelled:
            continue  # Public test sets come without labels.
        if settings.skip_unlabelled and layout.label not in files:
            passed.add("that have no label", (m.path for each in files.values() for m in each))
        elif problem := _problem(root, layout, fields, files):
            problems.append(problem)
        else:
            whole = layout.images[0].case_name(fields) or layout.images[0].levels[-1]
            name = f"{whole}/{fields[FRAME]}" if has_videos else whole
            images = tuple(files[pattern][0].path for pattern in layout.images)
            labels = labels_of(layout, files[layout.label])
            cases.append(FileCase(name, fields[group] if group else whole, images, labels))
            if split:
                splits[name] = split
            for key, values in unclear.items():
                values[name] = fields[key]
    return Listing(
        cases,
        splits,
        classes=_structure_classes(cases),
        problems=list(dict.fromkeys(problems)),
        groups="patients" if is_patient else "given" if group or has_videos else None,
        unclear=unclear,
        notes=passed.lines(),
    )


def _structure_classes(cases: Sequence[FileCase]) -> ClassTable | None:
    labels = [case.labels for case in cases if isinstance(case.labels, StructureMasks)]
    if not (found := {name for each in labels for name, _ in each.masks}):
        return None
    backgrounds = sorted(filter(BACKGROUND_NAME.fullmatch, found))
    names = sorted(found.difference(backgrounds))
    return ClassTable((BACKGROUND, *names), ((0, *backgrounds), *((name,) for name in names)))


def _without_excluded(
    root: epath.Path, matches: Sequence[Match], exclude: Sequence[str], passed: PassedOver
) -> Sequence[Match]:
    if not exclude:
        return matches
    tests = [wildcard("*/" + normal(text).replace("\\", "/")) for text in exclude]
    start = len(str(root).rstrip("/"))
    excluded = {m.path for m in matches if any(fit(normal(str(m.path)[start:])) for fit in tests)}
    passed.add("that data.exclude names", excluded)
    return [match for match in matches if match.path not in excluded]


def _problem(
    root: epath.Path, layout: Layout, fields: Fields, files: Mapping[Pattern, list[Match]]
) -> str | None:
    present = next(iter(files.values()))[0].path
    for pattern in layout.patterns:
        is_label = pattern is layout.label
        what = "label" if is_label else "image"
        if pattern not in files:
            what = "image channel" if not is_label and len(layout.images) > 1 else what
            remedy = "set data.skip_unlabelled to true" if is_label else "name it in data.exclude"
            return (
                f"{present} has no {what}: nothing matches {root / pattern.fill(fields)}. "
                f"Add that file, or move this one away, or {remedy}."
            )
        own = files[pattern]
        if len({frozenset(match.fields.items()) for match in own}) < len(own):
            return (
                f"{some(match.path for match in own)} all match {pattern.text!r} as the {what} of "
                f"one case. Keep one, or make data.{what}s tell them apart by a suffix or a field."
            )
    return None
