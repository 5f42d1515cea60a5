"""A hospital's export as cases: series, and the SEG and RTSTRUCT files that refer to them."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from etils import epath

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.config.dicom_settings import DicomSettings
from raunet_jax.core.classes import ClassTable, LabelValue
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import normal, quoted, some
from raunet_jax.data.label_formats.dicom_labels import DicomLabels
from raunet_jax.data.sources.dicom_pairs import (
    SeriesIndex,
    descriptions,
    is_chosen,
    plain_name,
    read_together,
)
from raunet_jax.data.sources.dicom_scans import Holding, distinct, survey
from raunet_jax.data.sources.folders import bare_name, has_dicom_labels, walk
from raunet_jax.data.sources.known_ids import real_ids
from raunet_jax.data.sources.listing import (
    FileCase,
    Ids,
    Listing,
    NamedLabels,
    with_splits_in_names,
)
from raunet_jax.data.sources.passed_over import PassedOver
from raunet_jax.io.dicom.catalogue import Series
from raunet_jax.io.dicom.label_object import LabelObject, label_objects
from raunet_jax.io.paths import is_dicom
from raunet_jax.runtime.threads import map_cases

_SKIP = "or set data.dicom.skip_unpaired to true"


@dataclass(frozen=True)
class Pairs:
    """The labelled series of an export.

    Attributes:
      orphans: the label objects whose series is not there.
      dropped: the segments that some series has only in a version that is not its newest.
    """

    labelled: dict[Series, DicomLabels]
    orphans: list[LabelObject]
    problems: list[str]
    unlabelled: list[Holding]
    dropped: list[str]


@dataclass(frozen=True)
class Export:
    """The headers of the DICOM files under `root`."""

    root: epath.Path
    holdings: dict[Series, Holding]
    objects: list[LabelObject]
    problems: list[str]

    @classmethod
    def of(cls, root: epath.Path, files: Iterable[epath.Path]) -> Self:
        """From what `walk(root)` gave."""
        found = survey(root, filter(is_dicom, files))
        objects, problems = label_objects(found.entries)
        problems += found.unreadable.values()
        holdings = {scan: each for each in found.holdings for scan in each.scans}
        return cls(root, holdings, objects, problems)

    def pairs(self, settings: DataSettings) -> Pairs:
        """Pairs the objects that the settings choose."""
        chosen, wanted = settings.dicom or DicomSettings(), settings.series
        index, problems = SeriesIndex(list(self.holdings)), list(self.problems)
        orphans: list[LabelObject] = []
        found: dict[Series, list[LabelObject]] = defaultdict(list)
        owners = set()
        objects = [each for each in self.objects if is_chosen(each, self.root, chosen)]
        # A model must not learn from, or be scored against, what a model wrote among real labels.
        for each in [each for each in objects if not each.is_prediction] or objects:
            try:
                scan = index.find(each, wanted, any_series=chosen.other_series)
                (found[scan] if scan else orphans).append(each)
            except InputError as error:
                problems.append(str(error))
                owners.add(each.entry.patient or each.entry.study)
        owners |= {scan.owner for scan in found}
        meant = {scan.owner for scan in found if wanted is not None and scan.fits(wanted)}
        labelled, dropped = {}, set()
        for scan, own in found.items():
            if scan.owner in meant - {""} and wanted is not None and not scan.fits(wanted):
                continue
            try:
                kept = tuple(read_together(own, self.root, chosen))
            except InputError as error:
                problems.append(str(error))
                continue
            names = {plain_name(name) for each in kept for name in each.segments}
            dropped |= {
                name for each in own for name in each.segments if plain_name(name) not in names
            }
            path = epath.Path(kept[0].entry.archive or kept[0].entry.path)
            labelled[scan] = DicomLabels(path, kept, self.holdings[scan].path_of(scan))
        others = {s.owner: own for s, own in self.holdings.items() if s.owner not in owners}
        return Pairs(labelled, orphans, problems, list(others.values()), sorted(dropped))

    def listing(self, settings: DataSettings) -> Listing[FileCase]:
        """The cases, without their classes."""
        pairs = self.pairs(settings)
        problems, scans = pairs.problems, list(pairs.labelled)
        notes = []
        if pairs.dropped:
            notes.append(
                f"Passed over {some(pairs.dropped)} where only an older label file has it. If "
                "that is no correction, choose the files with data.dicom.labels."
            )
        if settings.dicom and settings.dicom.skip_unpaired:
            passed = PassedOver()
            passed.add("of patients without labels", (each.place for each in pairs.unlabelled))
            orphans = (epath.Path(each.entry.path) for each in pairs.orphans)
            passed.add("that label a series that is missing", orphans)
            notes += passed.lines()
        else:
            problems += [
                f"{each.entry.path} labels a series that is not under {self.root}. Export that "
                f"series too, or see data.dicom.other_series, {_SKIP}."
                for each in pairs.orphans
            ] + [
                f"{each.place} holds a patient without labels, {quoted(each.scans[0].owner)}. "
                f"Add a SEG or an RTSTRUCT, {_SKIP}."
                for each in pairs.unlabelled
            ]
        names = distinct([normal(self.holdings[scan].name) for scan in scans], scans)
        named = dict(zip(names, scans, strict=True))
        patients = real_ids({name: scan.first.patient for name, scan in named.items()})
        cases = [
            FileCase(name, patients.get(name, name), (labels.series or labels.path,), labels)
            for name, labels in zip(names, pairs.labelled.values(), strict=True)
        ]
        if len(patients) == len(cases):
            return with_splits_in_names(
                Listing(cases, problems=problems, notes=notes, groups="patients")
            )
        ids = real_ids({name: scan.first.study for name, scan in named.items()}) | patients
        known = (
            Ids(ids, "DICOM's patients and studies") if len({*ids.values()}) < len(ids) else None
        )
        cases = [replace(case, group=case.name) for case in cases]
        return with_splits_in_names(Listing(cases, problems=problems, notes=notes, ids=known))


def list_dicom(root: epath.Path, settings: DataSettings) -> Listing[FileCase]:
    """The cases of `data.dicom`, with the classes that their segments declare."""
    export, chosen = Export.of(root, walk(root)), settings.dicom or DicomSettings()
    if not export.objects and not export.problems:
        raise InputError(
            f"data.dicom: there is no SEG or RTSTRUCT file under {root}. Check data.root. For "
            "labels of other formats, set data.images and data.labels in its place."
        )
    if export.objects and not any(is_chosen(each, root, chosen) for each in export.objects):
        texts = dict.fromkeys(text for each in export.objects for text in descriptions(each, root))
        raise InputError(
            f"data.dicom.labels: {quoted(chosen.labels)} fits no label file under {root}. They go "
            f"by {some(map(quoted, texts), 20)}."
        )
    listing = export.listing(settings)
    if settings.classes and settings.segment_order:
        return listing  # All is said, so the labels need not be read twice.
    return replace(listing, classes=declared_classes(listing.cases))


def dicom_truths(top: epath.Path, settings: DataSettings) -> list[NamedLabels]:
    """The labels under `top`, each with the name that `predict` gives its series.

    Those whose series is not there go by their own names.
    """
    if not has_dicom_labels(files := list(walk(top))):
        return []
    export = Export.of(top, files)
    pairs = export.pairs(settings)
    raise_problems(pairs.problems)
    patients = real_ids({str(n): scan.first.patient for n, scan in enumerate(pairs.labelled)})
    truths = [
        NamedLabels(normal(export.holdings[scan].name), labels, patients.get(str(n), ""))
        for n, (scan, labels) in enumerate(pairs.labelled.items())
        if export.holdings[scan].may_give(scan, settings.series)
    ]
    for each in pairs.orphans:
        path = epath.Path(each.entry.path)
        name = re.sub(r"[._-](seg|rtstruct|rs)$", "", bare_name(path, top), flags=re.IGNORECASE)
        truths.append(
            NamedLabels(normal(name), DicomLabels(epath.Path(each.entry.archive or path), (each,)))
        )
    return truths


def declared_classes(cases: Sequence[FileCase]) -> ClassTable | None:
    """A class for each structure, under all its spellings. Smaller ones lie on top of larger."""

    def sizes(case: FileCase) -> dict[str, int]:
        assert isinstance(case.labels, DicomLabels)
        with contextlib.suppress(InputError):  # It is reported when the case is read.
            return case.labels.sizes()
        return {}

    spellings: dict[str, dict[str, None]] = defaultdict(dict)
    areas: dict[str, list[int]] = defaultdict(list)
    for own in map_cases(sizes, cases, "Reading the segments"):
        for name, area in own.items():
            spellings[plain_name(name)][name] = None
            areas[plain_name(name)].append(area)
    order = sorted(areas, key=lambda key: -np.median(areas[key]))
    classes: dict[str, tuple[LabelValue, ...]] = {
        "background": (0, *spellings.pop("background", ()))
    }
    classes |= {next(iter(spellings[key])): tuple(spellings[key]) for key in sorted(spellings)}
    layers = tuple(name for key in order for name in spellings.get(key, ()))
    if cases and not spellings:
        cases[0].labels.values()  # If it is damaged, that is the cause to give.
    return (
        ClassTable(tuple(classes), tuple(classes.values()), segment_order=layers) if cases else None
    )
