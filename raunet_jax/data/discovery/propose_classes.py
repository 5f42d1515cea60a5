"""Looking into label files to propose `data.classes`, and how the labels are read."""

import contextlib
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.core.classes import IGNORE, ClassTable, LabelValue, is_colour
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import quoted, some
from raunet_jax.data.discovery.label_maps import Names, find_label_map
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.data.label_formats.legends import MaskSurvey, classes_yaml, count_values
from raunet_jax.data.label_formats.structure_masks import StructureMasks
from raunet_jax.data.sources.listing import FileCase, Listing, StoredCase

_THRESHOLD = 128
_BLURRED = range(48, 208)
"""The levels of a white mask on black that only its edge may have."""
_EDGE_PIXELS = 4
_CHECKED_FOR_BLUR = 12
_STRUCTURE_MASKS_READ = 100


def read_sample[C, T](cases: Sequence[C], limit: int, read: Callable[[C], T]) -> list[T]:
    """`read` of up to `limit` evenly spread cases. Bad files are passed over unless all are bad."""

    def attempt(case: C) -> T | InputError:
        try:
            return read(case)
        except InputError as error:
            return error

    count = min(limit, len(cases))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(attempt, (cases[i * len(cases) // count] for i in range(count))))
    good = [result for result in results if not isinstance(result, InputError)]
    if not good:
        raise InputError(str(results[0]))
    return good


def label_counts(
    cases: Sequence[StoredCase], limit: int, segment_order: Sequence[str] = ()
) -> Counter[LabelValue]:
    """The pixels of each label value in up to `limit` cases."""
    masks = read_sample(cases, limit, lambda case: MaskSurvey.of(case.label_values(segment_order)))
    return count_values(masks)[0]


def class_lines(root: epath.Path, listing: Listing[FileCase], limit: int) -> list[str]:
    """The lines of a `data` section about the labels, from the label files of `limit` cases."""
    cases, lines = listing.cases, []
    if isinstance(cases[0].labels, StructureMasks):
        masks = [mask for case in cases for mask in getattr(case.labels, "masks", ())]
        order, is_blurred = _largest_first(masks), _are_blurred([mask for _, mask in masks])
    else:
        order = list(listing.classes.segment_order) if listing.classes else []
        is_blurred = not listing.classes and _are_blurred([case.labels for case in cases])
    if is_blurred:
        lines.append(
            f"  mask_threshold: {_THRESHOLD}  # The masks are blurred, as JPEG leaves them."
        )
    if order:
        lines.append("  # Where structures overlap, a later one of these lies on an earlier one.")
        lines.append(f"  segment_order: {quoted(order)}")
    if listing.classes:
        return [*lines, *_declared(listing.classes)]
    if is_blurred:
        return [*lines, "  # TO FILL IN: name the class.", *classes_yaml([0, 255])]
    return _found(root, cases, min(limit, len(cases)))


def _declared(classes: ClassTable) -> list[str]:
    lines = ["  classes:  # as the data names them"]
    if classes.background and all(isinstance(own[0], str) for own in classes.values[1:]):
        lines[:0] = [
            '  # A class may have several names, as in ["a", "b"] or "rib_*". To leave a structure',
            '  # out, move its name to the background, as in [0, "skin"]. "*" takes all others.',
        ]
    for name, own in zip(classes.names, classes.values, strict=True):
        lines.append(f"    {quoted(name)}: {quoted(own if len(own) > 1 else own[0])}")
    if classes.ignore:
        lines.append(f"  ignore: {quoted(classes.ignore)}")
    if classes.regions:
        lines.append("  regions:  # Each has a sigmoid output, and is painted over the last.")
    for name, members in classes.region_members.items():
        lines.append(f"    {quoted(name)}: {quoted(members)}")
    return [*lines, f"  background: {quoted(classes.names[0] if classes.background else None)}"]


def _found(root: epath.Path, cases: Sequence[FileCase], count: int) -> list[str]:
    masks = read_sample(cases, count, lambda case: MaskSurvey.of(case.label_values()))
    values = set(count_values(masks)[0])
    if not 2 <= len(values) <= IGNORE:
        raise InputError(
            f"The labels, such as {cases[0].labels.path}, hold {len(values)} values in all "
            f"({some(values)}), but 2 to {IGNORE} classes are needed. Check that they are masks."
        )
    legend = {n: means for mask in masks for n, means in mask.legend.items() if n in values}
    names: Names = {number: means for number, means in legend.items() if not is_colour(means)}
    origin, mask = "the lists beside them", cases[0].labels.path
    if not names and (found := find_label_map(root, mask, values)):
        origin, names = found[0].name, found[1]
        if count < len(cases):  # A rare class may be in the other masks.
            values |= names.keys()
    elif not names and legend and (found := find_label_map(root, mask, {*legend.values()})):
        origin, names = found[0].name, _through(legend, found[1])
    seen = f"These are the values in {count} of {len(cases)} label files"
    are_named = names and values - names.keys() <= {0, "#000000"}
    return [
        f"  # {seen}, named by {quoted(origin)[1:-1]}."
        if are_named
        else f"  # TO FILL IN: name the classes. {seen}.",
        "  # A class may list several values, as in [1, 2]. Values to leave out go in `ignore`.",
        *classes_yaml(values, names),
    ]


def _through(palette: Mapping[int, str], names: Names) -> Names:
    return {number: names[colour] for number, colour in palette.items() if colour in names}


def _are_blurred(masks: Sequence[LabelSource]) -> bool:
    """Whether they are white on black, with other levels along their edges alone."""
    sample = read_sample(masks, _CHECKED_FOR_BLUR, lambda mask: _blur(mask.values()))
    return any(each is not None for each in sample) and False not in sample


def _blur(values: io.LabelValues) -> bool | None:
    """`None` if a mask is sharp, and else whether a threshold would mend it."""
    counts = values.code_counts()
    if not (values.is_smeared() or (len(counts) > 2 and values.name.lower().endswith("pg"))):
        return None
    sharp = values.thresholded(_THRESHOLD).codes
    edges = sum(np.count_nonzero(np.diff(sharp, axis=axis)) for axis in range(sharp.ndim))
    between = sum(count for code, count in counts.items() if values.brightness(code) in _BLURRED)
    return bool(edges and between <= _EDGE_PIXELS * edges)


def _largest_first(masks: Sequence[tuple[str, LabelSource]]) -> list[str]:
    """The structures by their size in a few cases, so that a vessel lies on its organ."""
    sources = defaultdict(list)
    for name, mask in masks:
        sources[name].append(mask)

    def size(name: str) -> float:
        with contextlib.suppress(InputError):  # `check` reports it.
            limit = max(1, min(_STRUCTURE_MASKS_READ // len(sources), 10))
            sizes = read_sample(sources[name], limit, lambda m: m.values().foreground().sum())
            return statistics.mean([int(each) for each in sizes if each] or [0])
        return 0

    with ThreadPoolExecutor(2) as pool:
        sizes = dict(zip(sources, pool.map(size, sources), strict=True))
    return sorted(sizes, key=lambda name: (-sizes[name], name))
