"""Finding the series that each SEG or RTSTRUCT labels, and choosing among raters and versions."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence

from etils import epath

from raunet_jax.config.dicom_settings import DicomSettings
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import quoted, some, wildcard
from raunet_jax.io.dicom.catalogue import Series
from raunet_jax.io.dicom.choice import how_to_choose
from raunet_jax.io.dicom.label_object import LabelObject


class SeriesIndex:
    """Looks up series by what a label object refers to."""

    def __init__(self, scans: Sequence[Series]) -> None:
        self._by_uid: dict[str, list[Series]] = defaultdict(list)
        self._by_frame: dict[str, list[Series]] = defaultdict(list)
        for scan in scans:
            for own in {scan.first.series, *(file.instance for file in scan.files)}:
                self._by_uid[own].append(scan)
            self._by_frame[scan.first.frame_of_reference].append(scan)

    def referred(self, labels: LabelObject) -> list[Series]:
        """The series that `labels` name. Of several copies, those that lie nearest to them."""
        for uids in (labels.instances, labels.series):
            if found := list({scan: None for u in uids for scan in self._by_uid.get(u, ())}):
                return _nearest(labels, found)
        return []

    def find(
        self, labels: LabelObject, wanted: int | str | None, *, any_series: bool
    ) -> Series | None:
        """If `labels` name no series, or with `any_series`, one in their frame of reference does.

        Raises:
          InputError: if there are several, and `data.series` does not choose.
        """
        alike = [s for u in sorted(labels.frames_of_reference) for s in self._by_frame.get(u, ())]
        alike = [scan for scan in alike if scan.first.patient in (labels.entry.patient, "")]
        may_guess = any_series or not (labels.series or labels.instances)
        found = self.referred(labels) or _nearest(labels, alike if may_guess else [])
        if len({(scan.first.series, scan.first.instance) for scan in found}) <= 1:
            return next(iter(found), None)
        fitting = [scan for scan in found if wanted is not None and scan.fits(wanted)]
        if len(fitting) == 1:
            return fitting[0]
        raise InputError(
            f"{labels.entry.path}: does not say which of {len(found)} series it labels. "
            f"{how_to_choose(found)}"
        )


def plain_name(segment: str) -> str:
    """What the spellings of one structure have in common.

    >>> plain_name("Kidney L"), plain_name("kidney_l"), plain_name("PTV+5") == plain_name("PTV-5")
    ('kidney_l', 'kidney_l', False)
    """
    return re.sub(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])", "_", segment.casefold())


def descriptions(labels: LabelObject, root: epath.Path) -> list[str]:
    """The texts by which `data.dicom.labels` may choose an object."""
    return [*labels.titles, labels.entry.role, labels.entry.path.removeprefix(f"{root}/")]


def is_chosen(labels: LabelObject, root: epath.Path, settings: DicomSettings) -> bool:
    """Whether `data.dicom.labels` fits it."""
    patterns = [settings.labels] if isinstance(settings.labels, str) else settings.labels or ["*"]
    tests = [wildcard(pattern.replace("\\", "/").casefold()) for pattern in patterns]
    return any(fits(text.casefold()) for fits in tests for text in descriptions(labels, root))


def read_together(
    objects: Sequence[LabelObject], root: epath.Path, settings: DicomSettings
) -> list[LabelObject]:
    """Of the objects of one series, those that make up its labels.

    Raises:
      InputError: if two have a segment in common, unless the newest is wanted.
    """
    copies = {(o.entry.instance or o.entry.path, o.made, o.segments): o for o in reversed(objects)}
    kept: list[LabelObject] = []
    taken: set[str] = set()
    for each in sorted(copies.values(), key=_age, reverse=True):
        names = set(map(plain_name, each.segments))
        if not names & taken:
            kept.append(each)
            taken |= names
        elif not settings.newest:
            lines = (f"\n  {some(map(quoted, descriptions(o, root)), 9)}" for o in copies.values())
            raise InputError(
                f"Several label files of one series have the segments {some(sorted(names & taken))}"
                ". Set data.dicom.labels to one of the texts that tell them apart, or "
                f"data.dicom.newest to true:{''.join(lines)}"
            )
    return kept


def _age(labels: LabelObject) -> tuple[str, str, str]:
    return labels.made, labels.entry.series_number.zfill(12), labels.entry.path


def _nearest(labels: LabelObject, scans: list[Series]) -> list[Series]:
    """Careless anonymisers give two patients' scans the same UIDs."""
    patient = labels.entry.patient
    scans = [scan for scan in scans if scan.first.patient == patient] or scans

    def shared_folders(scan: Series) -> int:
        return len(os.path.commonpath([scan.first.path, labels.entry.path]))

    if len({scan.first.series for scan in scans}) > 1:
        return scans
    most = max(map(shared_folders, scans), default=0)
    return [scan for scan in scans if shared_folders(scan) == most]
