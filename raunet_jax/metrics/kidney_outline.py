"""Where a kidney's outline would run if it had no lesions.

A label map gives a lesion its own class, so the kidney has a crater there. The outline is carried
across it as holes in scanned surfaces are filled: a smooth function is fitted that is 0 on the
capsule and grows outward. It follows the kidney's curvature, where a convex hull would cut the
crater off flat and would fill the hollow on the medial side.
"""

import math

import numpy as np
from scipy import sparse
from scipy.interpolate import RBFInterpolator
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from raunet_jax.metrics.voxel_faces import Faces, point_tree

_PATCHES = 1000
"""About how many patches the surface of all kidneys is averaged into."""
_FEWEST_PATCHES = 12
_LEAST_WIDTH = 5.0
"""Millimetres. A smaller patch has too few faces to give its direction."""
_LIP = 1.5
"""Millimetres. So near a lesion, the kidney is lifted or thinned and tells nothing of its shape."""
_BALL, _BALL_SLACK = 15.0, 0.7
"""A ball of this radius in millimetres rolls over the capsule, but not into the sinus."""
_REACH = 15.0
"""Millimetres. A lesion that is farther from a kidney is no part of it."""
_FLAT = 0.2
"""Patch widths. Patches that stray less than this from one plane are a sheet."""
_SMOOTHING = 0.5
_MOST_POINTS = 10_000


class KidneyOutlines:
    """The outline of each kidney, fitted when it is first needed.

    Args:
      kidneys: the surface of all kidney classes together.
      lesions: `[n, 3]` points that cover the surfaces of all lesions.
      voxel: the length of a voxel's longest side.
    """

    def __init__(self, kidneys: Faces, lesions: np.ndarray, voxel: float) -> None:
        area = np.linalg.norm(kidneys.normals, axis=1).sum()
        # A patch spans more than a slice, or thick slices would pass for terraces.
        self._width = max(math.sqrt(area / _PATCHES), 1.5 * voxel, _LEAST_WIDTH)
        near_lesion = point_tree(lesions).query(kidneys.centres, distance_upper_bound=_LIP)[0]
        free = np.isinf(near_lesion) & ~kidneys.at_edge
        points, normals = _patches(kidneys.centres[free], kidneys.normals[free], self._width)

        self._whole = whole = point_tree(kidneys.centres)
        room = whole.query(points + _BALL * normals, distance_upper_bound=_BALL * _BALL_SLACK)
        on_capsule = np.isinf(room[0])
        self._points, self._normals = points[on_capsule], normals[on_capsule]
        self._pieces = _pieces(self._points, 2 * self._width)
        self._fitted: dict[tuple[int, ...], RBFInterpolator] = {}

    def share_outside(self, voxels: np.ndarray, surface: np.ndarray) -> float:
        """From 0 to 1; NaN if too little of the kidney is left to tell.

        Args:
          voxels: the centres of a lesion's voxels, in millimetres.
          surface: points that cover its surface.
        """
        to_kidney = self._whole.query(surface, distance_upper_bound=_REACH)[0]
        if np.isinf(to_kidney).all():
            return 1.0
        if np.allclose(to_kidney, 0, atol=1e-6):  # It is covered, however thinly.
            return 0.0
        usable = np.bincount(self._pieces)[self._pieces] >= _FEWEST_PATCHES
        if not usable.any():
            return math.nan
        # A large lesion can cut its kidney in two, so each piece that is about as near counts.
        gaps = point_tree(surface).query(self._points[usable])[0]
        near = gaps <= gaps.min() + self._width
        try:
            outline = self._outline(tuple(np.unique(self._pieces[usable][near])))
        except np.linalg.LinAlgError:  # The patches lie in a row, or on parallel planes.
            return math.nan
        if len(voxels) > _MOST_POINTS:
            voxels = np.random.default_rng(0).choice(voxels, _MOST_POINTS, replace=False)
        return float(np.mean(outline(voxels / self._width) > 0))

    def _outline(self, pieces: tuple[int, ...]) -> RBFInterpolator:
        """A function that is negative inside, of places that are given in patch widths."""
        if pieces not in self._fitted:
            own = np.isin(self._pieces, pieces)
            points, step = self._points[own] / self._width, self._normals[own] / 2
            # A sheet says nothing of a curvature, and the equations for one would have no solution.
            is_flat = np.linalg.eigvalsh(np.cov(points.T))[0] < _FLAT**2
            slopes = np.ones(len(points)) if is_flat else _ellipsoid_slopes(points)
            self._fitted[pieces] = RBFInterpolator(
                np.vstack([points - step, points + step]),
                np.concatenate([-slopes, slopes]),
                smoothing=_SMOOTHING,
                kernel="thin_plate_spline",
                degree=1 if is_flat else 2,
            )
        return self._fitted[pieces]


def _ellipsoid_slopes(points: np.ndarray) -> np.ndarray:
    """How steep the equation of the best ellipsoid is at each point, relative to the median.

    A function with these slopes gives an ellipsoid back as it was. With even ones, it is too blunt.
    """
    centred = points - points.mean(0)
    terms = np.column_stack([np.einsum("ni,nj->nij", centred, centred).reshape(-1, 9), centred])
    weights = np.linalg.lstsq(terms, np.ones(len(points)))[0]
    slopes = np.linalg.norm(2 * centred @ weights[:9].reshape(3, 3) + weights[9:], axis=1)
    return np.clip(slopes / np.median(slopes), 1 / 3, 3)


def _patches(
    centres: np.ndarray, normals: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean place and direction of the faces in each cube, which evens out the voxels' steps."""
    cubes = np.floor(centres / width).astype(np.int64) @ [2**40, 2**20, 1]
    patch, areas = np.unique(cubes, return_inverse=True)[1], np.linalg.norm(normals, axis=1)
    total = np.bincount(patch, areas)
    places = np.column_stack([np.bincount(patch, areas * each) / total for each in centres.T])
    sums = np.column_stack([np.bincount(patch, each) for each in normals.T])
    lengths = np.linalg.norm(sums, axis=1)
    # A sliver has no direction to trust, and nor have the two sides of a thin part together.
    clear = (lengths > 0.4 * total) & (lengths > 0.25 * width**2)
    return places[clear], sums[clear] / lengths[clear, None]


def _pieces(points: np.ndarray, step: float) -> np.ndarray:
    """For each point, the number of the group that it reaches by steps of this length."""
    pairs = KDTree(points).query_pairs(step, output_type="ndarray")
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(points),) * 2)
    return csgraph.connected_components(links, directed=False)[1]
