"""Knowing an image by its pixels, whatever file they came from."""

import hashlib
import zlib

import numpy as np
from PIL import Image

from raunet_jax.core.geometry import Geometry, Scan, slice_shape
from raunet_jax.ops.boxes import bounding_box
from raunet_jax.ops.resample import slabs_of


def image_hash(scan: Scan) -> str:
    """The first 128 bits of a SHA-256 of the pixels, in hexadecimal.

    The file's name and format and the stored type do not count. Nor does a volume's header, or
    the order and direction of its axes. Runs and bundles store it, so it must never change.
    """
    image = scan.geometry.to_slices(scan.array)
    if not scan.geometry.is_frame:
        image = _turn_by_content(image)
    digest = hashlib.sha256(np.array(image.shape, "<i8").data)
    for plane in [image] if scan.geometry.is_frame else image:
        digest.update(_bits(plane).data)
    return digest.hexdigest()[:32]


def labels_hash(labels: np.ndarray, geometry: Geometry) -> str | None:
    """`image_hash` of class numbers. A map of one class could be any case's, and so has none."""
    return image_hash(Scan(labels[..., None], geometry)) if labels.min() < labels.max() else None


def is_simple_shape(labels: np.ndarray) -> bool:
    """Whether a mask is as simple as a box or a small disc, which two cases can share by chance.

    >>> is_simple_shape(np.pad(np.ones((30, 30)), 5)), is_simple_shape(np.tri(30))
    (True, False)
    """
    inside = np.ascontiguousarray(labels[bounding_box(labels)])
    return not inside.size or len(set(map(bytes, inside.reshape(-1, inside.shape[-1])))) < 12


def case_checksum(scan: Scan, labels: np.ndarray) -> int:
    """A CRC-32 of the grid, pixels and labels. Runs resume by it, so it must never change."""
    grid = scan.geometry.canonical()
    parts = [slabs_of(scan.geometry.to_canonical(a), grid.shape) for a in (scan.array, labels)]
    checksum = zlib.crc32(np.round([grid.shape, grid.spacing], 3).data)
    for pixels, marks in zip(*parts, strict=True):
        checksum = zlib.crc32(np.ascontiguousarray(pixels, np.float32).data, checksum)
        checksum = zlib.crc32(np.ascontiguousarray(marks).data, checksum)
    return checksum


def frame_sketch(frame: np.ndarray) -> str:
    """What survives lossy compression, as two grids of 16x16 signed bytes, in hexadecimal.

    The first has the mean grey of each cell. The second has the grain there: the contrast between
    the diagonals of 8x8 pixels. A frame that is too small has no sketch.
    """
    if min(frame.shape[:2]) < 32 or frame.shape[-1] < 3:
        return ""
    grey = Image.fromarray(np.ascontiguousarray(frame[..., :3], np.uint8)).convert("L")
    shades = np.asarray(grey.resize((16, 16), Image.Resampling.BOX), int) - 128
    rows, columns = (np.linspace(0, n - 8, 16, dtype=int)[:, None] for n in frame.shape[:2])
    patches = np.asarray(grey)[(rows + np.arange(8))[..., None, None], columns + np.arange(8)]
    signs = np.repeat([1, -1], 4)
    grain = np.einsum("aibj,i,j->ab", patches, signs, signs).clip(-127, 127)
    return np.array([shades, grain], np.int8).tobytes().hex()


def oriented_crcs(scan: Scan, labels: np.ndarray) -> tuple[int, int]:
    """CRC-32s of the image and the labels. They see the flips to which the hashes are blind."""
    of_image = of_labels = 0
    grid, shape = scan.geometry, slice_shape(scan.geometry.canonical().shape)
    for pixels in slabs_of(grid.to_slices(scan.array), shape):
        of_image = zlib.crc32(_bits(pixels).data, of_image)
    for marks in slabs_of(grid.to_slices(labels), shape):
        of_labels = zlib.crc32(np.ascontiguousarray(marks).data, of_labels)
    return of_image, of_labels


def _bits(pixels: np.ndarray) -> np.ndarray:
    """The pixels as float32, seen as integers. Adding zero turns -0.0 into 0.0."""
    return np.add(pixels, 0, dtype=np.float32, order="C").view(np.uint32)


def _turn_by_content(volume: np.ndarray) -> np.ndarray:
    """A view whose axes are ordered and flipped by the sums of their planes, which are exact."""
    sums = [np.zeros(n, np.uint64) for n in volume.shape[:3]]
    for i, plane in enumerate(volume):
        bits = _bits(plane)
        rows = bits.reshape(len(bits), -1).sum(1, np.uint64)
        sums[0][i] = rows.sum()
        sums[1] += rows
        sums[2] += bits.sum(0, np.uint64).sum(1)
    profiles = [each.tolist() for each in sums]
    volume = np.flip(volume, tuple(axis for axis, p in enumerate(profiles) if p[::-1] < p))
    # The axis whose length stands alone comes first, as the slices of a CT scan do in memory.
    keys = [(volume.shape[:3].count(len(p)), len(p), min(p, p[::-1])) for p in profiles]
    return volume.transpose(*sorted(range(3), key=keys.__getitem__), 3)
