"""Smooth, closed surfaces of masks, which keep their volume and their thinnest parts."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from skimage import measure

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Geometry
from raunet_jax.io.mesh_files import Mesh
from raunet_jax.ops.boxes import bounding_box, memory_order
from raunet_jax.ops.run_lengths import tally

_LEVEL = 0.2
"""Below 1/4, the value midway between voxels that share only a corner, so that those are joined."""
_SLAB = 2**22
"""The most voxels that are held as floats at once."""
_PASSES, _SHRINK, _SWELL = 40, 0.65, -0.67
_NORMAL_PASSES = 10
_REACH, _THIN_REACH = 0.49, 0.1
"""How far along each axis smoothing may move a vertex, in voxels."""
_THIN_SWELL = 0.2
"""A square tube of one voxel has this much more radius at its corners than at its sides."""


def class_meshes(labels: np.ndarray, geometry: Geometry, classes: ClassTable) -> dict[int, Mesh]:
    """See `Segmentation.meshes`."""
    (voxels, _), grid = tally(labels), io.as_itk_places(geometry)
    return {n: smooth_mesh(labels == n, grid) for n in classes.foreground if voxels[n]}


def smooth_mesh(mask: np.ndarray, geometry: Geometry) -> Mesh:
    """The watertight surface of a boolean volume, in RAS millimetres; no faces if it is empty.

    Marching cubes puts a vertex on each exposed voxel face. Taubin's filter smooths them, each
    held within half a voxel of its face, and closer where the mask is thin or narrow. Each
    separate surface then moves along its normals until it holds the volume of its voxels.

    >>> mesh = smooth_mesh(np.ones((1, 1, 1), bool), Geometry((1, 1, 1), np.eye(4)))
    >>> mesh.vertices.shape, mesh.faces.shape
    ((6, 3), (8, 3))
    """
    if geometry.affine is None or mask.shape != geometry.shape:
        raise ValueError(f"mask must be a volume on {geometry}, not of shape {mask.shape}.")
    box = bounding_box(mask)
    if not mask[box].size:
        return Mesh(np.empty((0, 3)), np.empty((0, 3), int))
    axes = memory_order(mask)
    padded = np.pad(mask[box].transpose(axes).astype(bool, copy=False), 1)
    centres, outward, faces = _voxel_faces(padded)

    edges = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    neighbours = sparse.csr_array((np.ones(faces.size), edges), shape=(len(centres),) * 2)
    points = _smoothed(padded, centres, outward, neighbours)
    _, pieces = csgraph.connected_components(neighbours, directed=False)
    volumes = np.bincount(pieces, np.vecdot(centres, outward)) / 3  # The divergence theorem.
    points = _with_volumes(points, faces, pieces, volumes)

    matrix = geometry.affine[:3, axes]
    vertices = (points + np.array([box[a].start - 1 for a in axes])) @ matrix.T
    mirrored = np.linalg.det(matrix) < 0
    return Mesh(vertices + geometry.affine[:3, 3], faces[:, ::-1] if mirrored else faces)


def _voxel_faces(padded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centres and the outward normals of exposed voxel faces, and triangles between them."""
    points, triangles, count = [], [], 0
    step = max(1, _SLAB // padded[0].size)
    for start in range(0, len(padded) - 1, step):
        slab = padded[start : start + step + 1]
        if not slab.any():
            continue
        box = [slice(max(span.start - 1, 0), span.stop + 1) for span in bounding_box(slab)]
        found, faces, _, _ = measure.marching_cubes(slab[*box], _LEVEL, gradient_direction="ascent")
        points.append(found.round(2) + np.add([span.start for span in box], (start, 0, 0)))
        triangles.append(faces + count)
        count += len(found)
    crossings = np.concatenate(points)
    doubled = (np.floor(crossings) + np.ceil(crossings)).astype(int)
    keys = np.ravel_multi_index(tuple(doubled.T), [2 * n for n in padded.shape])
    _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
    centres = doubled[first] / 2
    outward = np.sign(crossings[first] - centres)
    outward[np.count_nonzero(centres % 1, axis=1) > 1] = 0  # A vertex inside a cube has no face.
    return centres, outward, merged[np.concatenate(triangles)]


def _smoothed(
    padded: np.ndarray, centres: np.ndarray, outward: np.ndarray, neighbours: sparse.csr_array
) -> np.ndarray:
    """Taubin's filter, with each vertex kept in a box that is small at thin parts."""
    voxels = (centres - outward / 2).astype(int)
    thin = np.column_stack(
        [~padded[*(voxels - s).T] & ~padded[*(voxels + s).T] for s in np.eye(3, dtype=int)]
    )
    across = thin & (outward != 0)
    tube = thin.sum(1, keepdims=True) > 1
    points = centres + _THIN_SWELL * (tube & across) * outward
    mean = sparse.diags_array(1 / neighbours.sum(1)) @ neighbours
    # Averaged over a plane of any slope the normals have an L1 norm of 1; round a vessel, of 0.
    normals = outward
    for _ in range(_NORMAL_PASSES):
        normals = mean @ normals
    flatness = np.abs(normals).sum(1, keepdims=True) * ~(across | tube)
    reach = np.interp(flatness, (0.35, 0.7), (_THIN_REACH, _REACH))
    low, high = points - reach, points + reach
    for _ in range(_PASSES):
        for rate in (_SHRINK, _SWELL):
            points += rate * (mean @ points - points)
        np.clip(points, low, high, out=points)
    return points


def _with_volumes(
    points: np.ndarray, faces: np.ndarray, pieces: np.ndarray, volumes: np.ndarray
) -> np.ndarray:
    """Newton's method on one offset along the normals for each piece. A cavity's volume is < 0."""
    for _ in range(4):
        a, b, c = points[faces.T]
        areas = np.repeat(np.cross(b - a, c - a), 3, axis=0) / 6
        gradient = np.column_stack([np.bincount(faces.ravel(), area) for area in areas.T])
        lengths = np.linalg.norm(gradient, axis=1).clip(1e-12)
        missing = volumes - np.bincount(pieces, np.vecdot(points, gradient)) / 3
        offsets = (missing / np.bincount(pieces, lengths)).clip(-0.2, 0.2)
        points = points + gradient * (offsets[pieces] / lengths)[:, None]
    return points
