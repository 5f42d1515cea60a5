import numpy as np
import pydicom
import pytest
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian

from raunet_jax import io
from raunet_jax.core.errors import InputError

PIXELS = np.random.default_rng(0).integers(0, 4000, (6, 40, 50), np.uint16)
NAMES = ["c", "f", "a", "e", "b", "d"]


def write_slice(folder, index, name=None, step=(0, 0, 2), **changes):
    data = pydicom.Dataset()
    data.file_meta = pydicom.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    data.set_pixel_data(PIXELS[index], "MONOCHROME2", 16)
    tags = {
        "SOPClassUID": CTImageStorage,
        "SeriesInstanceUID": "1.2.3",
        "InstanceNumber": 9 - index,
        "ImagePositionPatient": (np.array([10, 20, -30]) + np.multiply(step, index)).tolist(),
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [0.5, 0.75],
        "SliceThickness": 3,
        "RescaleIntercept": -1024,
        "RescaleSlope": 1,
    }
    data.update(tags | changes)
    data.save_as(folder / (name or NAMES[index]), enforce_file_format=True)


@pytest.fixture
def series(tmp_path):
    for index in range(6):
        write_slice(tmp_path, index)
    (tmp_path / "notes.txt").write_text("not a slice")
    (tmp_path / "._a").write_bytes(bytes(128) + b"DICM")
    return tmp_path


def test_slices_are_ordered_and_spaced_by_position(series):
    assert io.kind(series) == "volume"
    assert len(io.stamp(series).splitlines()) == 6
    scan = io.read_image(series)
    assert scan.array.dtype == np.int16
    assert np.array_equal(scan.array[..., 0], PIXELS.T.astype(int) - 1024)
    expected = [[-0.75, 0, 0, -10], [0, -0.5, 0, -20], [0, 0, 2, -30], [0, 0, 0, 1]]
    assert np.allclose(scan.geometry.affine, expected)


def test_a_tilted_gantry_shears_the_affine(tmp_path):
    for index in range(6):
        write_slice(tmp_path, index, ImageOrientationPatient=[1, 0, 0, 0, 0.96, -0.28])
    axes = io.read_image(tmp_path).geometry.affine[:3, :3]
    assert np.allclose(axes, [[-0.75, 0, 0], [0, -0.48, 0], [0, -0.14, 2]])


@pytest.mark.parametrize(("slope", "dtype"), [(0.25, np.float32), (100, np.int32)])
def test_each_slice_keeps_its_own_slope(series, slope, dtype):
    write_slice(series, 3, RescaleSlope=slope)
    array = io.read_image(series).array[..., 0]
    assert array.dtype == dtype
    assert np.array_equal(array, PIXELS.T * np.array([1, 1, 1, slope, 1, 1]) - 1024)


@pytest.mark.parametrize("index", [1, 2, 4])
def test_missing_slices_are_refused(series, index):
    (series / NAMES[index]).unlink()
    with pytest.raises(InputError, match=rf"missing.* 2 to 4 mm, the widest after slice {index} "):
        io.read_image(series)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"SeriesInstanceUID": "1.2.4"}, "mixes 2 DICOM series"),
        ({"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}, "different size or orientation"),
        ({}, "4D series"),
    ],
)
def test_a_stray_slice_is_refused(series, changes, cause):
    write_slice(series, 2, "stray", **changes)
    with pytest.raises(InputError, match=cause):
        io.read_image(series)


@pytest.mark.parametrize("size", [300, 3000])
def test_a_truncated_slice_is_named(series, size):
    (series / "e").write_bytes((series / "e").read_bytes()[:size])
    with pytest.raises(InputError, match="/e: cannot be read"):
        io.read_image(series)
