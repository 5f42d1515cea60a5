"""RTSTRUCT: the closed contours of named regions."""

import hashlib
from collections import defaultdict

import numpy as np
import pydicom

from raunet_jax.io.dicom.polygons import fill_rings
from raunet_jax.io.dicom.sheets import Patch, Plane, Sheet, Sheets

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_SAME_PLANE = 0.05
"""In millimetres. Coordinates are often written with two decimals."""


class _Contours(Sheet):
    """The contours of one region in one plane, from the largest to the smallest."""

    def __init__(self, segment: str, rings: list[np.ndarray], *, is_xor: bool) -> None:
        self.segment, self._rings, self._is_xor = segment, rings, is_xor
        self.points = np.concatenate(rings)
        self.area = float(sum(np.linalg.norm(_area(ring)) for ring in rings))

    def on(self, plane: Plane) -> Patch | None:
        rings = [plane.pixels(ring) for ring in self._rings]
        return fill_rings(rings, plane.shape, is_xor=self._is_xor)


def region_names(header: pydicom.Dataset) -> dict[int, str]:
    """By ROI number, points included."""
    regions = {int(each.ROINumber): each for each in header.get("StructureSetROISequence") or []}
    return {n: str(each.get("ROIName") or "").strip() or f"ROI {n}" for n, each in regions.items()}


def read_structure_set(header: pydicom.Dataset, name: str) -> Sheets:
    """Points and open lines, such as an isocentre or a catheter, enclose nothing."""
    names, sheets = region_names(header), []
    if "ROIContourSequence" not in header:
        raise OSError("it has no contours")
    for region in header.ROIContourSequence:
        number = int(region.ReferencedROINumber)
        contours = region.get("ContourSequence") or []
        closed = [each for each in contours if each.get("ContourGeometricType") in _CLOSED]
        is_xor = any(each.ContourGeometricType == _CLOSED[1] for each in closed)
        rings = [ring for ring in map(_points, closed) if len(ring)]
        segment = names.get(number, f"ROI {number}")
        sheets += [_Contours(segment, own, is_xor=is_xor) for own in _by_plane(rings)]
    return Sheets(sheets)


def _points(contour: pydicom.Dataset) -> np.ndarray:
    """pydicom would make an object of each number, and a body's outline has a million."""
    text = getattr(contour.get_item("ContourData"), "value", None) or b""
    numbers = text.strip(b" \0").split(b"\\") if isinstance(text, bytes) and text else list(text)
    points = np.array(numbers, float).reshape(-1, 3)
    if not np.isfinite(points).all() or np.abs(points).max(initial=0) > 1e5:
        raise OSError("a contour has points that lie nowhere")
    if len(points) < int(contour.get("NumberOfContourPoints") or 0) - 1:
        raise OSError("a contour has fewer points than it says")
    return points


def _area(ring: np.ndarray) -> np.ndarray:
    """A vector along the normal of a ring, as long as its area is large."""
    spokes = ring - ring[0]
    return np.cross(spokes[:-1], spokes[1:]).sum(0) / 2


def _by_plane(rings: list[np.ndarray]) -> list[list[np.ndarray]]:
    """A contour that is there twice is there once, and no hole in itself."""
    unique = list({hashlib.sha256(ring.data).digest(): ring for ring in rings}.values())
    areas = [_area(ring) for ring in unique]
    normals: list[np.ndarray] = []
    heights: dict[int, list[float]] = defaultdict(list)
    planes: dict[tuple[int, int], list[np.ndarray]] = defaultdict(list)
    for n in np.argsort([-np.linalg.norm(area) for area in areas], kind="stable"):
        ring, size = unique[n], np.linalg.norm(areas[n])
        flat = [i for i, normal in enumerate(normals) if np.ptp(ring @ normal) < 4 * _SAME_PLANE]
        if not flat:
            flat = [len(normals)]
            normals.append(areas[n] / size if size > 1e-6 else np.zeros(3))
        known, height = heights[flat[0]], float((ring @ normals[flat[0]]).mean())
        near = np.flatnonzero(np.abs(np.subtract(known, height)) < 2 * _SAME_PLANE)
        if not len(near) or not normals[flat[0]].any():
            near = np.array([len(known)])
            known.append(height)
        planes[flat[0], int(near[0])].append(ring)
    return list(planes.values())
