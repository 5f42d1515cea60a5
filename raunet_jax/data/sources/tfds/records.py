"""Random access to the images and masks of one split of a TFDS data set, without TensorFlow."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np

from raunet_jax import io
from raunet_jax.core.classes import FrameBits
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.sources.tfds.metadata import AFFINE
from raunet_jax.io.checks import check_affine, check_finite, compact_dtype, decoding
from raunet_jax.io.staging import utf8_alias


@dataclass(frozen=True)
class Records:
    """A Grain data source of `(image, label values)`. Each process opens the shards on first use.

    Attributes:
      folder: the folder of one version of the data set.
      image, mask: the keys of the features.
      revision: text that changes when the data set is built again.
    """

    folder: str
    split: str
    image: str
    mask: str
    revision: str

    def __len__(self) -> int:
        return len(_open(self)[0])

    def __getitem__(self, index: SupportsIndex) -> tuple[Scan, io.LabelValues]:
        return self.read(index)

    def read(self, index: SupportsIndex, bits: FrameBits = None) -> tuple[Scan, io.LabelValues]:
        """One record. `bits` is `data.frame_bits`."""
        if not 0 <= int(index) < len(self):
            raise IndexError(index)
        name = f"{self.folder}, {self.split} record {int(index)}"
        source, parser, features = _open(self)
        with decoding(name):
            stored = parser.parse_example(source[int(index)])
            data = {key: _decode(feature, stored[key]) for key, feature in features.items()}
        image, mask = data[self.image], data[self.mask]
        if isinstance(image, bytes):
            scan = io.decode_frame(image, name, bits)
        else:
            rank = 2 if isinstance(mask, bytes) else _rank(image.shape, mask.shape)
            scan = _scan(image, 3 if AFFINE in data else rank, data.get(AFFINE), name)
        if isinstance(mask, bytes):
            values = io.decode_values(mask, name)
            if not values.geometry.same_grid(scan.geometry):
                raise InputError(f"{name}: has a mask of {values.geometry} for {scan.geometry}.")
            return scan, values
        return scan, io.array_values(mask, scan.geometry, name)


def find_feature(features: Any, key: str) -> Any:
    """The `Image` or `Tensor` feature at `key`, in which `/` descends; `None` if there is none."""
    import tensorflow_datasets as tfds

    for part in key.split("/"):
        if not isinstance(features, tfds.features.FeaturesDict) or part not in features:
            return None
        features = features[part]
    usable = isinstance(features, tfds.features.Image | tfds.features.Tensor)
    return features if usable and len(features.shape) >= 2 else None


@functools.lru_cache(maxsize=16)
def _open(records: Records) -> tuple[Sequence[bytes], Any, dict[str, Any]]:
    """Only the features in use are parsed: others, such as video, may need TensorFlow."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.example_parser import ExampleParserNp

    builder = tfds.builder_from_directory(utf8_alias(records.folder))
    found = {k: find_feature(builder.info.features, k) for k in (records.image, records.mask)}
    if (affine := find_feature(builder.info.features, AFFINE)) and affine.shape == (4, 4):
        found[AFFINE] = affine
    source = builder.as_data_source(
        split=records.split,
        deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES,
        file_format="array_record",
    )
    return source, ExampleParserNp({k: f.get_serialized_info() for k, f in found.items()}), found


def _decode(feature: Any, stored: Any) -> Any:
    """Pictures stay encoded, to be read by the same rules as files."""
    is_picture = hasattr(feature, "encoding_format") and feature.np_dtype != np.float32
    return stored if is_picture else feature.decode_example_np(stored)


def _rank(image: tuple[int, ...], mask: tuple[int, ...]) -> int:
    """The spatial axes of two tensors, either of which may have a last axis of channels."""
    return 2 if len(mask) == 2 or (len(image) == 3 and mask[2] in (1, 3)) else 3


def _scan(image: np.ndarray, rank: int, affine: np.ndarray | None, name: str) -> Scan:
    array = image[..., None] if image.ndim == rank else image
    if array.ndim != rank + 1:
        raise InputError(f"{name}: an image of shape {image.shape} does not fit its mask.")
    array = array.astype(compact_dtype(name, array.dtype))
    check_finite(name, array)
    if rank == 3:
        affine = np.eye(4) if affine is None else affine.astype(float)
        check_affine(name, affine)
        return Scan(array, Geometry(array.shape[:3], affine))
    if array.dtype != np.uint8:
        raise InputError(f"{name}: a frame's tensor must be uint8, not {image.dtype}.")
    return Scan(array.repeat(3, -1) if array.shape[2] == 1 else array, Geometry(array.shape[:2]))
