"""One way to read a folder as a data set. `init` writes the likeliest, and lists the others."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from raunet_jax.data.sources.listing import FileCase, Listing


@dataclass(frozen=True)
class Reading:
    """A source of cases that fits a folder.

    Attributes:
      summary: what it takes for the labels, such as `COCO annotations`.
      settings: the keys of the `data` section that choose it, as plain YAML values.
      listing: the cases that those settings give, at least one, and any classes that they declare.
    """

    summary: str
    settings: Mapping[str, Any]
    listing: Listing[FileCase]


class Candidate(NamedTuple):
    """A reading that is worked out when it is needed: with all its cases, or with a few."""

    whole: Callable[[], Reading]
    sampled: Callable[[], Reading]

    @classmethod
    def of(cls, reading: Reading) -> "Candidate":
        """For one that is at hand."""
        return cls(lambda: reading, lambda: reading)
