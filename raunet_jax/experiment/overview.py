"""What `check` shows of a data set: its sizes, classes and plan, and a sheet of overlays."""

from collections.abc import Iterator, Sequence

import numpy as np
from etils import epath
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from raunet_jax.errors import InputError
from raunet_jax.experiment.survey import CheckedData
from raunet_jax.geometry import Scan
from raunet_jax.io.staging import local_output
from raunet_jax.overlay import overlay_sheet

_SHOWN = 12


def overview(data: CheckedData) -> Group:
    """The split, the class counts, the sizes and spacings, and the planned preprocessing."""
    classes, summaries = data.dataset.classes, list(data.summaries.values())
    sides = {side: cases for side, cases in data.dataset.sides.items() if cases}
    counts = {
        side: np.array([data.summaries[case.name].counts for case in cases])
        for side, cases in sides.items()
    }
    pixels = np.concatenate(list(counts.values())).sum(0)
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True)
    for heading in ("class", "values"):
        table.add_column(heading, overflow="fold")
    for heading in ("pixels", "share", *(f"{side}\ncases" for side in sides)):
        table.add_column(heading, justify="right", no_wrap=True)
    for c, (name, values) in enumerate(zip(classes.names, classes.values, strict=True)):
        table.add_row(
            Text(name),
            Text(", ".join(map(str, values))),
            f"{pixels[c]:,}",
            f"{pixels[c] / pixels.sum():.2%}",
            *(str(np.count_nonzero(each[:, c])) for each in counts.values()),
        )
    lines = [
        f"{side}: {len(cases)} cases in {len({case.group for case in cases})} group(s)"
        for side, cases in sides.items()
    ]
    axes = "height x width" if data.plan.rank == 2 else "along R, A and S"
    lines.append(f"size, {axes}: {_spread([s.shape for s in summaries])}")
    if data.plan.rank == 3:
        lines.append(f"spacing in mm: {_spread([s.spacing for s in summaries])}")
    lines.append(f"plan: {data.plan}; patches of {_times(data.patch)}")
    trained = counts["train"].sum(0)
    if unseen := [name for name, seen in zip(classes.names, trained, strict=True) if not seen]:
        lines.append(f"In no training case, so they cannot be learnt: {', '.join(unseen)}")
    return Group(table, Text("\n".join(lines)))


def save_sheet(data: CheckedData, path: epath.PathLike) -> None:
    """Saves overlays of evenly spread cases."""
    if not str(path).lower().endswith(".png"):
        raise InputError(f"--sheet {path} must end in .png.")
    cases = [case for side in data.dataset.sides.values() for case in side]

    def rows() -> Iterator[tuple[str, Scan, dict[str, np.ndarray]]]:
        for i in np.linspace(0, len(cases) - 1, min(_SHOWN, len(cases))).round().astype(int):
            scan, labels = cases[i].read(data.dataset.classes)
            yield cases[i].name, scan, {"labels": labels}

    with local_output(epath.Path(path).expanduser()) as draft:
        overlay_sheet(rows(), data.dataset.classes).save(draft)


def _times(values: Sequence[float]) -> str:
    return "x".join(f"{value:.4g}" for value in values)


def _spread(rows: Sequence[Sequence[float]]) -> str:
    low, median, high = map(_times, np.percentile(rows, [0, 50, 100], axis=0).tolist())
    return low if low == high else f"median {median}, from {low} to {high}"
