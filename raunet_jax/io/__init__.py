"""Reading and writing frames, volumes, label maps and videos, on a disk or in a bucket."""

from raunet_jax.io.arrays import array_as_scan
from raunet_jax.io.checks import MAX_VOXELS
from raunet_jax.io.frames import decode_frame
from raunet_jax.io.images import read_for, read_image
from raunet_jax.io.label_mapping import to_classes
from raunet_jax.io.label_values import LabelValues, array_values
from raunet_jax.io.labels import classes_on_grid, decode_values, read_labels, read_values
from raunet_jax.io.nifti_forms import as_itk_places
from raunet_jax.io.paths import is_clutter, kind, stamp, stem
from raunet_jax.io.probabilities import (
    probabilities_ending,
    read_class_probabilities,
    write_probabilities,
)
from raunet_jax.io.video import VideoReader
from raunet_jax.io.video_writing import VideoWriter
from raunet_jax.io.writing import write_image, write_mask

__all__ = [
    "MAX_VOXELS",
    "LabelValues",
    "VideoReader",
    "VideoWriter",
    "array_as_scan",
    "array_values",
    "as_itk_places",
    "classes_on_grid",
    "decode_frame",
    "decode_values",
    "is_clutter",
    "kind",
    "probabilities_ending",
    "read_class_probabilities",
    "read_for",
    "read_image",
    "read_labels",
    "read_values",
    "stamp",
    "stem",
    "to_classes",
    "write_image",
    "write_mask",
    "write_probabilities",
]
