"""What `build_tfds` stores beside its records, so that a config need not repeat it."""

from pydantic import BaseModel, Field

from raunet_jax.core.classes import ClassTable
from raunet_jax.data.case import Modality

METADATA_FILE = "raunet.json"
INFO_FILE = "dataset_info.json"
AFFINE = "affine"


class Metadata(BaseModel):
    """The masks of such a data set hold class numbers of `classes`, and `IGNORE`."""

    classes: ClassTable
    modalities: tuple[Modality, ...] = ()
    modality: Modality | None = Field(default=None, exclude=True)
    """One for all channels, which earlier releases stored in place of `modalities`."""
    cases: dict[str, list[tuple[str, str]]]
    """For each split, the name and the group of each record, in order."""
    groups_are_known: bool = False
    """Whether those groups are settled. Earlier releases did not look for them in the names."""
    build: str
    """Differs for each build, so that a cache notices a new one."""
