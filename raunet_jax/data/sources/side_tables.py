"""Tables that lie with the data and describe its cases, such as a `metadata.csv`."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.core.text import normal
from raunet_jax.data.sources.case_index import CaseIndex
from raunet_jax.data.sources.field_roles import group_key, having
from raunet_jax.data.sources.folders import children
from raunet_jax.data.sources.listing import FileCase, Listing
from raunet_jax.data.sources.tables import TABLES, read_text, readings

type _Table = tuple[epath.Path, list[str], list[dict[str, str]]]
"""A file, its header and its rows."""


def tables_with_splits(root: epath.Path) -> list[epath.Path]:
    """The tables in `root` that have a column of splits."""
    return [path for path, header, _ in _tables(root) if having("split", header, {})]


def with_groups_in_tables(root: epath.Path, listing: Listing[FileCase]) -> Listing[FileCase]:
    """`listing`, with the patients or videos that a table in `root` gives, if it has no groups."""
    for _, header, rows in () if listing.groups else _tables(root):
        keys = [key for role in ("patient", "video") for key in having(role, header, {})]
        key, _ = group_key(keys, rows, {})
        if key is None:
            continue
        index, found = CaseIndex(root, listing.cases, listing.splits), []
        for column in filter(None, header):
            named = ((index.find(row[column], "", loosely=True), row[key]) for row in rows)
            found.append({min(own): normal(of) for own, of in named if len(own) == 1 and of})
        groups = max(found, key=len)
        if 2 * len(groups) > len(listing.cases) and len(set(groups.values())) < len(groups):
            cases = [replace(c, group=groups.get(c.name, c.group)) for c in listing.cases]
            return replace(listing, cases=cases, groups="given")
    return listing


def _tables(root: epath.Path) -> Iterator[_Table]:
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
