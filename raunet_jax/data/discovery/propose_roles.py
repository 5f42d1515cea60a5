"""The roles of a manifest's other columns, where their values leave no doubt."""

from collections.abc import Sequence

from raunet_jax.config.data_settings import Role
from raunet_jax.data.names.split_names import are_splits
from raunet_jax.data.sources.listing import Listing, StoredCase


def propose_roles(listing: Listing[StoredCase]) -> dict[str, Role | None]:
    """`None` for a column that may be the patient or the split, and so is the user's to judge."""
    return {name: _role(values, listing) for name, values in listing.unclear.items()}


def _role(values: Sequence[str], listing: Listing[StoredCase]) -> Role | None:
    distinct = set(values)
    if are_splits(distinct):
        return None if listing.splits else "split"
    groups_nothing = len(distinct) in (1, len(values))
    return "unused" if groups_nothing or listing.groups == "patients" else None
