import gzip
import itertools
import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from etils import epath

from raunet_jax import io
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan

VOXELS = np.random.default_rng(0).integers(-1000, 3000, (14, 15, 16), np.int16)
AFFINE = np.array([[0, -0.5, 0, 10], [0.75, 0, 0, -20], [0, 0, 5, 30], [0, 0, 0, 1]])


def save(path, array=VOXELS):
    if ".nii" in path.name:
        nibabel.save(nibabel.Nifti1Image(array, AFFINE), path)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(array.T, isVector=False), path, "zip" in path.name)
    return path


def only_form(form):
    image = nibabel.Nifti1Image(VOXELS, None)
    getattr(image, f"set_{form}")(AFFINE, code=1)
    return image


def in_metres():
    image = nibabel.Nifti1Image(VOXELS, np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    image.header.set_xyzt_units("meter")
    return image


@pytest.mark.parametrize(
    "image",
    [
        only_form("qform"),
        only_form("sform"),
        in_metres(),
        nibabel.Nifti2Image(VOXELS, AFFINE),
        nibabel.Nifti1Image(VOXELS[..., None], AFFINE),
        nibabel.Nifti1Image(VOXELS, AFFINE, nibabel.Nifti1Header(endianness=">"), dtype="i2"),
    ],
    ids=["qform", "sform", "metres", "nifti2", "trailing axis", "big-endian"],
)
def test_nifti_variants(tmp_path, image):
    nibabel.save(image, tmp_path / "a.nii.gz")
    scan = io.read_image(tmp_path / "a.nii.gz")
    assert scan.array.dtype == np.dtype("=i2")
    assert np.array_equal(scan.array, VOXELS[..., None])
    assert np.allclose(scan.geometry.affine, AFFINE, atol=1e-5)


def test_scaled_integers_become_float32(tmp_path):
    image = nibabel.Nifti1Image(VOXELS, AFFINE)
    image.header.set_slope_inter(0.5, -1024)
    nibabel.save(image, tmp_path / "a.nii")
    array = io.read_image(tmp_path / "a.nii").array
    assert array.dtype == np.float32
    assert np.array_equal(array[..., 0], VOXELS / 2 - 1024)


@pytest.mark.parametrize("suffix", [".NII.GZ", ".Nii", ".NRRD", ".MHA"])
def test_names_in_any_case_with_spaces_and_accents(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix.lower()}").rename(tmp_path / f"Müller v1.2{suffix}")
    assert np.array_equal(io.read_image(str(path)).array[..., 0], VOXELS)


def test_vector_volumes_are_channels(tmp_path):
    array = np.stack([VOXELS, VOXELS + 1], -1)
    io.write_image(tmp_path / "a.nii.gz", Scan(array, Geometry(VOXELS.shape, AFFINE)))
    image = sitk.ReadImage(tmp_path / "a.nii.gz")
    assert image.GetNumberOfComponentsPerPixel() == 2
    sitk.WriteImage(image, tmp_path / "a.nrrd")
    sitk.WriteImage(image, tmp_path / "a.mha")
    for name in ("a.nii.gz", "a.nrrd", "a.mha"):
        assert np.array_equal(io.read_image(tmp_path / name).array, array)


def test_rgb_nifti(tmp_path):
    rgb = np.arange(72, dtype=np.uint8).reshape(2, 3, 4, 3)
    path = save(tmp_path / "a.nii", rgb.view([(c, "u1") for c in "RGB"])[..., 0])
    assert np.array_equal(io.read_image(path).array, rgb)


def test_a_fourth_axis_is_channels_only_if_declared(tmp_path):
    array = np.stack([VOXELS, VOXELS + 1], -1)
    path = save(tmp_path / "a.nii.gz", array)
    assert np.array_equal(io.read_image(path, channels=2).array, array)
    for channels in (None, 3):
        with pytest.raises(InputError, match=r"a\.nii\.gz.*4D series \(14x15x16x2\)"):
            io.read_image(path, channels=channels)


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd"])
def test_voxels_that_are_not_finite_are_counted(tmp_path, name):
    array = VOXELS.astype(np.float64)
    array[0, 0, :3] = np.nan, np.inf, np.nan
    with pytest.raises(InputError, match=f"{name}: 3 voxels are NaN or infinite"):
        io.read_image(save(tmp_path / name, array))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "zip.nrrd", "a.mha", "zip.mha"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_truncated_files_are_refused(tmp_path, name, kept):
    path = save(tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=f"{name}: cannot be read; it may be truncated"):
        io.read_image(path)


def test_a_flipped_bit_is_refused(tmp_path):
    data = bytearray(gzip.compress(save(tmp_path / "a.nii").read_bytes(), compresslevel=0))
    data[2000] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(data)
    with pytest.raises(InputError, match="CRC"):
        io.read_image(tmp_path / "a.nii.gz")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.png", "series"])
def test_missing_files_are_refused(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: no such file"):
        io.read_image(tmp_path / name)


def test_unknown_formats_are_refused(tmp_path):
    (tmp_path / "a.txt").touch()
    with pytest.raises(InputError, match=r"a\.txt: is not a frame or a volume"):
        io.read_image(tmp_path / "a.txt")


def test_a_flat_affine_is_refused(tmp_path):
    image = nibabel.Nifti1Image(VOXELS, None)
    image.header.set_sform(np.diag([1, 1, 0, 1]), code=1)
    nibabel.save(image, tmp_path / "a.nii")
    with pytest.raises(InputError, match="no usable spacing"):
        io.read_image(tmp_path / "a.nii")


def test_huge_headers_are_refused_before_allocating(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(1000))
    for name in ("a.nrrd", "a.mha"):
        path = save(tmp_path / name)
        path.write_bytes(path.read_bytes().replace(b"14 15 16", b"30000 30000 30000"))
    for name in ("a.nii", "a.nrrd", "a.mha"):
        with pytest.raises(InputError, match=r"claims 30000x30000x30000 .* 2,147,483,648"):
            io.read_image(tmp_path / name)


def test_nifti_is_read_without_a_second_copy(tmp_path):
    array = np.broadcast_to(np.arange(300, dtype=np.int16), (256, 256, 300))
    path = save(tmp_path / "a.nii.gz", array)
    tracemalloc.start()
    scan = io.read_image(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * array.nbytes
    assert np.array_equal(scan.array[..., 0], array)


def test_probabilities_read_back_from_0_to_1(tmp_path):
    levels = np.random.default_rng(0).integers(0, 256, (3, 4, 5, 2), np.uint8)
    io.write_probabilities(tmp_path / "p.nii.gz", levels, Geometry((3, 4, 5), AFFINE))
    image = nibabel.load(tmp_path / "p.nii.gz")
    assert image.get_data_dtype() == np.uint8
    assert np.allclose(image.get_fdata(), levels / 255)
    assert np.allclose(image.affine, AFFINE)
    io.write_probabilities(tmp_path / "p.npz", levels[0], Geometry((4, 5)))
    with np.load(tmp_path / "p.npz") as file:
        assert np.array_equal(file["probabilities"], (levels[0] / 255).astype(np.float16))


def test_probabilities_come_back_class_by_class_unless_damaged(tmp_path):
    levels = np.random.default_rng(0).integers(0, 256, (3, 4, 5, 2), np.uint8)
    grid, mask = Geometry((3, 4, 5), AFFINE), epath.Path(tmp_path / "m.nii.gz")
    assert io.read_class_probabilities(mask, grid, 2) is None
    io.write_probabilities(path := tmp_path / "m.probabilities.nii.gz", levels, grid)
    assert np.array_equal(np.stack(list(io.read_class_probabilities(mask, grid, 2)), -1), levels)
    with pytest.raises(InputError, match="not what predict writes for this mask and 3 classes"):
        next(io.read_class_probabilities(mask, grid, 3))
    data = bytearray(gzip.compress(gzip.decompress(path.read_bytes()), compresslevel=0))
    data[-20] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="CRC"):
        list(itertools.islice(io.read_class_probabilities(mask, grid, 2), 2))
