"""The `data` section of a config: where the cases are, and what their labels mean."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from raunet_jax.config.annotation_settings import AnnotationSettings
from raunet_jax.config.dicom_settings import DicomSettings
from raunet_jax.core.classes import IGNORE, DrawnOn, LabelValue, is_colour
from raunet_jax.core.settings import Settings

FIELD = re.compile(r"\{(\w+)\}")
"""A field of a path pattern."""
STRUCTURE, FRAME = "structure", "frame"
"""The fields that labels may have and their images not: the name of the one structure in a mask,
and the number of a video's frame."""
IMAGE_READING = ("frame_bits", "series", "resample_channels")
READING = (*IMAGE_READING, "masks_drawn_on", "mask_threshold", "labels_on_image_grid")
"""The settings that say how files are read. A `ClassTable` carries them, and so a model does."""


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str | int) else value


def _lower_colour(value: LabelValue) -> LabelValue:
    return str(value).lower() if is_colour(value) else value


def _check_pattern(pattern: str) -> str:
    pattern = pattern.replace("\\", "/").removeprefix("./").rstrip("/")
    if re.match(r"/|~/|\w+:/", pattern) or ".." in pattern.split("/"):
        raise ValueError(f"{pattern!r} must be a path inside data.root, relative to it")
    if "**" in pattern:
        raise ValueError(f"{pattern!r}: ** is not supported; write a field for each folder level")
    if re.search("[{}]", FIELD.sub("", pattern)):
        raise _needs_a_field(pattern)
    return pattern


def _needs_a_field(pattern: str) -> ValueError:
    return ValueError(
        f"{pattern!r} needs a field, one word in braces, where the cases' paths differ, "
        "as in '{group}/images/{name}.jpg'"
    )


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Role = Literal["group", "split", "name", "image", "label", "unused"]
Value = Annotated[LabelValue, AfterValidator(_lower_colour)]


class PathPatterns(Settings):
    """What tells a model's images, channel by channel, from its labels in any folder.

    Both are unset if its cases were not found by patterns.

    Attributes:
      partly_labelled: whether its data had files that fit `images` and were no cases.
    """

    images: tuple[str, ...] = ()
    labels: str | None = None
    partly_labelled: bool = False


class SplitSettings(Settings):
    """Which cases are kept out of training."""

    train: Names | None = None
    """Groups, cases or splits that alone may be trained on. All others that are not validated on
    join `test`. Unset: all."""
    validation: Names | None = None
    """Groups, cases or splits to validate on; `*` is a wildcard and `[]` is no validation.
    Unset: the data's own validation split, or else fold `fold`."""
    test: Names | None = None
    """Groups, cases or splits that are neither trained nor validated on, beside the data's own
    test split. `[]` trains on that too."""
    file: Names | None = None
    """Files that list the splits, from `data.root`: `splits_final.json`, JSON or YAML lists by
    split, a table with a `split` column, or lists such as `test.txt`. Unset: those that lie with
    the data. `[]` is none."""
    groups: str | None = None
    """The patient or video of each case. Unset: as the source gives it, or else the coarsest that
    the names suggest, and as one any that share an id in a table or in DICOM. `given` takes only
    the source's, `names` also joins those by their names, and `per_split` keeps apart namesakes in
    the data's own splits. Or a pattern for the cases' names, such as `{group}_*`."""
    independent_frames: bool = False
    """Whether frames that are in no group may be put in folds at random. Set it only if no two
    show the same patient."""
    folds: int = Field(default=5, ge=2)
    """Folds over groups, unless the data has its own."""
    fold: NonNegativeInt = 0
    """The fold to validate on, counted from 0."""

    @field_validator("groups")
    @classmethod
    def _has_a_group(cls, value: str | None) -> str | None:
        if value not in (None, "given", "names", "per_split") and str(value).count("{group}") != 1:
            raise ValueError("it must be given, names, per_split, or a pattern with one {group}")
        return value

    @model_validator(mode="after")
    def _one_way_to_validate(self) -> Self:
        if self.fold and self.validation is not None:
            raise ValueError("fold has no effect while validation is set; set validation to null")
        return self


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
    """The pattern of the label files, with the same fields as `images`. It may add `{structure}`
    where each structure has a mask of its own, and `{frame}` where the images are videos."""
    exclude: Names = ()
    """Files that fit those patterns and are no cases, by the end of their paths under `root`, as
    in `*_preview.png`."""
    skip_unlabelled: bool = False
    """Whether images that fit the patterns and have no label are passed over, and not refused."""
    manifest: str | tuple[str, ...] | None = None
    """A CSV file under `root` that lists the cases, or one for each split, named for it."""
    roles: dict[str, Role | None] = Field(default={})
    """What a manifest's columns or the patterns' fields are, where their names do not say:
    `group`, `split`, `name`, `image`, `label` or `unused`."""
    annotations: AnnotationSettings | None = None
    """An annotation tool's export under `root`: COCO, CVAT, LabelMe, Supervisely or YOLO."""
    dicom: DicomSettings | None = None
    """A hospital's export under `root`, whose labels are DICOM SEG or RTSTRUCT files."""
    tfds: TfdsSettings | None = None
    """A prepared TensorFlow Datasets data set under `root`."""
    phantoms: PhantomSettings | None = None
    """Synthetic cases. They need no `root`."""
    classes: dict[str, Value | tuple[Value, ...]] | None = None
    """Each class's name and its label values. In the name of a segment or structure, `*` is a
    wildcard. Unset: those that the data set declares."""
    background: str | None = "background"
    """Which of `classes` is the background; `null` if none is."""
    regions: dict[str, Annotated[Names, Field(min_length=1)]] | None = None
    """Unions of classes to learn in their place, each with a sigmoid. List the largest first, as in
    `{organ: [kidney, tumour], tumour: [tumour]}`. Unset: those that the data set declares, unless
    `classes` is set. `{}` is none."""
    ignore: Annotated[tuple[Value, ...], BeforeValidator(_listed)] = ()
    """Label values that count in no loss or score."""
    segment_order: tuple[str, ...] = ()
    """The names of segments or structures from bottom to top, for labels in which they overlap.
    Others may not overlap, but for annotations, where they lie on top in their tool's order."""
    mask_threshold: PositiveInt | None = None
    """For masks of one class that JPEG or smoothing has blurred: levels from this one up are read
    as 255, and the rest as 0."""
    labels_on_image_grid: bool = False
    """Whether a label of its image's shape lies on it voxel for voxel, whatever its header says.
    It is for labels that were saved from an array."""
    resample_channels: bool = False
    """Whether channels that lie on other grids, as PET beside CT does, are resampled onto that of
    the first."""
    masks_drawn_on: DrawnOn | None = None
    """For masks that lack their picture's EXIF turn: `upright` if they were drawn on the picture as
    viewers show it, or `stored` if on its pixels as stored. Unset: such masks are refused."""
    frame_bits: int | None = Field(default=None, ge=8, le=16)
    """How many bits of 16-bit pictures are in use. Unset: judged from the training pictures."""
    series: int | str | None = None
    """Which DICOM series to read where a folder or a zip holds several: its number, or its
    description, in which `*` is a wildcard."""
    split: SplitSettings = SplitSettings()
    """Which cases are kept out of training."""
    cache: str | None = None
    """The folder for preprocessed cases. Unset: the user's cache folder."""

    @property
    def patterns(self) -> PathPatterns:
        """`labels`, and `images` with one pattern per channel. They call the group `{group}`."""
        if self.labels is None:
            return PathPatterns()
        texts = [*self.image_patterns, self.labels]
        for field, role in self.roles.items():
            if role == "group" and "{group}" not in texts[-1]:
                texts = [text.replace(f"{{{field}}}", "{group}") for text in texts]
        partly = self.skip_unlabelled or bool(self.exclude)
        return PathPatterns(images=tuple(texts[:-1]), labels=texts[-1], partly_labelled=partly)

    @property
    def image_patterns(self) -> tuple[str, ...]:
        """`images` as a tuple; empty if it is unset."""
        return _listed(self.images) or ()

    @property
    def manifests(self) -> tuple[str, ...]:
        """`manifest` as a tuple; empty if it is unset."""
        return _listed(self.manifest) or ()

    @property
    def class_values(self) -> dict[str, tuple[LabelValue, ...]]:
        """`classes` with a tuple of values for every class; empty if it is unset."""
        return {name: _listed(values) for name, values in (self.classes or {}).items()}

    @field_validator("images", "labels")
    @classmethod
    def _patterns(cls, value: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        if isinstance(value, tuple):
            return tuple(map(_check_pattern, value)) or None
        return None if value is None else _check_pattern(value)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        keys = ("images", "manifest", "annotations", "dicom", "tfds", "phantoms")
        if len(given := [key for key in keys if getattr(self, key) is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} each say where the cases are; keep one")
        if self.phantoms and (self.classes or self.ignore or self.background != "background"):
            raise ValueError("phantoms have their own classes; remove classes, background, ignore")
        if (self.images is None) != (self.labels is None):
            raise ValueError("images and labels go together; set both patterns or neither")
        patterns = (*self.image_patterns, self.labels) if self.labels else ()
        if len(set(patterns)) < len(patterns):
            raise ValueError("the patterns of images and labels must all differ")
        fields = [frozenset(FIELD.findall(pattern)) for pattern in patterns]
        if fields and not fields[-1]:
            raise _needs_a_field(patterns[-1])
        if fields and {*fields[:-1], fields[-1] - ({STRUCTURE, FRAME} - fields[0])} != {fields[0]}:
            raise ValueError(
                "images and labels are paired by their fields, so these patterns need the same "
                f"ones: {', '.join(patterns)}"
            )
        return self

    @model_validator(mode="after")
    def _one_meaning_per_value(self) -> Self:
        if self.classes is not None and not 2 <= len(self.classes) <= IGNORE:
            raise ValueError(
                f"classes has {len(self.classes)} entries; it needs 2 to {IGNORE}, "
                "counting the background"
            )
        meanings = dict.fromkeys(self.ignore, "ignore")
        for name, values in self.class_values.items():
            if not values:
                raise ValueError(f"classes.{name} has no label value")
            for value in values:
                if meanings.setdefault(value, f"classes.{name}") != f"classes.{name}":
                    raise ValueError(
                        f"the label value {value!r} is in both {meanings[value]} and "
                        f"classes.{name}; keep it in one"
                    )
        return self
