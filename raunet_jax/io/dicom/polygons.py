"""Which pixels the contours of one plane enclose."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.measure import points_in_poly

from raunet_jax.io.dicom.sheets import Patch, box_around

_NESTED = 0.9
"""A contour is a hole if so much of it lies within what is filled already."""


def fill_rings(rings: Sequence[np.ndarray], shape: Sequence[int], *, is_xor: bool) -> Patch | None:
    """The pixels whose centres are enclosed.

    Args:
      rings: `[n, 2]` indices each, from the largest ring to the smallest.
      is_xor: whether rings cancel wherever they overlap. If not, only one within another does.
    """
    if (box := box_around(np.concatenate(rings), shape)) is None:
        return None
    start, size = np.array([(each.start, each.stop - each.start) for each in box]).T
    mask, edges = np.zeros((2, *size), bool)
    for ring in rings:
        if (own := box_around(ring - start, size)) is None:
            continue
        inside, edge = _filled(ring - start - [each.start for each in own], mask[own].shape)
        covered = np.count_nonzero(mask[own] & inside)
        if is_xor or covered >= _NESTED * np.count_nonzero(inside):
            mask[own] ^= inside
        else:
            mask[own] |= inside
        edges[own] |= edge
    return box, mask | edges


def _filled(ring: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray | bool]:
    """The pixels in a ring or on it, and those that count even if it is a hole.

    Tools such as rt-utils trace a mask from centre to centre of its outermost pixels, so these
    belong to it. For other rings, Pillow is quick but moves each corner to a centre, and
    scikit-image is exact but slow. So that one decides only near the edge.
    """
    corners = np.rint(ring)
    inside, edge = (_drawn(corners, shape, fill=fill) for fill in (True, False))
    across, down = np.abs(corners - np.roll(corners, 1, 0)).T
    is_traced = ((across == down) | (across == 0) | (down == 0)).all()
    if is_traced and np.abs(ring - corners).max() < 0.03:
        return inside | edge, edge
    near = ndimage.maximum_filter(edge, 3)
    near[[0, -1]] = near[:, [0, -1]] = True  # The ring may pass just outside the image.
    inside[near] = points_in_poly(np.argwhere(near), ring.round(6))
    return inside, False


def _drawn(corners: np.ndarray, shape: tuple[int, ...], *, fill: bool) -> np.ndarray:
    canvas = Image.new("1", (shape[1], shape[0]))
    path = np.concatenate([corners, corners[:1]])[:, ::-1].ravel().tolist()
    pen = ImageDraw.Draw(canvas)
    (pen.polygon if fill else pen.line)(path, fill=1)
    return np.array(canvas)
