"""The surface of a mask in millimetres, and the lengths that are measured on it."""

from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.distance import cdist

from raunet_jax.ops.boxes import bounding_box, memory_order

_FEW_POINTS = 500


class Faces(NamedTuple):
    """The faces that a mask's voxels share with other voxels, or with the edge of the scan.

    Attributes:
      centres: `[n, 3]`, in millimetres.
      normals: `[n, 3]`. They point outward, and their lengths are the faces' areas.
      at_edge: whether the scan ends there.
    """

    centres: np.ndarray
    normals: np.ndarray
    at_edge: np.ndarray


def exposed_faces(
    mask: np.ndarray, affine: np.ndarray, start: tuple[int, ...] = (0, 0, 0)
) -> Faces:
    """The surface of a boolean volume, which may be a box of the scan that begins at `start`."""
    box, order = bounding_box(mask), memory_order(mask)
    padded = np.pad(mask[box].transpose(order), 1)
    flat, corner = padded.ravel(), np.array([span.start - 1 for span in box])
    areas = np.linalg.inv(affine[:3, :3]) * abs(np.linalg.det(affine[:3, :3]))
    parts = []
    for axis, stride in zip(order, padded.strides, strict=True):
        before = np.flatnonzero(flat[:-stride] != flat[stride:])
        indices = np.column_stack(np.unravel_index(before, padded.shape))[:, np.argsort(order)]
        places = indices + corner + np.eye(3)[axis] / 2
        at_edge = (places[:, axis] < 0) | (places[:, axis] > mask.shape[axis] - 1)
        normals = np.where(flat[before, None], areas[axis], -areas[axis])
        parts.append((apply_affine(affine, places + start), normals, at_edge))
    return Faces(*map(np.concatenate, zip(*parts, strict=True)))


def longest_diameter(voxels: np.ndarray, affine: np.ndarray) -> float:
    """The greatest length in any direction, in millimetres, of the voxels at these indices.

    Voxel centres alone would lose up to two slices of a lesion's length, and corners would add a
    slice to every ball. So the centres are joined by six tips, each half a voxel beyond the middle
    of an outermost layer.

    >>> longest_diameter(np.array([[0, 0, 0], [0, 0, 1]]), np.diag([1, 1, 5, 1]))
    10.0
    """
    tips = [
        voxels[along == end].mean(0) + sign * half
        for along, half in zip(voxels.T, np.eye(3) / 2, strict=True)
        for end, sign in ((along.min(), -1), (along.max(), 1))
    ]
    points = apply_affine(affine, np.vstack([voxels, tips]))
    if len(points) > _FEW_POINTS:
        points = points[ConvexHull(points).vertices]
    rows = range(0, len(points), _FEW_POINTS)
    return float(max(cdist(points[row : row + _FEW_POINTS], points).max() for row in rows))


def point_tree(points: np.ndarray) -> KDTree:
    """A tree that is quick to build and to search for points on a surface."""
    return KDTree(points, 32, balanced_tree=False)


def least_distance(points: np.ndarray, others: KDTree) -> float:
    """Between any of `points` and any of `others`."""
    # A search is slow from far away, unless it knows how far it need look.
    bound = others.query(points[:: 1 + len(points) // 50])[0].min()
    return float(min(bound, others.query(points, distance_upper_bound=bound)[0].min()))
