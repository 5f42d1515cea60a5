"""The roles of the columns and fields whose names do not say, where their values leave no doubt."""

from collections.abc import Mapping

from raunet_jax.config.data_settings import Role
from raunet_jax.data.names.groups import MANY_GROUPS
from raunet_jax.data.names.parts import CASE, words_of
from raunet_jax.data.names.split_names import are_splits, is_only_a_split, names_a_split
from raunet_jax.data.sources.listing import Listing, StoredCase


def propose_roles(listing: Listing[StoredCase]) -> dict[str, Role | None]:
    """`unused` for one that can hide no leak, and `None` for one that is the user's to judge."""
    return {name: _role(name, values, listing) for name, values in listing.unclear.items()}


def may_be_a_split(name: str, values: Mapping[str, str]) -> bool:
    """Whether a column's values name splits, or its name does and it says yes or no."""
    distinct = set(values.values())
    is_flag = len(distinct) == 2 and names_a_split(name)
    has_splits = are_splits(distinct) or any(map(is_only_a_split, distinct))
    return len(distinct) > 1 and (is_flag or has_splits)


def _role(name: str, values: Mapping[str, str], listing: Listing[StoredCase]) -> Role | None:
    if values and values == listing.splits:
        return "split"
    if may_be_a_split(name, values):
        return "split" if are_splits(set(values.values())) and not listing.splits else None
    placed = {(values[case.name], case.group) for case in listing.cases if values[case.name]}
    distinct = {value for value, _ in placed}
    joins_no_groups = len(distinct) in (1, len(placed))
    is_like_an_id = not CASE.isdisjoint(word.lower() for word in words_of(name))
    is_a_kind = listing.groups and len(distinct) < MANY_GROUPS and not is_like_an_id
    return "unused" if joins_no_groups or is_a_kind or listing.groups == "patients" else None
