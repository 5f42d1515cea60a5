"""Patient ids that lie with the data: in a table such as `metadata.csv`, or in DICOM headers."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.data.label_formats.dicom_labels import DicomLabels
from raunet_jax.data.names.groups import MANY_GROUPS, MOST_SCANS
from raunet_jax.data.names.numbering import one_spelling
from raunet_jax.data.sources.case_index import CaseIndex
from raunet_jax.data.sources.field_roles import group_key, having
from raunet_jax.data.sources.folders import children, known_suffix
from raunet_jax.data.sources.listing import FileCase, Ids, Listing
from raunet_jax.data.sources.tables import TABLES, read_text, readings
from raunet_jax.io.dicom.contents import first_slice
from raunet_jax.io.dicom.patient import is_id
from raunet_jax.io.paths import FRAMES, is_dicom, is_part

type _Rows = list[dict[str, str]]


def with_known_ids(root: epath.Path, listing: Listing[FileCase]) -> Listing[FileCase]:
    """`listing`, with any ids that show several of its cases to be of one patient or video.

    Labels that name their series by its id have their images narrowed to it.
    """
    listing = replace(listing, cases=list(map(_with_its_series, listing.cases)))
    if listing.groups == "patients":
        return listing
    found = (_in_table(root, listing, *table) for table in _tables(root))
    best = max(filter(None, found), key=lambda ids: ids.is_final, default=None)
    return replace(listing, ids=best or listing.ids or _in_dicom(listing.cases))


def _with_its_series(case: FileCase) -> FileCase:
    image, labels = case.images[0], case.labels
    if not isinstance(labels, DicomLabels) or len(case.images) > 1 or not is_dicom(image):
        return case
    from raunet_jax.data.sources.dicom_pairs import SeriesIndex
    from raunet_jax.io.dicom.choice import series_at, series_path

    with contextlib.suppress(InputError):  # It is reported when the case is read.
        if not is_part(image) and len(scans := [s for s in series_at(image) if s.is_scan]) > 1:
            named = {s for each in labels.objects() for s in SeriesIndex(scans).referred(each)}
            if len(named) == 1:
                return replace(case, images=(series_path(image, named.pop()),))
    return case


def _in_table(
    root: epath.Path, listing: Listing[FileCase], path: epath.Path, header: list[str], rows: _Rows
) -> Ids | None:
    keys = [key for role in ("patient", "case", "video") for key in having(role, header, {})]
    # A `group` with few values is more likely an arm of a study.
    keys += [k for k in having("group", header, {}) if len({r[k] for r in rows}) >= MANY_GROUPS]
    key, _ = group_key(having("patient", keys, {}) or keys, rows, {})
    if key is None:
        return None
    index = CaseIndex(root, listing.cases, listing.splits)
    spelt = one_spelling(row[key] for row in rows)
    rows = [row for row in rows if row[key].isdecimal() or is_id(row[key])]
    columns = []
    for column in filter(None, header):
        ids: dict[str, set[str]] = defaultdict(set)
        for entry, own in {(row[column], spelt[row[key]]) for row in rows}:
            cases = index.find(entry, "", loosely=True)
            for case in cases if len(cases) == 1 or index.is_group(entry) else ():
                ids[case].add(own)
        columns.append({case: min(own) for case, own in ids.items() if len(own) == 1})
    found = max(columns, key=len)
    if 2 * len(found) <= len(listing.cases) or not 1 < len(set(found.values())) < len(found):
        return None
    is_final = len(found) == len(listing.cases) and bool(having("patient", [key], {}))
    return Ids(found, f"the column {key} of {path}", is_final)


def real_ids(ids: Mapping[str, str]) -> dict[str, str]:
    """An id that all the cases share, or a whole cohort does, was left by an anonymiser."""
    scans = Counter(ids.values())
    most = min(MOST_SCANS[True], len(ids) - 1)
    return {name: own for name, own in ids.items() if scans[own] <= most and is_id(own)}


def _in_dicom(cases: Sequence[FileCase]) -> Ids | None:
    volumes = (case for case in cases if known_suffix(case.images[0]) not in FRAMES)
    real = real_ids({c.name: _patient(c.images[0]) for c in volumes if is_dicom(c.images[0])})
    return Ids(real, "DICOM's PatientID") if len(set(real.values())) < len(real) else None


def _patient(path: epath.Path) -> str:
    with contextlib.suppress(InputError):  # It is reported when its series is read.
        if not is_part(path) and (entry := first_slice(path)):
            return entry.patient
        from raunet_jax.io.dicom.choice import series_at

        return next((each.first.patient for each in series_at(path)), "")
    return ""


def _tables(root: epath.Path) -> Iterator[tuple[epath.Path, list[str], _Rows]]:
    """Each table in `root`, with its header and its rows."""
    for path in children(root, frames=False):
        if path.suffix.lower() in TABLES:
            with contextlib.suppress(InputError):  # It may be about anything.
                found = filter(None, readings(read_text(path, "data.root"), path))
                (_, header), *rows = max(found, key=lambda r: len(r[0][1]), default=[(0, [])])
                yield (
                    path,
                    header,
                    [defaultdict(str, zip(header, c, strict=False)) for _, c in rows],
                )
