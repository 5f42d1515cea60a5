"""Finding each lesion of a mask, and measuring it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage

from raunet_jax.config.predict_settings import Role
from raunet_jax.inference.postprocess import connected_pieces
from raunet_jax.metrics.kidney_outline import KidneyOutlines
from raunet_jax.metrics.voxel_faces import (
    exposed_faces,
    least_distance,
    longest_diameter,
    point_tree,
)
from raunet_jax.ops.boxes import bounding_box, memory_order
from raunet_jax.ops.run_lengths import remap

MOST_MEASURED = 1000
"""Only noise has more lesions. The smaller ones then get no more than their volume."""


@dataclass
class Lesion:
    """A connected piece of a lesion class. What cannot be measured is NaN, or is left out.

    Attributes:
      number: its class.
      centre: the indices of its voxel that is nearest to its middle.
      diameter: its greatest length in any direction, in millimetres.
      outside: the share of it that is outside the kidney's outline, from 0 to 1.
      distances: in millimetres from surface to surface, by the number of each vessel class.
    """

    number: int
    centre: tuple[int, ...]
    millilitres: float
    diameter: float = math.nan
    outside: float = math.nan
    distances: dict[int, float] = field(default_factory=dict)


class _Piece(NamedTuple):
    """Its size in voxels, its class, a box around it, and that box's first indices."""

    size: int
    number: int
    mask: np.ndarray
    start: tuple[int, ...]

    def voxels(self) -> np.ndarray:
        return np.argwhere(self.mask) + self.start


def measure_lesions(
    labels: np.ndarray, affine: np.ndarray, roles: Mapping[int, Role]
) -> list[Lesion]:
    """The lesions of a volume of class numbers, from the largest down."""

    def numbers(role: Role) -> list[int]:
        return [number for number in roles if roles[number] == role]

    pieces = [piece for number in numbers("lesion") for piece in _pieces(labels, number)]
    pieces.sort(key=lambda piece: -piece.size)
    millilitres = abs(float(np.linalg.det(affine[:3, :3]))) / 1000
    lesions = [Lesion(p.number, _centre(p.voxels(), affine), p.size * millilitres) for p in pieces]
    if not (pieces := pieces[:MOST_MEASURED]):
        return []

    surfaces = [exposed_faces(piece.mask, affine, piece.start).centres for piece in pieces]
    is_kidney = {number: roles.get(number) == "kidney" for number in range(256)}
    kidneys = exposed_faces(remap(labels, is_kidney, bool), affine)
    voxel = float(voxel_sizes(affine).max())
    outlines = KidneyOutlines(kidneys, np.vstack(surfaces), voxel) if len(kidneys.centres) else None
    for lesion, piece, surface in zip(lesions, pieces, surfaces, strict=False):
        voxels = piece.voxels()
        lesion.diameter = longest_diameter(voxels, affine)
        if outlines:
            lesion.outside = outlines.share_outside(apply_affine(affine, voxels), surface)
    for number in numbers("vessel"):
        if len(wall := exposed_faces(labels == number, affine).centres):
            tree = point_tree(wall)
            for lesion, surface in zip(lesions, surfaces, strict=False):
                lesion.distances[number] = least_distance(surface, tree)
    return lesions


def _pieces(labels: np.ndarray, number: int) -> Iterator[_Piece]:
    """Runs of slices are numbered one by one, since a whole scan's numbers take 4 bytes a voxel."""
    order = memory_order(labels)  # SciPy is slow unless it goes through memory in order.
    mask, back = labels.transpose(order) == number, np.argsort(order)
    for (run,) in ndimage.find_objects(ndimage.label(mask.any((1, 2)))[0]):
        region = bounding_box(mask[run])
        corner = np.add([span.start for span in region], (run.start, 0, 0))
        numbered, sizes = connected_pieces(mask[run][region])
        for index, box in enumerate(ndimage.find_objects(numbered)):
            own, start = numbered[box] == index + 1, corner + [span.start for span in box]
            yield _Piece(int(sizes[index]), number, own.transpose(back), tuple(start[back]))


def _centre(voxels: np.ndarray, affine: np.ndarray) -> tuple[int, ...]:
    offsets = (voxels - voxels.mean(0)) @ affine[:3, :3].T
    return tuple(voxels[np.vecdot(offsets, offsets).argmin()].tolist())
