"""Writing the `data` section of a config for a folder that a user already has."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import quoted, some
from raunet_jax.data.discovery.annotation_readings import annotation_readings
from raunet_jax.data.discovery.dicom_readings import dicom_readings, with_segment_classes
from raunet_jax.data.discovery.pattern_readings import pattern_readings
from raunet_jax.data.discovery.propose_classes import class_lines, read_sample
from raunet_jax.data.discovery.propose_series import likelier_first, patient_folders, propose_series
from raunet_jax.data.discovery.propose_split import split_yaml
from raunet_jax.data.discovery.reading import Candidate, Reading
from raunet_jax.data.discovery.stated_source import stated_source
from raunet_jax.data.sources.folders import existing, walk
from raunet_jax.data.sources.known_ids import with_known_ids
from raunet_jax.data.sources.listing import FileCase, Listing
from raunet_jax.io.paths import is_dicom

_SHAPES_READ = 12
_LABELS_READ = {2: (100, 5000), 3: (100, 100)}
_PIXELS_READ = 10**9
"""So many pixels of labels are read for their values, within those least and most files."""
_OTHER_LABELS_READ = 20
_STRAY_SHARE = 0.1  # Of the files.
_IN_EVERY_READING = {"root", "split", "series"}
OTHER_READING = "Another reading: "
_SWAP = "  ## To use one of these, put its lines in place of those above that have the same keys."
_EXAMPLE = """\
Write the patterns yourself. A {field} stands for what varies, and {group} is the patient or video:
data:
  images: "{group}/images/{name}.jpg"
  labels: "{group}/masks/{name}.png\""""


@dataclass(frozen=True)
class Description:
    """What `describe_folder` found.

    Attributes:
      data_yaml: the `data:` section of a config, with comments.
      rank: 2 for frames, 3 for volumes.
      shape: the median shape of a sample of the cases; of volumes, in canonical axis order.
    """

    data_yaml: str
    rank: int
    shape: tuple[int, ...]


def describe_folder(folder: epath.PathLike) -> Description:
    """Works out where the cases of `folder` are, how they are split and which values they hold."""
    root = existing(folder, "The folder")
    if not root.is_dir():
        raise InputError(f"{root} is a file. Give the folder that holds the images and labels.")
    faults: list[str] = []
    if source := stated_source(root, faults):
        return _described(root, *source)
    files = list(walk(root))
    candidates, unreadable = _candidates(root, files, faults), list[InputError]()
    for candidate in candidates:
        try:
            reading = candidate.whole()
            lines = _source_lines(reading, len(files))
            for error in unreadable[:1]:
                lines.insert(0, f"  # TO FILL IN: a likelier reading failed: {quoted(str(error))}")
            found = _described(root, lines, DataSettings(**reading.settings), reading.listing)
        except InputError as fault:
            unreadable.append(fault)
            continue
        others = "".join(f"{line}\n" for line in _other_readings(root, found, candidates))
        return replace(found, data_yaml=found.data_yaml + others)
    if unreadable:
        raise unreadable[0]
    held = some(path.relative_to(root) for path in files) or "no frames or volumes"
    cause = f"Cannot tell the images from the labels in {root}, which holds {held}."
    raise InputError("\n".join([cause, *dict.fromkeys(faults), _EXAMPLE]))


def _described(
    root: epath.Path, source: list[str], settings: DataSettings, listing: Listing[FileCase]
) -> Description:
    if not listing.cases:
        raise_problems([f"No image under {root} could be paired with a label.", *listing.problems])
    listing, options = with_segment_classes(listing), propose_series(listing.cases)
    series = options[0].value if options else None
    shapes = read_sample(listing.cases, _SHAPES_READ, partial(_shape, series=series))
    rank = Counter(map(len, shapes)).most_common(1)[0][0]
    median = np.median([shape for shape in shapes if len(shape) == rank], axis=0)
    lines = ["data:", f"  root: {quoted(str(root))}", *source]
    for place, (value, remark) in enumerate(options):
        lines.append(f"  {'# ' * bool(place)}series: {quoted(value)}  # {quoted(remark)[1:-1]}")
    lines += [f"  # {quoted(note)[1:-1]}" for note in listing.notes]
    if listing.problems:
        lines.append(f"  # {len(listing.problems)} files are unpaired; `raunet check` lists them.")
    count = int(np.clip(_PIXELS_READ / median.prod(), *_LABELS_READ[rank]))
    lines += [*class_lines(root, listing, count), *split_yaml(root, listing, settings)]
    return Description("\n".join(lines) + "\n", rank, tuple(map(round, median)))


def _candidates(
    root: epath.Path, files: list[epath.Path], faults: list[str]
) -> Iterator[Candidate]:
    """Labels that name their own images need no guess, and come first unless they are few."""
    strays = []
    for reading in annotation_readings(root, faults):
        candidate = Candidate.of(replace(reading, listing=with_known_ids(root, reading.listing)))
        if len(reading.listing.cases) < _STRAY_SHARE * len(files):
            strays.append(candidate)
        else:
            yield candidate
    yield from map(Candidate.of, dicom_readings(root, files))
    if (patients := patient_folders(root, files)) == files:
        yield from pattern_readings(root, files)
    else:
        yield from likelier_first(*(list(pattern_readings(root, own)) for own in (files, patients)))
    yield from strays


def _source_lines(reading: Reading, files: int) -> list[str]:
    count, summary = len(reading.listing.cases), quoted(reading.summary)[1:-1]
    lines = [f"  # {count} cases from {files} files: {summary}."]
    for key, value in reading.settings.items():
        is_channels = key == "images" and not isinstance(value, str)
        note = "  # one per channel; remove any that is not" if is_channels else ""
        lines.append(f"  {key}: {quoted(value)}{note}")
    if "{group}" in reading.settings.get("labels", ""):
        lines.insert(1, "  # {group} is the patient or video.")
    return lines


def _other_readings(
    root: epath.Path, chosen: Description, others: Iterator[Candidate]
) -> list[str]:
    """Comments with the lines to swap in for each of `others` that can be read."""
    lines = []
    for candidate in others:
        with contextlib.suppress(InputError):
            other = candidate.sampled()
            own = [f"  {key}: {quoted(value)}" for key, value in other.settings.items()]
            for case in other.listing.cases[:1]:
                if not is_dicom(case.images[0]):  # That may need `data.series` first.
                    _shape(case, None)
                own += class_lines(root, other.listing, _OTHER_LABELS_READ)
                unset = _keys(chosen.data_yaml) - _keys("\n".join(own)) - _IN_EVERY_READING
                own += [f"  {k}: {quoted(getattr(DataSettings(), k))}" for k in sorted(unset)]
                lines.append(f"  ## {OTHER_READING}{quoted(other.summary)[1:-1]}")
                lines += [f"  # {line[2:]}" for line in own if not line.startswith("  #")]
    return [_SWAP, *lines] if lines else []


def _keys(data_yaml: str) -> set[str]:
    return set(re.findall(r"^  (\w+):", data_yaml, re.MULTILINE))


def _shape(case: FileCase, series: int | str | None) -> tuple[int, ...]:
    scan = io.read_image(case.images[0], channels=case.channels, bits=16, series=series)
    return scan.geometry.canonical().shape
