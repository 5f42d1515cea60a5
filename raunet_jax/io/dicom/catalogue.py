"""Sorting DICOM files into series, whatever folders they lie in."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from raunet_jax.core.errors import InputError
from raunet_jax.core.text import wildcard
from raunet_jax.io.checks import decoding
from raunet_jax.io.dicom.entries import Entry, opened
from raunet_jax.io.dicom.image_file import open_image
from raunet_jax.io.dicom.slices import slices_of
from raunet_jax.io.dicom.steps import are_evenly_spaced

_LOCALISER = re.compile(r"locali[sz]er|scout|topogram|survey|3.?pl(ane)?.?loc", re.IGNORECASE)
"""MRI's localisers are known only by their descriptions, and by having few slices."""
_FEW_SLICES = 20


@dataclass(frozen=True, eq=False)
class Series:
    """The files of one scan, and any damaged ones that may belong to it."""

    files: tuple[Entry, ...]

    @property
    def first(self) -> Entry:
        """The file that speaks for all."""
        return self.files[0]

    @property
    def is_scan(self) -> bool:
        """Whether it is more than localisers, screenshots or doses."""
        first, slices = self.first, self.slices
        is_localiser = slices < _FEW_SLICES and _LOCALISER.search(first.description)
        return not (first.role == "extra" or is_localiser or (first.is_capture and slices < 3))

    @property
    def slices(self) -> int:
        """How many it has."""
        return sum(file.size[2] for file in self.files)

    @property
    def owner(self) -> str:
        """Its patient; or its study, if there is no other way to tell patients apart."""
        return self.first.patient or self.first.study

    def fits(self, wanted: int | str) -> bool:
        """Whether `data.series` means this one."""
        first, text = self.first, str(wanted).strip()
        if text.isdecimal() and first.series_number.isdecimal():
            return int(text) == int(first.series_number)
        return text == first.series or bool(wildcard(_plain(text))(_plain(first.description)))

    def __str__(self) -> str:
        first = self.first
        size = f"{first.modality} of {first.size[0]}x{first.size[1]}x{self.slices}".strip()
        date = f", on {first.date}" if first.date else ""
        number = first.series_number or "without a number"
        return f"series {number}, {first.description!r}: {size}{date}"


def short_key(text: str) -> str:
    """What stands for a patient or a series in a path."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def series_of(entries: Iterable[Entry]) -> list[Series]:
    """The series of these files. No series has files of two patients, or a slice twice."""
    by_uid: dict[object, list[Entry]] = defaultdict(list)
    damaged, seen = [], set()
    for entry in entries:
        copy = entry.archive or _folder(entry), entry.instance, entry.checksum
        if entry.position and not entry.is_volume and copy in seen:
            continue
        seen.add(copy)
        if entry.role in ("slice", "extra"):
            by_uid[entry.archive, entry.series, entry.role, entry.is_capture].append(entry)
        elif entry.role == "damaged":
            damaged.append(entry)
    found = [
        _without_strays(own)
        for files in by_uid.values()
        for of_patient in _by_patient(files)
        for in_place in _by_folder(of_patient)
        for own in _by_volume(in_place)
    ]
    for folder, broken in grouped(damaged, _folder).items():
        near = [own for own in found if own[0].role == "slice" and folder in map(_folder, own)]
        if not near:
            found.append(broken)
        for entry in broken:
            for own in [own for own in near if own[0].series == entry.series] or near:
                own.append(entry)
    return [Series(tuple(files)) for files in found]


def _by_patient(files: list[Entry]) -> Iterable[list[Entry]]:
    patients = grouped(files, lambda file: file.patient)
    # Some anonymisers make up another patient for each slice.
    is_scrambled = 1 < len(patients) == len(files) == len({file.position for file in files})
    return [files] if is_scrambled else patients.values()


def _by_folder(files: list[Entry]) -> Iterable[list[Entry]]:
    """A CD may spread a series over folders. Copies of it, or scans that share a UID, overlap."""
    folders = grouped(files, _folder)
    numbers, positions = {f.instance_number for f in files}, {f.position for f in files}
    is_spread = "" not in numbers and len(numbers) == len(positions) == len(files)
    return [files] if is_spread else folders.values()


def _by_volume(files: list[Entry]) -> list[list[Entry]]:
    """Files of several slices each are scans of their own, unless they add up to one."""
    if len(files) == 1 or not any(file.is_volume for file in files):
        return [files]
    slices, is_concatenation = [], False
    try:
        for entry, source in opened(files):
            with decoding(entry.path):
                if image := open_image(source, entry.path):
                    slices += slices_of(image)
                    is_concatenation |= "ConcatenationUID" in image.header
        if is_concatenation or are_evenly_spaced(slices):
            return [files]
    except InputError:
        pass  # It is reported when the file is read.
    rest = [file for file in files if not file.is_volume]
    return [[file] for file in files if file.is_volume] + ([rest] if rest else [])


def _without_strays(files: list[Entry]) -> list[Entry]:
    """Less the picture on which a reformat shows where its slices lie."""
    types = Counter(file.image_type for file in files)
    turns = Counter(file.orientation for file in files)
    if len(types) != 2 or len(turns) != 2 or len(files) < 3:
        return files
    return [file for file in files if types[file.image_type] > 1 or turns[file.orientation] > 1]


def grouped[T](files: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    """The files or series that have each key."""
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return groups


def _folder(file: Entry) -> str:
    return os.path.dirname(file.path)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
