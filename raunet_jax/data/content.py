"""Knowing an image by its pixels, whatever file they came from."""

import hashlib
import zlib

import numpy as np

from raunet_jax.core.geometry import Geometry, Scan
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


def case_checksum(scan: Scan, labels: np.ndarray) -> int:
    """A CRC-32 of the grid, pixels and labels. Runs resume by it, so it must never change."""
    grid = scan.geometry.canonical()
    parts = [slabs_of(scan.geometry.to_canonical(a), grid.shape) for a in (scan.array, labels)]
    checksum = zlib.crc32(np.round([grid.shape, grid.spacing], 3).data)
    for pixels, marks in zip(*parts, strict=True):
        checksum = zlib.crc32(np.ascontiguousarray(pixels, np.float32).data, checksum)
        checksum = zlib.crc32(np.ascontiguousarray(marks).data, checksum)
    return checksum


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
    volume = np.flip(volume, [axis for axis, p in enumerate(profiles) if p[::-1] < p])
    # The axis whose length stands alone comes first, as the slices of a CT scan do in memory.
    keys = [(volume.shape[:3].count(len(p)), len(p), min(p, p[::-1])) for p in profiles]
    return volume.transpose(*sorted(range(3), key=keys.__getitem__), 3)
