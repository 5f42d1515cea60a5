"""What `check` prints of a data set: its sizes, classes and plan."""

from collections.abc import Sequence

import numpy as np
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from raunet_jax.core.text import some
from raunet_jax.data.case import Case
from raunet_jax.workflows.check import CheckedData

_GROUPS_NAMED = 50


def overview(data: CheckedData) -> Group:
    """The split, the class counts, the sizes and spacings, and the planned preprocessing."""
    classes, fingerprints = data.dataset.classes, list(data.fingerprints.values())
    splits = {split: cases for split, cases in data.dataset.splits.items() if cases}
    counts = {
        split: np.array([data.fingerprints[case.name].counts for case in cases])
        for split, cases in splits.items()
    }
    pixels = np.concatenate(list(counts.values())).sum(0)
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True)
    for heading in ("class", "values"):
        table.add_column(heading, overflow="fold")
    for heading in ("pixels", "share", *(f"{split}\ncases" for split in splits)):
        table.add_column(heading, justify="right", no_wrap=True)
    for c, (name, values) in enumerate(zip(classes.names, classes.values, strict=True)):
        table.add_row(
            Text(name),
            Text(", ".join(map(str, values))),
            f"{pixels[c]:,}",
            f"{pixels[c] / pixels.sum():.2%}",
            *(str(np.count_nonzero(each[:, c])) for each in counts.values()),
        )
    lines = [_side(split, cases) for split, cases in splits.items()]
    lines += data.dataset.notes
    if origin := data.dataset.groups_origin:
        lines.append(f"groups {origin}; data.split.groups gives others")
    if data.dataset.split_files:
        lines.append(f"split as in {some(data.dataset.split_files)}")
    if data.dataset.are_loose_frames:
        lines.append("No video or patient is known for these frames; data.split.groups gives one.")
    axes = "height x width" if data.plan.rank == 2 else "along R, A and S"
    lines.append(f"size, {axes}: {_spread([s.shape for s in fingerprints])}")
    if data.plan.rank == 3:
        lines.append(f"spacing in mm: {_spread([s.spacing for s in fingerprints])}")
    lines.append(f"plan: {data.plan}; patches of {_times(data.patch)}")
    trained = counts["train"].sum(0)
    if unseen := [name for name, seen in zip(classes.names, trained, strict=True) if not seen]:
        lines.append(f"In no training case, so they cannot be learnt: {', '.join(unseen)}")
    return Group(table, Text("\n".join(lines)))


def _side(split: str, cases: Sequence[Case]) -> str:
    groups = sorted({case.group for case in cases})
    return f"{split}: {len(cases)} cases in {len(groups)} group(s): {some(groups, _GROUPS_NAMED)}"


def _times(values: Sequence[float]) -> str:
    return "x".join(f"{value:.4g}" for value in values)


def _spread(rows: Sequence[Sequence[float]]) -> str:
    low, median, high = map(_times, np.percentile(rows, [0, 50, 100], axis=0).tolist())
    return low if low == high else f"median {median}, from {low} to {high}"
