"""The ways to read a hospital's export as a data set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from etils import epath

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.config.dicom_settings import DicomSettings
from raunet_jax.data.discovery.reading import Reading
from raunet_jax.data.label_formats.dicom_labels import DicomLabels
from raunet_jax.data.sources.folders import has_dicom_labels
from raunet_jax.data.sources.listing import FileCase, Listing

if TYPE_CHECKING:
    from raunet_jax.data.sources.dicom_export import Export

_MOST_RATERS = 6


def dicom_readings(root: epath.Path, files: Sequence[epath.Path]) -> list[Reading]:
    """Those whose labels are SEG or RTSTRUCT files, the likeliest first. It alone has classes.

    Args:
      files: what `walk(root)` gave.
    """
    if not has_dicom_labels(files):
        return []
    from raunet_jax.data.sources.dicom_export import Export

    export = Export.of(root, files)
    base: dict[str, Any] = {}
    if not _reading(export, {"newest": True}).listing.cases:
        base["other_series"] = True
    readings = [_reading(export, base)]
    # If a series has rival labels, the newest of them make more cases.
    newest = _reading(export, base | {"newest": True})
    if len(newest.listing.cases) > len(readings[0].listing.cases):
        raters = [_reading(export, base | {"labels": text}) for text in _raters(export)]
        faults = len(newest.listing.problems)
        readings = [*(r for r in raters if len(r.listing.problems) <= faults), newest]
    distinct: dict[object, Reading] = {}
    for each in sorted(readings, key=lambda each: -len(each.listing.cases)):
        distinct.setdefault(tuple(case.labels for case in each.listing.cases), each)
    if not (found := [each for each in distinct.values() if each.listing.cases]):
        return []
    first, *others = found[:_MOST_RATERS]
    return [replace(first, listing=with_segment_classes(first.listing)), *others]


def with_segment_classes(listing: Listing[FileCase]) -> Listing[FileCase]:
    """`listing`, with the classes and their order if all its labels are SEG or RTSTRUCT files."""
    if listing.classes or not all(isinstance(case.labels, DicomLabels) for case in listing.cases):
        return listing
    from raunet_jax.data.sources.dicom_export import declared_classes

    return replace(listing, classes=declared_classes(listing.cases))


def _reading(export: "Export", chosen: dict[str, Any]) -> Reading:
    pairs = export.pairs(DataSettings(dicom=DicomSettings(**chosen)))
    kinds = sorted({each.entry.role for own in pairs.labelled.values() for each in own.chosen})
    summary = f"DICOM {' and '.join(kinds)} files"
    if "labels" in chosen:
        summary += f" that fit {chosen['labels']}"
    if "other_series" in chosen:
        summary += ", whose own series are missing, each on one in its frame of reference"
    if "newest" in chosen:
        summary += ", the newest of each series"
    if pairs.orphans or pairs.unlabelled:
        chosen = chosen | {"skip_unpaired": True}
        summary += (
            f", without {len(pairs.unlabelled)} unlabelled patient(s) and {len(pairs.orphans)} "
            "label file(s) whose series is missing"
        )
    listing = export.listing(DataSettings(dicom=DicomSettings(**chosen)))
    return Reading(summary, {"dicom": chosen}, listing)


def _raters(export: "Export") -> list[str]:
    """Texts that many label files share, but not all: authors, descriptions and folders."""
    texts = Counter[str]()
    for each in export.objects:
        *folders, name = each.entry.path.removeprefix(f"{export.root}/").split("/")
        places = [f"*/{name}"] if folders else []
        places += [f"{'*/' * bool(n)}{folder}/*" for n, folder in enumerate(folders)]
        texts.update(list(dict.fromkeys([*each.titles, each.entry.role, *places])))
    shared = [text for text, count in texts.most_common() if count < len(export.objects)]
    return shared[: 4 * _MOST_RATERS]
