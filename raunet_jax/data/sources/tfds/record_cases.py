"""The cases of a prepared TensorFlow Datasets data set. Nothing is downloaded or looked up."""

import fnmatch
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import TfdsSettings
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Scan
from raunet_jax.core.text import some
from raunet_jax.data.sources.folders import children
from raunet_jax.data.sources.listing import Listing
from raunet_jax.data.sources.tfds.metadata import INFO_FILE, METADATA_FILE, Metadata
from raunet_jax.data.sources.tfds.records import Records, find_feature
from raunet_jax.io.checks import decoding
from raunet_jax.io.json_files import read_json


@dataclass(frozen=True)
class RecordCase:
    """One record. If `stored` is given, its mask holds that table's class numbers."""

    name: str
    group: str
    records: Records
    index: int
    stored: ClassTable | None = None

    def stamp(self) -> str:
        return f"{self.records} {self.index}"

    def read(self, classes: ClassTable) -> tuple[Scan, np.ndarray]:
        scan, values = self.records.read(self.index, classes.frame_bits)
        if self.stored is None:
            return scan, io.classes_on_grid(values, classes, scan.geometry)
        return scan, renumbering(self.stored, classes)[values.codes]

    def label_values(self, segment_order: Sequence[str] = ()) -> io.LabelValues:
        return self.records.read(self.index, bits=16)[1]

    def is_frame(self) -> bool:
        return self.records.read(self.index, bits=16)[0].geometry.is_frame


def renumbering(stored: ClassTable, wanted: ClassTable) -> np.ndarray:
    """For each class number of `stored`, that of `wanted` which has its label values."""
    number_of = {
        value: number
        for number, values in [*enumerate(wanted.values), (IGNORE, wanted.ignore)]
        for value in values
    }
    table = np.full(IGNORE + 1, IGNORE, np.uint8)
    split = any(number_of.get(value, IGNORE) != IGNORE for value in stored.ignore)
    for number, values in enumerate(stored.values):
        targets = {number_of.get(value) for value in values}
        split |= len(targets) > 1 or None in targets
        table[number] = targets.pop() or 0
    if split:
        built = dict(zip(stored.names, map(list, stored.values), strict=True))
        raise InputError(
            f"The TFDS data set was built with the classes {built}, ignoring "
            f"{list(stored.ignore)}. data.classes may rename or merge those, and data.ignore drop "
            "them; for any other change, build the data set again."
        )
    return table


def list_tfds(root: epath.Path, settings: TfdsSettings) -> Listing[RecordCase]:
    """Every record of every split. Those of another builder are named `<split>/<index>`."""
    import tensorflow_datasets as tfds

    folder = _version_folder(root, settings.name)
    with decoding(str(folder)):
        info = tfds.builder_from_directory(folder).info
    formats = {each.value for each in info.available_file_formats()} or {"tfrecord"}
    if "array_record" not in formats:
        raise InputError(
            f"{folder} is stored as {some(sorted(formats))}, but ArrayRecord is needed to read it "
            "in any order without TensorFlow. Prepare it again with "
            "`tfds build --file_format=array_record`."
        )
    for key, feature in (("image", settings.image), ("mask", settings.mask)):
        if find_feature(info.features, feature) is None:
            raise InputError(
                f"data.tfds.{key}: {folder} has no Image or Tensor feature {feature!r} with two "
                f"or more axes. Its features are {some(sorted(info.features.keys()), 20)}."
            )
    has_metadata = (folder / METADATA_FILE).exists()
    metadata = read_json(folder / METADATA_FILE, Metadata) if has_metadata else None
    classes = metadata.classes if metadata else None
    revision = metadata.build if metadata else _digest(folder / INFO_FILE)
    cases, splits = [], {}
    for split, split_info in info.splits.items():
        records = Records(str(folder), split, settings.image, settings.mask, revision)
        for index in range(split_info.num_examples):
            name, group = metadata.cases[split][index] if metadata else [f"{split}/{index:06d}"] * 2
            cases.append(RecordCase(name, group, records, index, classes))
            splits[name] = split
    modalities = metadata.modalities if metadata else ()
    if metadata and metadata.modality and cases:
        modalities = (metadata.modality,) * cases[0].records[0][0].array.shape[-1]
    listing = Listing(cases, splits, classes, modalities)
    if metadata and metadata.groups_are_known:
        return replace(listing, groups="patients")
    return replace(listing, groups="given") if any(c.group != c.name for c in cases) else listing


def _digest(path: epath.Path) -> str:
    return hashlib.sha256(io.stamp(path).encode()).hexdigest()[:16]


def _version_folder(root: epath.Path, name: str) -> epath.Path:
    """The folder of the newest version that `name[/config][:version]` allows."""
    path, _, wanted = name.partition(":")
    if (root / path).is_dir():
        versions = {
            tuple(map(int, folder.name.split("."))): folder
            for folder in children(root / path)
            if re.fullmatch(r"\d+\.\d+\.\d+", folder.name) and (folder / INFO_FILE).exists()
            if fnmatch.fnmatchcase(folder.name, wanted or "*")
        }
        if versions:
            return versions[max(versions)]
    prepared = sorted(
        ":".join(str(info.parent.relative_to(root)).rsplit("/", 1))
        for depth in (2, 3)
        for info in root.glob("*/" * depth + INFO_FILE)
    )
    raise InputError(
        f"data.tfds.name: {root} holds no prepared data set {name!r}; it holds "
        f"{some(prepared) or 'none'}. data.root must be the folder above the data set's own."
    )
