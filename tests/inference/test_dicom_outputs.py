"""SEG and RTSTRUCT through `segment_files`, with a stand-in that reads the mask from the pixels."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import CORNER, PIXELS, write_classic, write_enhanced
from etils import epath
from matplotlib.path import Path as Polygon
from pydicom import uid
from scipy import ndimage
from scipy.spatial.transform import Rotation

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.data.label_formats.dicom_labels import DicomLabels
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.io.dicom.write_outlines import outlines
from raunet_jax.workflows.predict import Model

highdicom = pytest.importorskip("highdicom")

BOTH = {"dicom_seg": True, "rtstruct": True}
SEG, RTSTRUCT = "out/ct.seg.dcm", "out/ct.rtstruct.dcm"
NAMES = ("left_kidney", "kidney_tumour", "cyst", "something")
PATIENT = {
    "PatientName": "Doe^Jane",
    "PatientID": "P7",
    "PatientBirthDate": "19600102",
    "PatientSex": "F",
    "StudyInstanceUID": "1.2.840.99.1",
    "FrameOfReferenceUID": "1.2.840.99.2",
    "StudyDate": "20200304",
    "StudyTime": "101112",
    "StudyID": "5",
    "AccessionNumber": "A11",
}
SERIES = "1.2.840.99.3"
TURN = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix()
TILT = Rotation.from_euler("x", 20, degrees=True).as_matrix()
LAYOUTS = {
    "axial": (np.eye(3), (0, 0, 2)),
    "descending": (np.eye(3), (0, 0, -2)),
    "oblique": (TURN, 2 * TURN[:, 2]),
    "tilted gantry": (TILT, (0, 0, 2)),
}

# Slices, rows and columns. 27 x 31 pixels do not fill whole bytes. The cyst is absent.
LABELS = np.zeros((7, 27, 31), np.uint8)
LABELS[1:6, 3:20, :22] = 1
LABELS[2:5, 6:11, 5:12] = 2
LABELS[3, 8, 8] = LABELS[5, 26, 30] = 1
LABELS[2:4, 13:16, 7:19] = 0
LABELS[4:, 22:, 3:9] = 4


@dataclass
class ReadsPixels:
    classes: ClassTable
    rank: int = 3
    channels: int = 1

    def __call__(self, scan, *, probabilities=False):
        labels = np.rint((scan.array[..., 0] + 1024) / 1000).astype(np.uint8)
        return Segmentation(labels, None, scan.geometry, self.classes)


def model(names=NAMES, colours=()):
    classes = ClassTable(("background", *names), tuple((n,) for n in range(len(names) + 1)))
    return Model(ReadsPixels(classes), None, dict(colours), lambda: "model")


def series(labels=LABELS, layout="axial", steps=None, folder="in/ct", **tags):
    """Writes a file for each slice, and returns their headers."""
    turn, step = LAYOUTS[layout]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for k, plane in enumerate(labels):
        position = CORNER + np.multiply(step, steps[k] if steps else k)
        own = {
            "ImagePositionPatient": position.round(6).tolist(),
            "ImageOrientationPatient": turn.T[:2].round(8).ravel().tolist(),
            "SOPInstanceUID": f"{SERIES}.{k + 1}",
            "SeriesInstanceUID": SERIES,
            "Modality": "CT",
        }
        write_classic(f"{folder}/{k}.dcm", plane * np.uint16(1000), **PATIENT | own | tags)
    return [pydicom.dcmread(f"{folder}/{k}.dcm") for k in range(len(labels))]


def predict(source="in", names=NAMES, **options):
    model(names).segment_files(source, "out", **BOTH | options)
    return highdicom.seg.segread(SEG), pydicom.dcmread(RTSTRUCT)


def seg_labels(seg, slices):
    uids = [each.SOPInstanceUID for each in slices]
    return seg.get_pixels_by_source_instance(
        uids, combine_segments=True, assert_missing_frames_are_empty=True
    )


def filled(polygon, shape):
    """The pixels whose centres are inside. They are moved a little, off any keyhole's channel."""
    centres = np.indices(shape).reshape(2, -1).T + np.array([0.003, 0.007])
    return Polygon(polygon).contains_points(centres).reshape(shape)


def rtstruct_labels(rtstruct, slices):
    shape = slices[0].Rows, slices[0].Columns
    labels, uids = np.zeros((len(slices), *shape), int), [each.SOPInstanceUID for each in slices]
    for roi in rtstruct.ROIContourSequence:
        for contour in roi.get("ContourSequence", []):
            k = uids.index(contour.ContourImageSequence[0].ReferencedSOPInstanceUID)
            to_pixels = highdicom.spatial.ReferenceToPixelTransformer(
                slices[k].ImagePositionPatient,
                slices[k].ImageOrientationPatient,
                slices[k].PixelSpacing,
                round_output=False,
            )
            points = to_pixels(np.reshape(contour.ContourData, (contour.NumberOfContourPoints, 3)))
            assert np.abs(points[:, 2]).max() < 1e-3
            labels[k] += filled(points[:, 1::-1], shape) * roi.ReferencedROINumber
    return labels


def assert_valid():
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy, from dicom3tools")
    for path, kind in ((SEG, "Segmentation"), (RTSTRUCT, "RTStructureSet")):
        said = subprocess.run(["dciodvfy", path], capture_output=True).stderr.decode("latin-1")
        assert kind in said.splitlines()
        assert [line for line in said.splitlines() if "Error" in line] == []


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_both_hold_the_mask_on_the_slices_that_it_came_from(layout):
    slices = series(layout=layout)
    seg, rtstruct = predict()
    np.testing.assert_array_equal(seg_labels(seg, slices), LABELS)
    np.testing.assert_array_equal(rtstruct_labels(rtstruct, slices), LABELS)
    positions = {each.SOPInstanceUID: each.ImagePositionPatient for each in slices}
    for frame in seg.PerFrameFunctionalGroupsSequence:
        image = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        assert frame.PlanePositionSequence[0].ImagePositionPatient == positions[image]
    assert_valid()


def test_a_seg_lies_where_itk_puts_an_oblique_series():
    series(layout="oblique")
    volume = predict()[0].get_volume(combine_segments=True)
    scan = sitk.ReadImage([f"in/ct/{k}.dcm" for k in range(len(LABELS))])
    indices = np.argwhere(volume.array)
    points = volume.map_indices_to_reference(indices).tolist()
    found = np.array([scan.TransformPhysicalPointToContinuousIndex(p)[::-1] for p in points])
    np.testing.assert_allclose(found, found.round(), atol=1e-3)
    assert len(found) == np.count_nonzero(LABELS)
    assert (LABELS[*found.round().astype(int).T] == volume.array[*indices.T]).all()


@pytest.mark.parametrize("layout", ["oblique", "tilted gantry"])
def test_both_are_read_back_as_labels(layout):
    series(layout=layout)
    predict()
    grid = io.read_image("in/ct").geometry
    for path in (SEG, RTSTRUCT):
        labels = DicomLabels(epath.Path(path)).read(model().classes, grid)
        np.testing.assert_array_equal(labels.T, LABELS)


def test_a_zip_is_predicted_into_a_bucket(bucket):
    slices = series()
    for _ in range(2):
        zipped = shutil.make_archive("ct", "zip", "in/ct")
        model().segment_files(zipped, bucket, per_structure=True, **BOTH)
    seg = highdicom.seg.segread((bucket / "ct.seg.dcm").read_bytes())
    np.testing.assert_array_equal(seg_labels(seg, slices), LABELS)
    assert io.read_values(bucket / "ct/something.nii.gz").counts()[1] == np.sum(LABELS == 4)


def test_uneven_steps_get_a_frame_and_contours_on_each_original_slice():
    slices = series(steps=[0, 1, 2, 3, 5, 7, 9])
    seg, rtstruct = predict()
    np.testing.assert_array_equal(seg_labels(seg, slices), LABELS)
    np.testing.assert_array_equal(rtstruct_labels(rtstruct, slices), LABELS)
    assert_valid()


def test_the_frames_of_an_enhanced_file_are_referred_to_by_number():
    Path("in/ct").mkdir(parents=True)
    order = [3, 0, 5, 1, 4, 2]
    write_enhanced("in/ct/all.dcm", order, SOPInstanceUID=SERIES + ".1", Modality="CT", **PATIENT)
    seg, rtstruct = predict()
    found = seg.get_pixels_by_source_frame(SERIES + ".1", range(1, 7), combine_segments=True)
    np.testing.assert_array_equal(found, np.rint(PIXELS[order] / 1000))
    for contour in rtstruct.ROIContourSequence[3].ContourSequence:
        frame = contour.ContourImageSequence[0].ReferencedFrameNumber
        assert set(contour.ContourData[2::3]) == {CORNER[2] + 2 * order[frame - 1]}
    assert_valid()


@pytest.mark.parametrize("labels", [0 * LABELS, LABELS[3:4], 0 * LABELS + 1])
@pytest.mark.parametrize("names", [NAMES, NAMES[:1]])
def test_masks_that_are_empty_or_full_or_of_one_slice(labels, names):
    labels = labels.clip(max=len(names))
    slices = series(labels)
    seg, rtstruct = predict(names=names)
    np.testing.assert_array_equal(seg_labels(seg, slices), labels)
    np.testing.assert_array_equal(rtstruct_labels(rtstruct, slices), labels)
    assert_valid()


def test_both_belong_to_the_patient_and_say_what_made_them():
    slices = series()
    model(colours={"something": "#ff8000"}).segment_files("in", "out", **BOTH)
    seg, rtstruct = highdicom.seg.segread(SEG), pydicom.dcmread(RTSTRUCT)
    for dataset in (seg, rtstruct):
        assert {key: dataset.get(key) for key in PATIENT} == PATIENT
        assert dataset.ContentQualification == "RESEARCH"
    study = rtstruct.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0]
    (of_seg,), (of_rtstruct,) = seg.ReferencedSeriesSequence, study.RTReferencedSeriesSequence
    assert of_seg.SeriesInstanceUID == of_rtstruct.SeriesInstanceUID == SERIES
    for listed in (of_seg.ReferencedInstanceSequence, of_rtstruct.ContourImageSequence):
        assert [each.ReferencedSOPInstanceUID for each in listed] == [
            each.SOPInstanceUID for each in slices
        ]

    kidney, tumour, *_ = segments = seg.SegmentSequence
    rois = rtstruct.StructureSetROISequence
    assert [s.SegmentLabel for s in segments] == [r.ROIName for r in rois] == list(NAMES)
    assert {s.SegmentAlgorithmType for s in segments} == {"AUTOMATIC"}
    assert {r.ROIGenerationAlgorithm for r in rois} == {"AUTOMATIC"}
    observed = rtstruct.RTROIObservationsSequence[0].RTROIIdentificationCodeSequence
    for (kind,) in (kidney.SegmentedPropertyTypeCodeSequence, observed):
        assert (kind.CodeValue, kind.CodingSchemeDesignator) == ("64033007", "SCT")
        assert kind.SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning == "Left"
    assert tumour.AnatomicRegionSequence[0].CodeMeaning == "Kidney"
    assert rtstruct.ROIContourSequence[3].ROIDisplayColor == [255, 128, 0]
    shown = highdicom.color.CIELabColor.from_dicom_value(segments[3].RecommendedDisplayCIELabValue)
    np.testing.assert_allclose(shown.to_rgb(clip=True), (255, 128, 0), atol=1)


@pytest.mark.parametrize(
    ("charset", "patient", "name"),
    [
        ("ISO_IR 100", "Müller^Jörg", "Niere außen"),
        ("ISO_IR 100", "Müller^Jörg", "腎臓"),
        ("ISO_IR 144", "Иванов^Иван", "kidney"),
        ("GB18030", "Wang^XiaoDong=王^小东", "kidney"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", "Niere außen"),
    ],
)
def test_names_in_any_script_are_kept(charset, patient, name):
    series(SpecificCharacterSet=charset, PatientName=patient)
    seg, rtstruct = predict(names=(name, *NAMES[1:]))
    assert str(seg.PatientName) == str(rtstruct.PatientName) == patient
    assert (
        seg.SegmentSequence[0].SegmentLabel == rtstruct.StructureSetROISequence[0].ROIName == name
    )
    assert_valid()


def test_class_names_that_dicom_cannot_hold_stay_distinct():
    series()
    names = ("é腎" * 40 + "a", "é腎" * 40 + "b", "a\\b\nc", "a/b c")
    seg, rtstruct = predict(names=names)
    labels = [each.SegmentLabel for each in seg.SegmentSequence]
    assert labels == [each.ROIName for each in rtstruct.StructureSetROISequence]
    assert labels[2:] == ["a/b c", "a/b c-4"]
    assert len(set(labels)) == 4
    assert seg.SegmentSequence[1].SegmentDescription == names[1]
    assert_valid()


@pytest.mark.filterwarnings("ignore:Invalid value", "ignore:The value length")
@pytest.mark.parametrize(
    "tags",
    [
        {key: None for key in PATIENT if "UID" not in key},
        {"PatientBirthDate": "XXXX", "PatientSex": "U", "StudyTime": "1:2", "StudyID": "x" * 20},
        {"PatientAge": "60", "PatientIdentityRemoved": "YES", "LossyImageCompression": "01"},
    ],
)
def test_what_an_anonymiser_left_out_or_spoilt_gives_valid_files(tags):
    slices = series(**tags)
    seg, _ = predict()
    np.testing.assert_array_equal(seg_labels(seg, slices), LABELS)
    assert_valid()


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_weight_that_is_no_number_is_left_out():
    series(PatientWeight="70.5")
    for path in Path("in/ct").iterdir():
        path.write_bytes(path.read_bytes().replace(b"70.5", b"70,5"))
    assert all("PatientWeight" not in dataset for dataset in predict())


@pytest.mark.parametrize(
    "tags",
    [{"FrameOfReferenceUID": None}, {"StudyInstanceUID": None}, {"SOPInstanceUID": "1.2.840.9"}],
)
def test_a_series_that_lacks_a_uid_gets_both_and_a_warning(tags, capsys):
    series(**tags)
    seg, rtstruct = predict()
    assert f"has no {next(iter(tags))}" in capsys.readouterr().err
    assert seg.FrameOfReferenceUID == rtstruct.FrameOfReferenceUID
    assert seg.StudyInstanceUID == rtstruct.StudyInstanceUID
    volume = seg.get_volume(combine_segments=True).array
    assert np.bincount(volume.ravel())[1:].tolist() == np.bincount(LABELS.ravel())[1:].tolist()
    assert_valid()


def test_uids_change_with_the_result_and_only_then():
    def uids(**options):
        pair = predict(overwrite=True, **options)
        return {each[key].value for each in pair for key in ("SOPInstanceUID", "SeriesInstanceUID")}

    series()
    first = uids()
    assert uids() == first
    renamed = uids(names=("right_kidney", *NAMES[1:]))
    series(np.roll(LABELS, 1, axis=0))
    moved = uids()
    series(PatientID="another")
    every = first | renamed | moved | uids()
    assert len(every) == 16
    assert all(uid.UID(each).is_valid for each in every)


def test_a_scan_that_is_not_dicom_is_refused_and_keeps_its_earlier_outputs():
    series()
    nibabel.save(nibabel.Nifti1Image(np.int16(PIXELS) - 1024, np.eye(4)), "in/b.nii.gz")
    with pytest.raises(InputError, match=r"b\.nii\.gz: is not DICOM.*leave out --dicom-seg\.$"):
        model().segment_files("in/b.nii.gz", "out", dicom_seg=True)
    assert not Path("out").exists()
    model().segment_files("in", "out", per_structure=True)
    with pytest.raises(InputError, match=r"(?s)Segmented 1 of 2.*b\.nii\.gz: is not DICOM"):
        model().segment_files("in", "out", **BOTH)
    assert Path(SEG).exists()
    assert Path("out/b/cyst.nii.gz").exists()


@pytest.mark.parametrize("output", ["in", "in/out", "in/ct"])
def test_dicom_outputs_among_the_inputs_are_no_inputs(output):
    series()
    for _ in range(2):
        assert model().segment_files("in", output, per_structure=True, **BOTH) == 1
    assert model().segment_files("in", output) == 1
    assert not list(Path("in").rglob("ct.*.dcm"))


@pytest.mark.parametrize("seed", range(12))
def test_outlines_enclose_just_the_pixels_whatever_the_holes(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 50)), seed % 3)
    mask = noise > np.quantile(noise, 0.1 + seed / 25)
    polygons = outlines(mask)
    assert len(polygons) == ndimage.label(mask, np.ones((3, 3)))[1]
    np.testing.assert_array_equal(sum(filled(each, mask.shape) for each in polygons), mask)
    assert all(mask[*np.rint(each).astype(int).T].all() for each in polygons)


def test_a_contour_may_be_longer_than_64_kilobytes():
    comb = np.zeros((1, 120, 120), np.uint8)
    comb[0, ::4] = comb[0, 1::4, ::2] = comb[0, :, 0] = 1
    slices = series(comb, "oblique")
    _, rtstruct = predict()
    assert rtstruct.ROIContourSequence[0].ContourSequence[0].get_item("ContourData").length > 2**16
    np.testing.assert_array_equal(rtstruct_labels(rtstruct, slices), comb)
    assert_valid()
