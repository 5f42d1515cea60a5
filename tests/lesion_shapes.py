"""Shapes whose measures are known, on grids of any orientation and spacing."""

import itertools

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

KIDNEY, TUMOUR, ARTERY, VEIN = 1, 2, 3, 4
ROLES = {KIDNEY: "kidney", TUMOUR: "lesion", ARTERY: "vessel", VEIN: "vessel"}
_TURN = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix()
GRIDS = {
    "1 mm": np.eye(3),
    "5 mm slices": np.diag([0.9, 0.9, 5]),
    "slices first": np.array([[0, 0, -1], [0, -1, 0], [-3, 0, 0]]),
    "oblique": _TURN * (1, -1.2, 2.5),
    "sheared": np.array([[1, 0, 0], [0, 1, 1.4], [0, 0, 3]]),
}
KIDNEY_AXES = np.array([30, 24, 55])


def ellipsoid(centre, axes, turn=None):
    """A test of whether points are inside."""
    turn = np.eye(3) if turn is None else turn

    def inside(points):
        scaled = (points - centre) @ (turn / axes)
        return np.vecdot(scaled, scaled) < 1

    return inside


def tube(through, along, radius):
    return lambda points: np.linalg.norm(np.cross(points - through, along), axis=-1) < radius


def drawn(matrix, low, high, shapes):
    """The labels and affine of a grid that covers a box. Later `(number, shape)`s cover earlier."""
    corners = np.array(list(itertools.product(*zip(low, high, strict=True))))
    reach = corners @ np.linalg.inv(matrix).T
    affine = from_matvec(matrix * 1.0, matrix @ (reach.min(0) - 0.37))
    shape = np.ceil(np.ptp(reach, axis=0)).astype(int) + 2
    points = apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    labels = np.zeros(shape, np.uint8)
    for number, inside in shapes:
        labels[inside(points)] = number
    return labels, affine


def true_share_outside(centre, radius, kidney):
    """Of a ball, on a grid that is much finer than any scan's."""
    points = np.moveaxis(np.mgrid[-1:1:60j, -1:1:60j, -1:1:60j], 0, -1)
    return 1 - kidney(centre + radius * points[np.vecdot(points, points) < 1]).mean()


def sunk_ball(matrix, direction, radius, height):
    """A ball whose centre is `height` radii above an ellipsoid: labels, affine, the true share."""
    unit = np.divide(direction, np.linalg.norm(direction))
    normal = unit / KIDNEY_AXES / np.linalg.norm(unit / KIDNEY_AXES)
    centre, kidney = unit * KIDNEY_AXES + height * radius * normal, ellipsoid(0, KIDNEY_AXES)
    low, high = np.minimum(-KIDNEY_AXES, centre - radius), np.maximum(KIDNEY_AXES, centre + radius)
    shapes = [(KIDNEY, kidney), (TUMOUR, ellipsoid(centre, np.full(3, radius)))]
    return *drawn(matrix, low - 3, high + 3, shapes), true_share_outside(centre, radius, kidney)
