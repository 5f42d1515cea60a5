"""The DICOM series of a folder, and what each is called, for `predict` and for a data set."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.data.sources.folders import bare_name
from raunet_jax.io.dicom.catalogue import Series, grouped, series_of
from raunet_jax.io.dicom.choice import patient_path, series_path
from raunet_jax.io.dicom.contents import entries_in
from raunet_jax.io.dicom.entries import Entry


@dataclass(frozen=True, eq=False)
class Holding:
    """The scans of one patient in one folder, zip or file. `predict` gives it one mask.

    Attributes:
      name: its place's path within the top folder; and then its patient, if there are several.
      path: what is read, with `data.series` if it has several `scans`.
      place: the folder, zip or file.
    """

    name: str
    path: epath.Path
    place: epath.Path
    scans: tuple[Series, ...]

    def may_give(self, scan: Series, wanted: int | str | None) -> bool:
        """Whether the mask that `predict` gives it, with this `data.series`, may be of `scan`."""
        return wanted is None or len(self.scans) == 1 or scan.fits(wanted)

    def path_of(self, scan: Series) -> epath.Path:
        """What is read for just one of `scans`."""
        return self.path if len(self.scans) == 1 else series_path(self.place, scan)


@dataclass(frozen=True)
class Survey:
    """What the DICOM files of some places hold.

    Attributes:
      entries: all the files, labels included.
      unreadable: why, for each place that cannot be listed.
    """

    holdings: list[Holding]
    entries: list[Entry]
    unreadable: dict[epath.Path, str]


def survey(top: epath.Path, places: Iterable[epath.Path]) -> Survey:
    """Sorts the files of `places`, which are those that `walk(top)` gave that are DICOM."""
    homes: dict[Entry, epath.Path] = {}
    unreadable = {}
    for place in places:
        try:
            homes |= {entry: place for entry in entries_in(place) if entry not in homes}
        except InputError as error:
            unreadable[place] = str(error)
    alone = {entry for entry, place in homes.items() if entry.path == os.fspath(place)}
    scans = series_of(entry for entry in homes if entry not in alone)
    scans += [scan for entry in homes if entry in alone for scan in series_of([entry])]
    places_of = {scan: {homes[file] for file in scan.files} for scan in scans if scan.is_scan}
    # A CD may begin a new folder after so many files, and then no folder stands for a series.
    arbitrary = {place for own in places_of.values() if len(own) > 1 for place in own}
    by_place: dict[epath.Path, list[Series]] = defaultdict(list)
    holdings = []
    for scan, own in places_of.items():
        if own & arbitrary:
            place = top / os.path.commonpath([each.relative_to(top) for each in own])
            holdings.append(
                Holding(bare_name(place, top), series_path(place, scan), place, (scan,))
            )
        else:
            by_place[min(own)].append(scan)
    for place, own_scans in by_place.items():
        holdings += _holdings(place, bare_name(place, top), own_scans)
    names = distinct([each.name for each in holdings], [each.scans[0] for each in holdings])
    renamed = [replace(each, name=name) for name, each in zip(names, holdings, strict=True)]
    return Survey(renamed, list(homes), unreadable)


def _holdings(place: epath.Path, name: str, scans: list[Series]) -> Iterator[Holding]:
    patients = grouped(scans, lambda scan: scan.owner).values()
    for n, own in enumerate(patients, 1):
        are_files = all(len(scan.files) == 1 and scan.first.is_volume for scan in scans)
        share_a_uid = len({scan.first.series for scan in own}) < len(own)
        if len(scans) > 1 and own[0].first.archive and (are_files or share_a_uid):
            # They are named as they would be if the zip were unpacked.
            for scan in own:
                file = epath.Path(scan.first.path)
                inner = file if scan.first.is_volume else file.parent
                below = "" if inner == place else f"/{bare_name(inner, place)}"
                yield Holding(name + below, series_path(place, scan), place, (scan,))
        elif len(patients) == 1:
            yield Holding(name, place, place, tuple(own))
        else:
            patient = re.sub(r"[^\w-]+", "_", own[0].first.patient).strip("_")[:64] or f"study_{n}"
            yield Holding(f"{name}/{patient}", patient_path(place, own[0]), place, tuple(own))


def distinct(names: Sequence[str], scans: Sequence[Series]) -> list[str]:
    """`names`, with the numbers of their series after those that are alike."""
    result = list(names)
    for alike in grouped(range(len(names)), lambda i: names[i].casefold()).values():
        numbers = [scans[i].first.series_number for i in alike]
        are_telling = len(set(numbers)) == len(numbers) and all(map(str.isdecimal, numbers))
        for n, i in enumerate(alike if len(alike) > 1 else ()):
            result[i] += f"/series_{numbers[n]}" if are_telling else f"/scan_{n + 1}"
    return result


def unwanted(holdings: Sequence[Holding], wanted: int | str | None) -> list[Holding]:
    """The folders and files that `data.series` does not mean, in studies where it means another."""
    if wanted is None:
        return []
    meant = [scan for each in holdings for scan in each.scans if scan.fits(wanted)]
    # Without both ids, a scan may be of another patient, who must not be left out.
    studies = {_study(scan) for scan in meant if scan.first.patient and scan.first.study}
    return [
        each
        for each in holdings
        if all(_study(scan) in studies and not scan.fits(wanted) for scan in each.scans)
    ]


def _study(scan: Series) -> tuple[str, str]:
    return scan.first.patient, scan.first.study
