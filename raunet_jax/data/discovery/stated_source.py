"""A folder in which a `dataset.json` or a manifest says where the cases are."""

from collections.abc import Callable, Mapping
from functools import partial

from etils import epath

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import quoted
from raunet_jax.data.discovery.propose_roles import propose_roles
from raunet_jax.data.names.split_names import are_splits, names_a_split
from raunet_jax.data.sources.dataset_json import DESCRIPTION
from raunet_jax.data.sources.decathlon import list_decathlon
from raunet_jax.data.sources.folders import children
from raunet_jax.data.sources.known_ids import with_known_ids
from raunet_jax.data.sources.listing import FileCase, Listing, with_splits_in_names
from raunet_jax.data.sources.manifest import list_manifest

type _Source = tuple[list[str], DataSettings, Listing[FileCase]]
"""The lines that say where the cases are, the same as settings, and the cases."""


def stated_source(root: epath.Path, faults: list[str]) -> _Source | None:
    """`None` if there is none. `faults` is told why one that is there gives no cases."""
    if (root / DESCRIPTION).exists() and (found := _attempt(partial(list_decathlon, root), faults)):
        note = f"  # A Decathlon or nnU-Net folder, as its {DESCRIPTION} describes."
        return [note], DataSettings(), with_known_ids(root, found)
    tables = [path for path in children(root, frames=False) if path.suffix.lower() == ".csv"]
    listings = {path: _attempt(partial(list_manifest, [path], {}), faults) for path in tables}
    if manifests := {path: listing for path, listing in listings.items() if listing}:
        lines, settings, listing = _manifest(manifests)
        return lines, settings, with_known_ids(root, listing)
    return None


def _attempt(find: Callable[[], Listing[FileCase]], faults: list[str]) -> Listing[FileCase] | None:
    """The cases, if there are any. If not, the cause is added to `faults`."""
    try:
        listing = find()
    except InputError as error:
        faults.append(str(error))
        return None
    faults += listing.problems[:1]
    return listing if listing.cases else None


def _manifest(tables: Mapping[epath.Path, Listing[FileCase]]) -> _Source:
    """The tables that are each a split, or else the one with the most cases."""
    paths = [path for path in tables if names_a_split(path.stem)]
    if not are_splits([path.stem for path in paths]) or len(paths) < 2:
        paths = [max(tables, key=lambda path: len(tables[path].cases))]
    listing = tables[paths[0]] if len(paths) == 1 else list_manifest(paths, {})
    names = tuple(path.name for path in paths)
    lines = [f"  manifest: {quoted(names if len(names) > 1 else names[0])}"]
    if roles := propose_roles(listing):
        listing = list_manifest(paths, roles)
        ask = "  # TO FILL IN: group if it is the patient or video, split, or unused"
        lines.append("  roles:")
        lines += [f"    {quoted(key)}: {role or f'null{ask}'}" for key, role in roles.items()]
    return lines, DataSettings(manifest=names), with_splits_in_names(listing)
