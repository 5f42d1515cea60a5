"""Reading every case once: to find all problems, and to measure what planning needs."""

import collections
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from raunet_jax.classes import IGNORE, ClassTable
from raunet_jax.data.cache import entry_key
from raunet_jax.data.case import Case, Dataset
from raunet_jax.errors import InputError, raise_problems
from raunet_jax.geometry import Scan
from raunet_jax.io.staging import local_output
from raunet_jax.ops.resample import slabs_of
from raunet_jax.parallel import map_across_hosts
from raunet_jax.threads import map_cases

_SAMPLES = 2000


class Summary(BaseModel):
    """What one case holds. Shape and spacing are in canonical axis order.

    Attributes:
      counts: the pixels of each class.
      levels: for each channel, `intensity_levels`.
      foreground: of a volume, for each channel, an even sample of the foreground's intensities.
      checksum: of the grid, the pixels and the labels, whatever files they came from.
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    counts: list[int]
    levels: list[tuple[float, float, float]]
    foreground: list[list[float]]
    checksum: int


def intensity_levels(image: np.ndarray) -> np.ndarray:
    """The 0.5th, 90th and 99.5th percentiles of each channel, `[channels, 3]`."""
    sample = image[*[slice(None, None, 1 + n // 64) for n in image.shape[:-1]]]
    return np.percentile(sample.reshape(-1, image.shape[-1]), [0.5, 90, 99.5], axis=0).T


def survey(dataset: Dataset, cases: Sequence[Case], cache: Path) -> dict[str, Summary]:
    """The summary of each of `cases`, by name.

    Raises:
      InputError: listing every problem of the data set and of these cases.
    """

    def attempt(case: Case) -> dict | str:
        try:
            return _cached_summary(case, dataset.classes, cache).model_dump()
        except InputError as error:
            return str(error)

    results = map_across_hosts(lambda share: map_cases(attempt, share, "Checking cases"), cases)
    summaries = {
        case.name: Summary.model_validate(result)
        for case, result in zip(cases, results, strict=True)
        if not isinstance(result, str)
    }
    faults = [result for result in results if isinstance(result, str)]
    raise_problems([*dataset.problems, *faults, *_misfits(summaries)])
    return summaries


def _misfits(summaries: dict[str, Summary]) -> list[str]:
    kinds = {
        name: f"a {'frame' if len(s.shape) == 2 else 'volume'} of {len(s.levels)} channels"
        for name, s in summaries.items()
    }
    return [
        f"{name}: is {kind}, but most cases are {usual}."
        for usual, _ in collections.Counter(kinds.values()).most_common(1)
        for name, kind in kinds.items()
        if kind != usual
    ]


def _cached_summary(case: Case, classes: ClassTable, cache: Path) -> Summary:
    path = cache / f"{entry_key(case, classes)}.json"
    try:
        return Summary.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        summary = _summarise(*case.read(classes), classes)
    with local_output(path) as draft:
        draft.write_text(summary.model_dump_json())
    return summary


def _summarise(scan: Scan, labels: np.ndarray, classes: ClassTable) -> Summary:
    grid = scan.geometry.canonical()
    image, labels = scan.geometry.to_canonical(scan.array), scan.geometry.to_canonical(labels)
    counts, foreground = np.zeros(IGNORE + 1, np.int64), []
    checksum = zlib.crc32(np.round([grid.shape, grid.spacing], 3).data)
    for pixels, marks in zip(
        slabs_of(image, grid.shape), slabs_of(labels, grid.shape), strict=True
    ):
        pixels, marks = np.ascontiguousarray(pixels, np.float32), np.ascontiguousarray(marks)
        counts += np.bincount(marks.ravel(), minlength=len(counts))
        checksum = zlib.crc32(marks.data, zlib.crc32(pixels.data, checksum))
        if grid.affine is not None:
            foreground.append(pixels[(marks >= classes.foreground.start) & (marks != IGNORE)])
    values = np.concatenate(foreground) if foreground else np.zeros((0, image.shape[-1]))
    return Summary(
        shape=grid.shape,
        spacing=grid.spacing,
        counts=counts[: len(classes)].tolist(),
        levels=intensity_levels(image).tolist(),
        foreground=values[:: 1 + len(values) // _SAMPLES].T.tolist(),
        checksum=checksum,
    )
