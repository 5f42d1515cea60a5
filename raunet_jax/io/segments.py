"""Laying named masks over each other, to give one label map."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.io.label_values import LabelValues
from raunet_jax.ops.run_lengths import tally


def merge_segments(
    titles: Sequence[str],
    masks: Iterable[np.ndarray],
    grid: Geometry,
    name: str,
    order: Sequence[str],
) -> LabelValues:
    """Segments may overlap only if `order` lists both, and then the later one wins.

    Args:
      titles: the name of each of `masks`. Those of one name are one segment.
      masks: boolean, on `grid`. They are needed one at a time.
      name: of the file, for messages.
    """
    names = dict(enumerate(dict.fromkeys([*order, *titles]), 1))
    code_of = {title: code for code, title in names.items()}
    codes = np.zeros(grid.shape, np.min_scalar_type(len(names)), "C" if grid.is_frame else "F")
    overlaps: Counter[tuple[str, str]] = Counter()
    for title, mask in zip(titles, masks, strict=True):
        # Indexing with a mask goes in C order, so it is given the order of the memory.
        flat, inside = (codes, mask) if grid.is_frame else (codes.T, mask.T)
        below = flat[inside]
        for code, count in tally(below)[0].items() if below.any() else ():
            if code not in (0, code_of[title]):
                overlaps[names[code], title] += count
        flat[inside] = np.maximum(below, code_of[title])
    _check_ordered(name, overlaps, order)
    return LabelValues(name, codes, grid, segments=names)


def _check_ordered(
    name: str, overlaps: Mapping[tuple[str, str], int], order: Sequence[str]
) -> None:
    unordered = {pair: count for pair, count in overlaps.items() if not set(pair) <= set(order)}
    if unordered:
        found = "; ".join(f"{a!r} and {b!r} in {n:,} voxels" for (a, b), n in unordered.items())
        wanted = dict.fromkeys([*order, *(title for pair in unordered for title in pair)])
        raise InputError(
            f"{name}: segments overlap: {found}. List them from bottom to top, for example:\n"
            f"data:\n  segment_order: {json.dumps(list(wanted), ensure_ascii=False)}"
        )
