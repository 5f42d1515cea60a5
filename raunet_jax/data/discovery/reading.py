"""One way to read a folder as a data set. `init` writes the likeliest, and lists the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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
