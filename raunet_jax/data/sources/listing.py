"""What a source of cases hands over, before classes and splits are settled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Scan
from raunet_jax.data.case import Case, Modality
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.data.names.split_names import splits_in_names


class StoredCase(Case, Protocol):
    """A case whose label values can be seen before their classes are known."""

    def label_values(self, segment_order: Sequence[str] = ()) -> io.LabelValues:
        """The labels as they are stored."""

    def is_frame(self) -> bool:
        """Whether it is a frame, and not a volume."""


@dataclass(frozen=True)
class FileCase:
    """A case that is stored as one image file per channel and its labels.

    Attributes:
      channels: how many a single image file is declared to hold on its fourth axis.
    """

    name: str
    group: str
    images: tuple[epath.Path, ...]
    labels: LabelSource
    channels: int | None = None

    def stamp(self) -> str:
        return "\n".join([*map(io.stamp, self.images), self.labels.stamp()])

    def read(self, classes: ClassTable) -> tuple[Scan, np.ndarray]:
        scan = io.read_for(classes, self.images, self.channels)
        return scan, self.labels.read(classes, scan.geometry)

    def label_values(self, segment_order: Sequence[str] = ()) -> io.LabelValues:
        return self.labels.values(segment_order)

    def is_frame(self) -> bool:
        return io.kind(self.images[0]) == "frame"


class NamedLabels(NamedTuple):
    """Labels that say themselves which image they belong to, as annotations and contours do.

    Attributes:
      image: its path as far as that is known, with `/` and without a suffix. The name of its
        prediction ends as this does.
      group: its patient or video; empty if that is not known.
    """

    image: str
    labels: LabelSource
    group: str = ""


class Ids(NamedTuple):
    """The patients or videos that something beside the source gives, such as a table.

    Attributes:
      is_final: whether they are the patients of all the cases, and so replace any other groups.
    """

    of_case: Mapping[str, str]
    origin: str
    is_final: bool = False


@dataclass(frozen=True)
class Listing[C: StoredCase]:
    """The cases of a source, and what it says of them.

    Attributes:
      splits: for each case name, the source's own split, such as `train`, if it has one.
      classes: the classes that the source declares.
      problems: faults of single cases, which are not among `cases`.
      groups: whether the source gives its cases groups, and whether those are known to be
        patients, which are never joined. If `None`, each case's group is its name.
      unclear: for each column or field whose role is not known, its value for each case.
      notes: a sentence for each kind of file that was passed over, with their count.
    """

    cases: Sequence[C]
    splits: Mapping[str, str] = field(default_factory=dict)
    classes: ClassTable | None = None
    modalities: tuple[Modality, ...] = ()
    problems: Sequence[str] = ()
    groups: Literal["given", "patients"] | None = None
    unclear: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    ids: Ids | None = None
    notes: Sequence[str] = ()


def with_splits_in_names[C: StoredCase](listing: Listing[C]) -> Listing[C]:
    """`listing`, with the splits that its cases' names hold if the source gives none."""
    names = [case.name for case in listing.cases]
    return listing if listing.splits else replace(listing, splits=splits_in_names(names))
