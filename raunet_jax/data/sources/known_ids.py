"""Patient ids that lie with the data: in a table such as `metadata.csv`, or in DICOM headers."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.data.names.groups import MANY_GROUPS, MOST_SCANS
from raunet_jax.data.names.numbering import one_spelling
from raunet_jax.data.sources.case_index import CaseIndex
from raunet_jax.data.sources.field_roles import group_key, having
from raunet_jax.data.sources.folders import children, known_suffix
from raunet_jax.data.sources.listing import FileCase, Ids, Listing
from raunet_jax.data.sources.tables import TABLES, read_text, readings

_NO_ID = re.compile(r"[0\W_]*|n/?a|nan|none|null|unknown|removed|anon[a-z]*", re.IGNORECASE)

type _Rows = list[dict[str, str]]


def with_known_ids(root: epath.Path, listing: Listing[FileCase]) -> Listing[FileCase]:
    """`listing`, with any ids that show several of its cases to be of one patient or video."""
    if listing.groups == "patients":
        return listing
    found = (_in_table(root, listing, *table) for table in _tables(root))
    best = max(filter(None, found), key=lambda ids: ids.is_final, default=None)
    return replace(listing, ids=best or _in_dicom(listing.cases))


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
    rows = [row for row in rows if row[key].isdecimal() or not _NO_ID.fullmatch(row[key])]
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


def _in_dicom(cases: Sequence[FileCase]) -> Ids | None:
    """An id that all the cases share, or a whole cohort does, was left by an anonymiser."""
    folders = {c.name: c.images[0] for c in cases if not known_suffix(c.images[0])}
    if not folders:
        return None
    from raunet_jax.io.dicom.patient import patient_id

    ids = {name: patient_id(folder) for name, folder in folders.items()}
    scans = Counter(ids.values())
    most = min(MOST_SCANS[True], len(ids) - 1)
    real = {
        name: own for name, own in ids.items() if scans[own] <= most and not _NO_ID.fullmatch(own)
    }
    return Ids(real, "DICOM's PatientID") if len(set(real.values())) < len(real) else None


def _tables(root: epath.Path) -> Iterator[tuple[epath.Path, list[str], _Rows]]:
    """Each table in `root`, with its header and its rows."""
    for path in children(root):
        if path.suffix.lower() in TABLES:
            with contextlib.suppress(InputError):  # It may be about anything.
                found = filter(None, readings(read_text(path, "data.root"), path))
                (_, header), *rows = max(found, key=lambda r: len(r[0][1]), default=[(0, [])])
                yield (
                    path,
                    header,
                    [defaultdict(str, zip(header, c, strict=False)) for _, c in rows],
                )
