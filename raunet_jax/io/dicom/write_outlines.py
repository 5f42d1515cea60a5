"""The polygons that enclose a slice's pixels, in a form that all readers fill alike."""

from collections import defaultdict

import numpy as np
from skimage.measure import find_contours

from raunet_jax.ops.boxes import bounding_box

_LEVEL = 0.52
"""Puts an outline a fiftieth of a pixel inside the edge. Some readers round each point to a pixel,
and for a point just on the edge, half would take the pixel outside."""


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    """A polygon of `[points, 2]` rows and columns for each connected piece of a boolean image.

    A hole is joined to the outline around it by a channel of no width, which is DICOM's keyhole
    technique. As a contour of its own, some readers would cut it out and others would fill it.
    """
    box = bounding_box(mask)
    padded = np.pad(mask[box], 1)
    found = find_contours(padded, _LEVEL, fully_connected="high", positive_orientation="high")
    corner = np.array([box[0].start, box[1].start]) - 1
    return [_corners(ring) + corner for ring in _with_keyholes([r[:-1] for r in found], padded)]


def _with_keyholes(rings: list[np.ndarray], mask: np.ndarray) -> list[np.ndarray]:
    """A channel runs from the top of each hole straight up, to the next ring that it meets."""
    tops = [int(ring[:, 0].argmin()) for ring in rings]
    # The pixel just above a ring's top is background for an outline, and foreground for a hole.
    above = [(int(r[top, 0]), round(r[top, 1])) for r, top in zip(rings, tops, strict=True)]
    holes = [number for number, pixel in enumerate(above) if mask[pixel]]
    if not holes:
        return rings
    owners = {
        (row, column): (number, index)
        for number, ring in enumerate(rings)
        for index, (row, column) in enumerate(np.rint(2 * ring).astype(int).tolist())
    }
    detours: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    # The lowest go first, so that a hole has got its own detours when it becomes one.
    for number in sorted(holes, key=above.__getitem__, reverse=True):
        row, column = above[number]
        outside = int(np.flatnonzero(~mask[:row, column])[-1])
        owner, index = owners[2 * outside + 1, 2 * column]
        loop = _walk(rings[number], detours[number], tops[number])
        detours[owner][index] = np.vstack([loop, loop[:1]])
    pieces = sorted(set(range(len(rings))) - set(holes))
    return [_walk(rings[number], detours[number], 0) for number in pieces]


def _walk(ring: np.ndarray, detours: dict[int, np.ndarray], start: int) -> np.ndarray:
    """Once round from `start`, leaving for a detour at each of their points and coming back."""
    ring, parts, done = np.roll(ring, -start, axis=0), [], 0
    for index in sorted((index - start) % len(ring) for index in detours):
        parts += [ring[done : index + 1], detours[(index + start) % len(ring)]]
        done = index
    return np.vstack([*parts, ring[done:]])


def _corners(ring: np.ndarray) -> np.ndarray:
    """Leaves out the points along a straight line."""
    leaving = np.roll(ring, -1, axis=0) - ring
    coming = np.roll(leaving, 1, axis=0)
    return ring[np.abs(coming[:, 0] * leaving[:, 1] - coming[:, 1] * leaving[:, 0]) > 1e-6]
