"""The `data` section of a config: where the cases are, and what their labels mean."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from raunet_jax.classes import LabelValue
from raunet_jax.settings import Settings


class SplitSettings(Settings):
    """Which cases are kept out of training."""

    validation: tuple[str, ...] | None = None
    """Groups, cases or TFDS splits to validate on; `*` is a wildcard. Unset: fold `fold`."""
    test: tuple[str, ...] = ()
    """Groups, cases or TFDS splits that are neither trained nor validated on."""
    folds: int = Field(default=5, ge=2)
    """Folds over groups, unless the root has a `splits_final.json`."""
    fold: NonNegativeInt = 0
    """The fold to validate on."""


class TfdsSettings(Settings):
    """A prepared TensorFlow Datasets data set under `data.root`."""

    name: str
    """`name[/config][:version]`."""
    image: str = "image"
    """The feature that holds the image."""
    mask: str = "mask"
    """The feature that holds the labels."""


class PhantomSettings(Settings):
    """Synthetic cases, generated in place of real data."""

    kind: Literal["renal", "instruments"]
    """Kidneys in CT, or an eye with instruments."""
    count: PositiveInt = 20
    """The number of cases."""
    shape: tuple[PositiveInt, ...]
    """Voxels along each axis, or height and width."""


class DataSettings(Settings):
    """The labelled cases. With only `root` set, it is a Decathlon or nnU-Net folder."""

    root: str | None = None
    """The folder or bucket that holds the data."""
    images: str | tuple[str, ...] | None = None
    """A path pattern under `root`, such as `{group}/images/{name}.jpg`, or one per channel."""
    labels: str | None = None
    """The pattern of the label files, with the same fields as `images`."""
    manifest: str | None = None
    """A CSV file under `root` that lists the cases."""
    tfds: TfdsSettings | None = None
    phantoms: PhantomSettings | None = None
    classes: dict[str, LabelValue | tuple[LabelValue, ...]] | None = None
    """Each class's name and its label values. Unset: those that the data set declares."""
    background: str | None = "background"
    """Which of `classes` is the background; `null` if none is."""
    ignore: tuple[LabelValue, ...] = ()
    """Label values that count in no loss or score."""
    segment_order: tuple[str, ...] = ()
    """Slicer segments from bottom to top, for files in which they overlap."""
    split: SplitSettings = SplitSettings()
    cache: str | None = None
    """The folder for preprocessed cases. Unset: the user's cache folder."""
