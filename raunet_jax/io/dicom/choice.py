"""Which series a path means.

One patient or one series among several has a path of its own, below that of its folder or zip. No
file is there; `paths.is_part` knows it by its name.
"""

import functools
import os
from collections.abc import Sequence

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.core.text import quoted, some
from raunet_jax.io import paths
from raunet_jax.io.dicom.catalogue import Series, series_of, short_key
from raunet_jax.io.dicom.contents import entries_in, entries_under

_LISTED = 30


def patient_path(place: epath.Path, series: Series) -> epath.Path:
    """The path of all the series in `place` that are of the patient of `series`."""
    _parts.cache_clear()  # The place has just been listed, and may have changed.
    return place / _patient_name(series)


def series_path(place: epath.Path, series: Series) -> epath.Path:
    """The path of `series`, which lies in or under `place`."""
    _parts.cache_clear()
    return place / _series_name(os.fspath(place), series)


def series_at(path: epath.PathLike) -> list[Series]:
    """The series of a file, a zip or a part; or of a folder, or else of the folders under it."""
    if not paths.is_part(path):
        found = series_of(entries_in(path))
        return found if any(s.is_scan for s in found) else series_of(entries_under(path))
    place, name = os.path.split(path)
    if name not in _parts(place):
        _parts.cache_clear()
    return _parts(place).get(name, [])


def choose(name: str, found: Sequence[Series], wanted: int | str | None) -> Series:
    """The one scan among `found`, or else the one that `data.series` means."""
    if not found:
        raise InputError(f"{name}: holds no DICOM images.")
    scans = [each for each in found if each.is_scan] or list(found)
    if len(scans) == 1:
        return scans[0]
    if len(patients := {each.first.patient for each in scans} - {""}) > 1:
        raise InputError(
            f"{name}: mixes the DICOM series of {len(patients)} patients: {some(sorted(patients))}."
            " Put each patient in a folder of its own. `predict` takes it as it is, and so does "
            "data.dicom, where the labels are SEG or RTSTRUCT files."
        )
    fitting = [each for each in scans if wanted is not None and each.fits(wanted)]
    if len(fitting) == 1:
        return fitting[0]
    verdict = f", and data.series {quoted(wanted)} fits {len(fitting) or 'none'} of them"
    raise InputError(
        f"{name}: mixes {len(scans)} DICOM series{'' if wanted is None else verdict}. "
        f"{how_to_choose(fitting or scans)}"
    )


def how_to_choose(scans: Sequence[Series]) -> str:
    """The advice to set `data.series`, with a line for each of `scans`."""
    numbers = [each.first.series_number for each in scans]
    lines = [
        f"  {each}" + (f", UID {each.first.series}" if not n or numbers.count(n) > 1 else "")
        for n, each in sorted(zip(numbers, scans, strict=True), key=lambda p: (len(p[0]), p[0]))
    ]
    if len({each.first.series for each in scans}) == 1:
        return f"They share one UID, so give each by itself: {some(s.first.path for s in scans)}."
    largest = max(scans, key=lambda each: each.slices).first
    is_plain = largest.series_number and numbers.count(largest.series_number) == 1
    example = largest.series_number if is_plain else largest.series
    more = [f"  and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
    advice = f"Choose one by its number, description or UID, as in `--set data.series={example}`:"
    return "\n".join([advice, *lines[:_LISTED], *more])


@functools.lru_cache(maxsize=64)
def _parts(place: str) -> dict[str, list[Series]]:
    """A flat export has many parts, and is sorted once for all of them."""
    parts: dict[str, list[Series]] = {}
    for series in series_of(entries_under(place)):
        parts[_series_name(place, series)] = [series]
        if series.first.archive or os.path.dirname(series.first.path) == place:
            parts.setdefault(_patient_name(series), []).append(series)
    return parts


def _patient_name(series: Series) -> str:
    return f"{paths.PART}patient-{short_key(series.owner)}"


def _series_name(place: str, series: Series) -> str:
    first = series.first
    key = short_key(f"{first.patient} {first.series} {first.path.removeprefix(place)}")
    return f"{paths.PART}series-{key}"
