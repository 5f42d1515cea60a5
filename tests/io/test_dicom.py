import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import AFFINE, PIXELS, item, write_classic, write_enhanced, write_file
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.tag import Tag

from raunet_jax import io
from raunet_jax.core.errors import InputError

NAMES = ["c", "f", "a", "e", "b", "d"]
HOUNSFIELD = PIXELS.T.astype(int) - 1024
CORONAL = [1, 0, 0, 0, 0, -1]


def write_slice(folder, index, name=None, **changes):
    path = folder / (name or NAMES[index])
    write_classic(path, PIXELS[index], 2 * index, InstanceNumber=9 - index, **changes)


def assert_is_the_volume(folder, values=HOUNSFIELD):
    scan = io.read_image(folder)
    assert np.array_equal(scan.array[..., 0], values)
    assert np.allclose(scan.geometry.affine, AFFINE)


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
    assert io.read_image(series).array.dtype == np.int16
    assert_is_the_volume(series)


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


@pytest.mark.parametrize(
    "tags",
    [
        {"SOPClassUID": uid.RTStructureSetStorage, "SeriesInstanceUID": "1.2.4"},
        {"SOPClassUID": uid.BasicTextSRStorage},
        {"SOPClassUID": "1.2.999.1"},
    ],
    ids=["contours", "report", "private"],
)
def test_objects_that_are_no_images_are_passed_over(series, tags):
    write_file(series / "other.dcm", **tags)
    assert_is_the_volume(series)


def test_contours_without_a_preamble_are_passed_over(series):
    contours = item(SOPClassUID=uid.RTStructureSetStorage, SOPInstanceUID="1.2.5")
    contours.save_as(series / "RS.dcm", implicit_vr=True, little_endian=True)
    assert_is_the_volume(series)


@pytest.mark.filterwarnings("ignore")
def test_a_last_slice_cut_anywhere_is_never_taken_for_no_image(series):
    data = (series / "d").read_bytes()
    for size in range(132, len(data) - PIXELS[0].nbytes + 30, 13):
        (series / "d").write_bytes(data[:size])
        with pytest.raises(InputError, match="/d: cannot be read"):
            io.read_image(series)


def test_a_localiser_is_passed_over_unless_it_is_alone(series):
    scout = {"ImageType": ["DERIVED", "SECONDARY", "LOCALIZER"], "ImageOrientationPatient": CORONAL}
    write_slice(series, 2, "scout", **scout)
    assert_is_the_volume(series)
    for name in NAMES:
        (series / name).unlink()
    assert io.read_image(series).geometry.spacing == (0.75, 0.5, 3)


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(st.permutations(range(6)), st.integers(1, 6))
def test_frames_are_ordered_by_position_within_and_across_files(tmp_path_factory, order, split):
    folder = tmp_path_factory.mktemp("frames")
    write_enhanced(folder / "a", order[:split])
    if order[split:]:
        write_enhanced(folder / "b", order[split:])
    assert_is_the_volume(folder)


def test_each_frame_keeps_its_own_rescale(tmp_path):
    slopes = [1, 0.5, 2, 1, 0.25, 3]
    write_enhanced(tmp_path / "a", [5, 0, 3, 1, 4, 2], slopes)
    assert_is_the_volume(tmp_path, PIXELS.T * np.array(slopes) + np.arange(6))


TURNED = {3: {"PlaneOrientationSequence": [item(ImageOrientationPatient=CORONAL)]}}
ZOOMED = {3: {"PixelMeasuresSequence": [item(PixelSpacing=[0.6, 0.75])]}}


@pytest.mark.parametrize(
    ("order", "changes", "cause"),
    [
        ([0, 1, 2, 0, 1, 2], {}, r"4D series \(3 slices repeat"),
        ([0, 1, 2, 4, 5], {}, "missing.* 2 to 4 mm, the widest after slice 3"),
        (range(6), {"own": TURNED}, "different size or orientation: frame 4 of"),
        (range(6), {"own": ZOOMED}, "different size or orientation: frame 4 of"),
        (range(6), {"own": {3: {"PlanePositionSequence": []}}}, "no ImagePositionPatient"),
        (range(6), {"NumberOfFrames": 5}, "5 frames, and describes 6"),
        (range(6), {"NumberOfFrames": 2**30}, "above the limit"),
    ],
    ids=["two echoes", "gap", "two stacks", "two spacings", "unplaced", "miscounted", "huge"],
)
def test_frames_that_make_no_volume_are_refused(tmp_path, order, changes, cause):
    write_enhanced(tmp_path / "a", order, **changes)
    with pytest.raises(InputError, match=cause):
        io.read_image(tmp_path)


@pytest.mark.parametrize(
    "tags",
    [
        {"SliceThickness": 2},
        {"SpacingBetweenSlices": 2},
        {"GridFrameOffsetVector": [0, 2, 4, 6, 8, 10], "FrameIncrementPointer": Tag(0x3004000C)},
    ],
    ids=lambda tags: next(iter(tags)),
)
def test_a_cone_beam_file_has_the_step_that_it_states(tmp_path, tags):
    write_classic(tmp_path / "a", PIXELS, **tags)
    assert_is_the_volume(tmp_path)


def test_a_negative_step_runs_against_the_normal(tmp_path):
    write_classic(tmp_path / "a", PIXELS[::-1], 10, SpacingBetweenSlices=-2)
    assert_is_the_volume(tmp_path)


@pytest.mark.parametrize(
    ("pixels", "tags", "cause"),
    [
        (PIXELS, {"SliceThickness": None}, "size in millimetres is unknown"),
        (PIXELS[0], {"SliceThickness": None}, "size in millimetres is unknown"),
        (PIXELS, {"PixelSpacing": None}, "no PixelSpacing"),
        (PIXELS, {"FrameIncrementPointer": Tag("FrameTime")}, "4D series.*FrameTime"),
        (PIXELS[0], {"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}, "mosaic.*dcm2niix"),
    ],
)
def test_no_geometry_is_made_up(tmp_path, pixels, tags, cause):
    write_classic(tmp_path / "a", pixels, **tags)
    with pytest.raises(InputError, match=cause):
        io.read_image(tmp_path)


NO_RESCALE = {"RescaleSlope": None, "RescaleIntercept": None}


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, HOUNSFIELD),
        ({"RescaleSlope": 0.5}, PIXELS.T / 2 - 1024),
        ({"Modality": "CT", **NO_RESCALE}, PIXELS.T),
        ({"Modality": "MR", **NO_RESCALE}, 65535 - PIXELS.T),
        ({"Modality": "MR", "RescaleSlope": 1, "RescaleIntercept": 0}, 65535 - PIXELS.T),
        ({"Modality": "MR", "RescaleSlope": 2, "RescaleIntercept": 0}, 2.0 * PIXELS.T),
        ({"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": 0}, PIXELS.T),
    ],
)
def test_monochrome1_inverts_only_what_measures_nothing(tmp_path, tags, expected, compressed):
    tags = {"PhotometricInterpretation": "MONOCHROME1", "SliceThickness": 2, **tags}
    write_classic(tmp_path / "a", PIXELS, **tags)
    if compressed:
        data = pydicom.dcmread(tmp_path / "a")
        data.compress(uid.RLELossless, encoding_plugin="pydicom")
        data.save_as(tmp_path / "a")
    assert_is_the_volume(tmp_path, expected)


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000"])
def test_compressed_frames_keep_their_own_positions_and_rescale(tmp_path, codec):
    order, slopes = [1, 0, 5, 3, 2, 4], [1, 2, 3, 4, 5, 6]
    (tmp_path / "ct").mkdir()
    write_enhanced(tmp_path / "ct/a", order, slopes)
    writer = sitk.ImageFileWriter()
    writer.SetImageIO("GDCMImageIO")
    writer.SetCompressor(codec)
    writer.Execute(sitk.GetImageFromArray(PIXELS[order]), str(tmp_path / "packed.dcm"), True, -1)
    data, packed = pydicom.dcmread(tmp_path / "ct/a"), pydicom.dcmread(tmp_path / "packed.dcm")
    assert packed.file_meta.TransferSyntaxUID.is_compressed
    data.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID
    data["PixelData"] = packed["PixelData"]
    data.save_as(tmp_path / "ct/a")
    assert_is_the_volume(tmp_path / "ct", PIXELS.T * np.array(slopes) + np.arange(6))


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_other_encodings(tmp_path, syntax):
    write_enhanced(tmp_path / "a", range(6))
    data = pydicom.dcmread(tmp_path / "a")
    data.file_meta.TransferSyntaxUID = syntax
    data.save_as(tmp_path / "a")
    assert_is_the_volume(tmp_path)
