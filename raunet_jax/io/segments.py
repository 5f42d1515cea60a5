"""Laying named segments over each other, in the order of `data.segment_order`."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import wildcard
from raunet_jax.io.label_mapping import class_of_segment
from raunet_jax.ops.run_lengths import tally

Overlaps = Counter[tuple[str, ...]]
"""The voxels that each two segments share."""


def expanded(order: Sequence[str], names: Collection[str]) -> list[str]:
    """`order`, with the `names` that fit it after each entry that has a `*`.

    >>> expanded(["rib_*", "rib_2"], ["rib_1", "rib_2", "lung"])
    ['rib_*', 'rib_1', 'rib_2']
    """
    unlisted, result = [name for name in names if name not in order], []
    for entry in order:
        result += [entry, *filter(wildcard(entry), unlisted if "*" in entry else ())]
    return list(dict.fromkeys(result))


def is_left_out(name: str, classes: ClassTable) -> bool:
    """Whether a segment counts as background. It is then not painted, and so hides no other."""
    return classes.background and class_of_segment(name, classes) == 0


def paint(
    codes: np.ndarray, layer: np.ndarray, names: Mapping[int, str], overlaps: Overlaps
) -> None:
    """Adds a layer to `codes`, where the higher code wins, and counts the `overlaps`."""
    if (shared := (codes != 0) & (layer != 0) & (codes != layer)).any():
        pairs = codes[shared].astype(np.int64) << 32 | layer[shared]
        for pair, count in tally(pairs)[0].items():
            overlaps[names[pair >> 32], names[pair & 0xFFFFFFFF]] += count
    np.maximum(codes, layer, out=codes)


def between_classes(overlaps: Overlaps, classes: ClassTable) -> Overlaps:
    """Those that matter: the segments of one class may lie on each other in any order."""
    numbers = {name: class_of_segment(name, classes) for pair in overlaps for name in pair}
    return Overlaps({(a, b): n for (a, b), n in overlaps.items() if numbers[a] != numbers[b]})


def check_ordered(name: str, overlaps: Mapping[tuple[str, ...], int], order: Sequence[str]) -> None:
    """Refuses segments that overlap, unless `order` lists both."""
    unordered = {pair: count for pair, count in overlaps.items() if not set(pair) <= set(order)}
    if unordered:
        found = "; ".join(f"{a!r} and {b!r} in {n:,} voxels" for (a, b), n in unordered.items())
        wanted = dict.fromkeys([*order, *(title for pair in unordered for title in pair)])
        raise InputError(
            f"{name}: segments overlap: {found}. List them from bottom to top, for example:\n"
            f"data:\n  segment_order: {json.dumps(list(wanted), ensure_ascii=False)}"
        )
