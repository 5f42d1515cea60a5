"""Where a NIfTI header places its voxels.

It says so three times, in the sform, the qform and `pixdim`. They may disagree, and programs
choose between them differently. So a scan is read by the one with its true spacing, and its
outputs get all three as they were: whichever a viewer chooses, the mask then lies on the scan.
"""

import tempfile

import numpy as np
from nibabel import Nifti1Header, Nifti1Image

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import LPS_TO_RAS, Geometry

_MILLIMETRES_BY_UNIT_CODE = {1: 1e3, 3: 1e-3}
_SCANNER = 1
_LARGEST_REGISTRATION_SCALE = 1.5
_FORM_FIELDS = (
    "qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z",
    "sform_code", "srow_x", "srow_y", "srow_z",
)  # fmt: skip


def true_affine(header: Nifti1Header, name: str) -> np.ndarray:
    """From voxel indices to RAS millimetres: the sform, unless it lacks the voxels' size."""
    affine = header.get_best_affine()
    if header["sform_code"] and not _sform_holds_the_spacing(header):
        affine = _in_place_of_the_sform(header, name)
    return _in_millimetres(affine, header)


def as_itk_places(geometry: Geometry) -> Geometry:
    """The same voxels where ITK, and so 3D Slicer, puts those of the file that they came from."""
    header = geometry.nifti_header
    if header is None:
        return geometry
    spacing, sform = np.diag([*header["pixdim"][1:4], 1]), header.get_sform()
    if header["sform_code"] and (
        header["sform_code"] == _SCANNER or not header["qform_code"] or _itk_confuses_forms(header)
    ):
        affine = sform / [*np.linalg.norm(sform[:3, :3], axis=0), 1] @ spacing
    else:
        affine = header.get_qform() if header["qform_code"] else LPS_TO_RAS @ spacing
    cosines = affine[:3, :3] / np.diag(spacing)[:3]
    if not np.allclose(cosines.T @ cosines, np.eye(3), atol=1e-4):
        # ITK takes no shear from a NIfTI file. It uses the qform, or refuses the file.
        affine = header.get_qform() if header["qform_code"] else sform
    return Geometry(geometry.shape, _in_millimetres(affine, header))


def other_placements(geometry: Geometry) -> list[Geometry]:
    """Where nibabel and ITK put the same voxels. Labels made with either lie there."""
    header = geometry.nifti_header
    if header is None:
        return []
    by_nibabel = _in_millimetres(header.get_best_affine(), header)
    return [Geometry(geometry.shape, by_nibabel), as_itk_places(geometry)]


def copy_forms(source: Nifti1Header, target: Nifti1Header) -> None:
    """Gives `target` the matrices, codes, spacing and unit of `source`, field by field."""
    for field in _FORM_FIELDS:
        target[field] = source[field]
    target["pixdim"][:4] = source["pixdim"][:4]
    target["xyzt_units"] = _unit_code(source)


def _itk_confuses_forms(header: Nifti1Header) -> bool:
    """ITK takes an sform that it finds very like the qform, but misses some flips and turns.

    Which ones depends on its own SVD, so it is asked.
    """
    sform, qform = header.get_sform(), header.get_qform()
    scales = (form[:3, :3].T @ form[:3, :3] for form in (sform, qform))
    alike = np.allclose(next(scales), next(scales), atol=1e-2) and np.allclose(
        sform[:, 3], qform[:, 3], atol=1e-3
    )
    if not alike or np.allclose(sform, qform, atol=1e-3):
        return False
    import SimpleITK as sitk

    probe = Nifti1Image(np.zeros((2, 2, 2), np.uint8), None)
    copy_forms(header, probe.header)
    with tempfile.TemporaryDirectory() as folder:
        probe.to_filename(path := f"{folder}/probe.nii")
        directions = LPS_TO_RAS[:3, :3] @ np.reshape(sitk.ReadImage(path).GetDirection(), (3, 3))
    return np.allclose(directions * header["pixdim"][1:4], sform[:3, :3], atol=1e-3)


def _in_millimetres(affine: np.ndarray, header: Nifti1Header) -> np.ndarray:
    scale = _MILLIMETRES_BY_UNIT_CODE.get(_unit_code(header), 1.0)
    return np.diag([scale, scale, scale, 1]) @ affine


def _unit_code(header: Nifti1Header) -> int:
    return int(header["xyzt_units"]) & 7


def _sform_holds_the_spacing(header: Nifti1Header) -> bool:
    """Whether `pixdim` agrees with it, or was never filled in. An axis of one voxel has no say."""
    axes, pixdim = header.get_sform()[:3, :3], header["pixdim"][1:4]
    if (pixdim == 1).all() or not np.isfinite(axes).all() or np.linalg.matrix_rank(axes) < 3:
        return True
    steps = np.linalg.norm(axes, axis=0)
    # Of a tilted series, some converters give the distance between the planes.
    heights = 1 / np.linalg.norm(np.linalg.inv(axes), axis=1)
    agrees = np.isclose(steps, pixdim, rtol=0.01) | np.isclose(heights, pixdim, rtol=0.01)
    sizes = np.array([*header.get_data_shape(), 1, 1][:3])
    return bool((agrees | (sizes == 1)).all())


def _in_place_of_the_sform(header: Nifti1Header, name: str) -> np.ndarray:
    sform, pixdim = header.get_sform(), header["pixdim"][1:4]
    steps = np.linalg.norm(sform[:3, :3], axis=0)
    is_unit = np.allclose(steps, 1, atol=1e-4)
    is_registration = header["sform_code"] != _SCANNER and (
        np.abs(np.log(steps / pixdim)).max() < np.log(_LARGEST_REGISTRATION_SCALE)
    )
    if header["qform_code"] and (is_unit or is_registration):
        return header.get_qform()
    if is_unit:
        return sform @ np.diag([*pixdim, 1])
    raise InputError(
        f"{name}: its header gives two voxel sizes: {_size(steps)} in the sform "
        f"{sform[:3].round(3).tolist()}, and {_size(pixdim)} in pixdim and the qform "
        f"{header.get_qform()[:3].round(3).tolist()}. Keep the true one, with "
        "`fslorient -copysform2qform` or `-copyqform2sform`, or convert the scan again."
    )


def _size(spacing: np.ndarray) -> str:
    return "x".join(f"{step:.4g}" for step in spacing)
