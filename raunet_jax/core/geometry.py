"""Arrays that know where they lie in the patient."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from nibabel import Nifti1Header, orientations

KINDS = {2: "frame", 3: "volume"}
"""What a scan of each rank is called."""

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From the world axes of DICOM and ITK to those of NIfTI and of this package, and back."""

_RAS = orientations.axcodes2ornt("RAS")
_TIE_BREAK = np.eye(3) + 1e-3 * np.array([[0, 1, 2.3], [-1, 0, 4.9], [-2.3, -4.9, 0]])
"""A slight turn, so that rounding does not decide which way an axis at 45 degrees points."""


def _orientation(affine: np.ndarray) -> np.ndarray:
    """Each axis's nearest world axis and its sign, whatever order the axes are stored in."""
    cosines = _TIE_BREAK @ (affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0))
    axes = range(3)
    nearest = max(itertools.permutations(axes), key=lambda to: np.abs(cosines[to, axes]).sum())
    return np.column_stack([nearest, np.where(cosines[nearest, axes] < 0, -1, 1)])


def reverse_axes[A](array: A, rank: int) -> A:
    """Between canonical order and that of `Geometry.to_slices`. For a frame they are the same."""
    return array.swapaxes(0, 2) if rank == 3 else array  # type: ignore[attr-defined]


def slice_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """`reverse_axes`, for a shape."""
    return tuple(shape[::-1] if len(shape) == 3 else shape)


@dataclass(frozen=True, eq=False)
class Geometry:
    """A pixel grid.

    Attributes:
      shape: `(height, width)` of a frame, or the three axes of a volume in its file's order.
      affine: for a volume, the 4x4 matrix from voxel indices to RAS millimetres.
      nifti_header: of the file that a volume came from. Files written on this grid get its forms.
      exif_turn: the EXIF orientation, from 1 to 8, by which a frame was turned upright.
      dicom_slices: the `io.dicom.slices.Slice`s of the series that a volume came from, along its
        last axis. A segmentation that is written as DICOM refers to them.
    """

    shape: tuple[int, ...]
    affine: np.ndarray | None = None
    nifti_header: Nifti1Header | None = field(default=None, repr=False)
    exif_turn: int = 1
    dicom_slices: tuple[Any, ...] = field(default=(), repr=False)

    @property
    def rank(self) -> int:
        """2 for a frame, 3 for a volume."""
        return len(self.shape)

    @property
    def is_frame(self) -> bool:
        """Whether it is a picture, which has no place in the patient, and not a volume."""
        return self.affine is None

    @property
    def spacing(self) -> tuple[float, ...]:
        """Millimetres per voxel along each axis; ones for a frame."""
        if self.affine is None:
            return (1.0,) * len(self.shape)
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    def canonical(self) -> "Geometry":
        """The same grid with its axes ordered and flipped to lie closest to R, A and S."""
        return self if self.affine is None else self._turned(_orientation(self.affine))

    def ordered_like(self, other: "Geometry") -> "Geometry":
        """This grid, which must be canonical, with its axes ordered and flipped as `other`'s."""
        if other.affine is None:
            return self
        return self._turned(orientations.ornt_transform(_RAS, _orientation(other.affine)))

    def with_axes(self, codes: str) -> "Geometry":
        """The same volume, with its axes ordered and flipped to point as `codes`, such as `LPS`."""
        turn = orientations.ornt_transform(_RAS, orientations.axcodes2ornt(codes))
        return self.canonical()._turned(turn)

    def canonical_axes(self) -> list[tuple[int, bool]]:
        """For each canonical axis: which of this grid's it is, and whether that one is flipped."""
        if self.affine is None:
            return [(axis, False) for axis in range(self.rank)]
        turn = _orientation(self.affine)
        return [(int(axis), bool(turn[axis, 1] < 0)) for axis in np.argsort(turn[:, 0])]

    def _turned(self, turn: np.ndarray) -> "Geometry":
        shape = tuple(self.shape[axis] for axis in np.argsort(turn[:, 0]))
        return Geometry(shape, self.affine @ orientations.inv_ornt_aff(turn, self.shape))

    def to_canonical(self, array: np.ndarray) -> np.ndarray:
        """A view of `array`, which lies on this grid, on the canonical one."""
        if self.affine is None:
            return array
        return orientations.apply_orientation(array, _orientation(self.affine))

    def to_slices(self, array: np.ndarray) -> np.ndarray:
        """Like `to_canonical`, but along S, A and R: the order of most files in memory."""
        return reverse_axes(self.to_canonical(array), self.rank)

    def from_canonical(self, array: np.ndarray) -> np.ndarray:
        """The inverse of `to_canonical`."""
        if self.affine is None:
            return array
        turn = orientations.ornt_transform(_RAS, _orientation(self.affine))
        return orientations.apply_orientation(array, turn)

    def same_grid(self, other: "Geometry") -> bool:
        """Whether both hold the same voxels, in any axis order, to a tenth of a voxel."""
        a, b = self.canonical(), other.canonical()
        if a.shape != b.shape or a.affine is None or b.affine is None:
            return a.shape == b.shape
        corners = np.array(list(itertools.product(*[(0, n - 1) for n in a.shape], [1]))).T
        return bool(np.abs(np.linalg.solve(a.affine, b.affine @ corners) - corners).max() < 0.1)

    def __str__(self) -> str:
        if self.affine is None:
            return f"{self.shape[1]}x{self.shape[0]} pixels"
        return (
            f"{'x'.join(map(str, self.shape))} voxels of "
            f"{'x'.join(f'{s:.4g}' for s in self.spacing)} mm, "
            f"axes {''.join(orientations.aff2axcodes(self.affine))}, "
            f"origin ({', '.join(f'{v:.2f}' for v in self.affine[:3, 3])})"
        )


@dataclass(frozen=True, eq=False)
class Scan:
    """A frame or a volume: `array` is `[*geometry.shape, channels]`.

    Attributes:
      depths: the bits at which its 16-bit pictures were read, if it came from any.
    """

    array: np.ndarray
    geometry: Geometry
    depths: tuple[int, ...] = ()
