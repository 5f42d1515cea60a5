import re

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError

LPS_TO_RAS = np.diag([-1, -1, 1, 1])
REFUSED = {
    "nibabel/example4d.nii.gz": "4D series",
    "nibabel/example_nifti2.nii.gz": "4D series",
    "nibabel/functional.nii": "4D series",
    "nibabel/resampled_anat_moved.nii": "153 voxels are NaN",
    "panimg_metaimage/4D_1_1_1_5_UInt8.mha": "4D series",
    "panimg_metaimage/image10x11x12x13.mha": "4D series",
    "pynrrd/test_simple4d_raw.nrrd": "4D series",
}


@pytest.fixture
def formats(real_data):
    return real_data / "formats"


def scans(formats, pattern):
    found = [p for p in formats.glob(pattern) if p.relative_to(formats).as_posix() not in REFUSED]
    assert found
    assert {io.kind(path) for path in found} == {"volume"}
    return [(path, io.read_image(path)) for path in found]


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_refusals(formats, name, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        io.read_image(formats / name)


def test_nifti_as_nibabel_reads_it(formats):
    for path, scan in scans(formats, "*/*.nii*"):
        image = nibabel.load(path)
        assert np.array_equal(scan.array[..., 0], image.get_fdata().astype(np.float32)), path
        assert np.array_equal(scan.geometry.affine, image.affine), path


def test_nrrd_as_pynrrd_reads_it(formats):
    for path, scan in scans(formats, "*/*.n[rh][rd][dr]"):
        array, header = nrrd.read(str(path))
        if array.ndim == 2:
            assert scan.geometry.spacing == pytest.approx([*header["spacings"], 1])
        else:
            affine = nibabel.affines.from_matvec(
                header["space directions"][-3:].T, header["space origin"]
            )
            assert np.allclose(scan.geometry.affine, LPS_TO_RAS @ affine), path
        expected = np.moveaxis(array, 0, -1) if array.ndim == 4 else array
        assert np.array_equal(scan.array.squeeze(), expected), path


def test_metaimage_as_its_header_says(formats):
    for path, scan in scans(formats, "*/*.mh[ad]"):
        header = dict(re.findall(r"(\w+) = (.*)", path.read_text("latin-1")))
        sizes = [*map(int, header["DimSize"].split()), 1][:3]
        spacing = [*map(float, header.get("ElementSpacing", "1 1 1").split()), 1][:3]
        assert scan.array.shape == (*sizes, 1), path
        assert np.allclose(scan.geometry.affine, LPS_TO_RAS @ np.diag([*spacing, 1])), path


def test_jpeg_2000_dicom_as_pydicom_reads_it(formats):
    folder = formats / "dicom_ct_totalseg"
    slices = sorted(
        map(pydicom.dcmread, (folder / "series").iterdir()), key=lambda s: s.ImagePositionPatient[2]
    )
    scan = io.read_image(folder / "series")
    assert (scan.array.shape, scan.array.dtype) == ((512, 512, 20, 1), np.int16)
    for index, each in enumerate(slices):
        place = LPS_TO_RAS @ scan.geometry.affine @ [0, 0, index, 1]
        assert np.allclose(place[:3], each.ImagePositionPatient)
    assert np.array_equal(scan.array[..., 7, 0], slices[7].pixel_array.T.astype(int) - 1024)

    stored = np.asarray(nibabel.load(folder / "example_seg_dicom.nii.gz").dataobj)
    classes = ClassTable(("background", "organ"), ((0,), tuple(range(1, 256))))
    labels, _ = io.read_labels(folder / "example_seg_dicom.nii.gz", classes, scan.geometry)
    assert np.array_equal(labels, stored[:, ::-1] > 0)


def test_slicer_segmentations(formats):
    path = formats / "slicerio/SegmentationOverlapping.seg.nrrd"
    layers, header = nrrd.read(str(path))
    names = tuple(header[f"Segment{n}_Name"] for n in range(8))
    classes = ClassTable(("none", *names), ((0,), *zip(names)), segment_order=names)
    like = io.read_image(formats / "slicerio/CTChest4.nrrd").geometry
    assert np.array_equal(io.read_labels(path, classes, like)[0], np.where(layers[1], 8, layers[0]))
    with pytest.raises(InputError, match=r"segments overlap.*overlapping sphere"):
        io.read_values(path)
    path = formats / "slicerio/Segmentation.seg.nrrd"
    assert np.array_equal(io.read_labels(path, classes, like)[0], nrrd.read(str(path))[0])
