import re
import shutil
import zipfile

import numpy as np
import pydicom
import pytest
from dicom_files import item, square, write_contours, write_enhanced, write_scan
from etils import epath
from ruamel.yaml import YAML

from raunet_jax import io
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Scan
from raunet_jax.data.class_table import class_table
from raunet_jax.data.dataset import list_source
from raunet_jax.data.discovery.describe_folder import describe_folder
from raunet_jax.data.discovery.dicom_readings import dicom_readings
from raunet_jax.data.discovery.find_inputs import find_inputs
from raunet_jax.data.discovery.propose_series import patient_folders, propose_series
from raunet_jax.data.sources.dicom_export import dicom_truths, list_dicom
from raunet_jax.data.sources.folders import walk

KIDNEY, TUMOUR = [(1, square(1, 7))], [(1, square(2, 4))]
CLASSES = {"background": 0, "kidney": "kidney"}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "export").mkdir()
    return epath.Path(tmp_path / "export")


def scan(folder, value, slices=3, **tags):
    return write_scan(folder, np.full((8, 8, slices), value), prefix=f"IM{value}_", **tags)


def content(listing, settings):
    """Each case's group, the value of its voxels, and how many each class has."""
    classes, found = class_table(settings, listing.classes), {}
    for case in listing.cases:
        image, labels = case.read(classes)
        found[case.name] = case.group, image.array.max(), *np.bincount(labels.ravel())[1:]
    return found


def cases(root, **settings):
    settings = DataSettings(**{"dicom": {}} | settings)
    listing = list_dicom(root, settings)
    assert not listing.problems
    return content(listing, settings)


def problem(root, **settings):
    (text,) = list_dicom(root, DataSettings(**{"dicom": {}} | settings)).problems
    return text


def readings(root):
    return dicom_readings(root, list(walk(root)))


@pytest.mark.parametrize("layout", ["nested", "flat", "zip"])
def test_labels_find_their_series_and_declare_the_classes(root, layout):
    top = root / "all"
    for n, (patient, kidney) in enumerate([("A", "Kidney L"), ("B", "kidney_l")], 1):
        folders = [top / patient / f"s{i}" if layout == "nested" else top for i in range(3)]
        own = {"PatientID": patient, "StudyInstanceUID": f"1.{n}", "FrameOfReferenceUID": f"2.{n}"}
        scan(folders[0], 10 + n, 5, **own)
        sources = scan(folders[1], n, SeriesNumber=3, **own)
        regions = {"Tumör": TUMOUR, kidney: KIDNEY, "iso": [(0, [[1, 1]])], "empty": []}
        write_contours(folders[2] / f"RS{n}", sources, regions)
    if layout == "zip":
        shutil.make_archive(top, "zip", top)
        shutil.rmtree(top)
    names = [f"all/{patient}{'/s1' * (layout == 'nested')}" for patient in "AB"]
    assert cases(root) == {names[0]: ("A", 1, 32, 4), names[1]: ("B", 2, 32, 4)}
    (reading,) = readings(root)
    assert reading.settings == {"dicom": {}}
    assert reading.listing.classes.values == ((0,), ("Kidney L", "kidney_l"), ("Tumör",))
    assert reading.listing.classes.segment_order == ("Kidney L", "kidney_l", "Tumör")
    assert layout == "nested" or not dicom_truths(root, DataSettings(series=2))
    truths = dicom_truths(root, DataSettings())
    assert [each.image for each in truths] == [e.name for e in find_inputs(root, None, 1, series=3)]


def test_raters_are_chosen_and_files_of_other_structures_are_merged(root):
    for n in (1, 2):
        sources = scan(root / f"p{n}", n, PatientID=f"P{n}")
        for rater, date, rings in (("Lee", "20200101", KIDNEY), ("Kim", "20210101", TUMOUR)):
            tags = {"OperatorsName": rater, "StructureSetDate": date}
            write_contours(root / f"{rater}/{n}.dcm", sources, {"kidney": rings}, **tags)
    first, *_ = list_dicom(root, DataSettings(dicom={})).problems
    assert all(word in first for word in ("Lee", "Kim", "data.dicom.labels", "data.dicom.newest"))
    assert cases(root, dicom={"labels": "lee"})["p1"] == ("P1", 1, 36)
    assert cases(root, dicom={"labels": "Kim\\*"}) == cases(root, dicom={"newest": True})
    assert sorted(each.settings["dicom"]["labels"] for each in readings(root)) == ["Kim", "Lee"]
    with pytest.raises(InputError, match=r"'?\"Ng\" fits no label file.*Lee"):
        cases(root, dicom={"labels": "Ng"})
    write_contours(root / "Lee/more.dcm", sources, {"tumour": TUMOUR})
    assert cases(root, dicom={"labels": "Lee/*"})["p2"] == ("P2", 2, 32, 4)


def test_a_prediction_beside_the_labels_is_not_taken_for_them(root):
    sources = scan(root / "ct", 1)
    write_contours(root / "a", sources, {"kidney": KIDNEY})
    write_contours(root / "b", sources, {"kidney": TUMOUR}, ManufacturerModelName="raunet-jax")
    assert cases(root, dicom={"newest": True})["ct"][-1] == 36
    others = scan(root / "new", 2, PatientID="P2")
    write_contours(root / "c", others, {"kidney": KIDNEY}, ManufacturerModelName="raunet-jax")
    assert list(cases(root, dicom={"skip_unpaired": True})) == ["ct"]


def test_a_structure_that_only_an_older_version_has_is_named(root):
    sources = scan(root / "ct", 1)
    write_contours(root / "a", sources, {"kidney": KIDNEY, "tumour": TUMOUR}, SeriesNumber=1)
    write_contours(root / "b", sources, {"kidney": KIDNEY}, SeriesNumber=2)
    (note,) = list_dicom(root, DataSettings(dicom={"newest": True})).notes
    assert note.startswith("Passed over tumour where only an older")


def test_no_input_is_called_by_a_patients_name(root):
    for value, name in enumerate(["Doe^Jane", "Roe^Rick"]):
        scan(root / "cd", value, PatientID="", PatientName=name)
    names = [each.name for each in find_inputs(root, None, 1)]
    assert len(set(names)) == 2
    assert all(re.fullmatch("cd/patient-[0-9a-f]{12}", name) for name in names)


def test_what_lies_beside_a_series_is_told_apart(root, tmp_path):
    """Another patient's zip with the same names and sizes, a zip of papers, and a suffix."""
    same = {f"{key}UID": "1.2.3" for key in ("StudyInstance", "SeriesInstance", "SOPInstance")}
    scan(root / "a.dicom", 1, FrameOfReferenceUID="1.2", **same)
    scan(tmp_path / "made/a.dicom", 2, PatientID="P2", FrameOfReferenceUID="1.2", **same)
    shutil.make_archive(str(root / "b"), "zip", tmp_path / "made")
    with zipfile.ZipFile(root / "papers.zip", "w", zipfile.ZIP_BZIP2) as papers:
        papers.writestr("report.pdf", "text")
    assert [each.name for each in find_inputs(root, None, 1)] == ["a.dicom", "b"]


def test_a_stamp_follows_the_series_below_its_scouts(root):
    scan(root / "p", 1, slices=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    scan(root / "p/series", 1)
    before = io.stamp(root / "p")
    scan(root / "p/series", 2)
    assert io.stamp(root / "p") != before


@pytest.mark.parametrize("lost", ["ct", "RS"])
def test_what_is_unpaired_is_refused_or_counted(root, lost):
    for n in (1, 2):
        sources = scan(root / f"{n}/ct", n, PatientID=f"P{n}")
        write_contours(root / f"{n}/RS/a", sources, {"kidney": KIDNEY})
    shutil.rmtree(root / "2" / lost)
    assert "data.dicom.skip_unpaired" in problem(root)
    (reading,) = readings(root)
    assert list(cases(root, **reading.settings)) == ["1/ct"]
    assert "Passed over 1 file(s)" in reading.listing.notes[0]


def test_without_a_reference_the_frame_of_reference_and_data_series_decide(root):
    sources = scan(root / "a", 1, FrameOfReferenceUID="1.9")
    write_contours(root / "RS", sources, {"kidney": KIDNEY}, refers=False)
    assert list(cases(root)) == ["a"]
    scan(root / "b", 2, FrameOfReferenceUID="1.9", SeriesNumber=7)
    assert "which of 2 series" in problem(root)
    assert list(cases(root, series=7)) == ["b"]
    data = pydicom.dcmread(root / "RS")
    image = item(ReferencedSOPInstanceUID=sources[1].SOPInstanceUID)
    data.ROIContourSequence[0].ContourSequence[0].ContourImageSequence = [image]
    data.save_as(root / "RS")
    assert list(cases(root)) == ["a"]


def test_labels_go_to_another_series_than_their_own_only_on_request(root, tmp_path):
    scan(root / "arterial", 1, FrameOfReferenceUID="1.9")
    sources = scan(tmp_path / "venous", 2, FrameOfReferenceUID="1.9")
    write_contours(root / "RS", sources, {"kidney": KIDNEY})
    assert "data.dicom.other_series" in list_dicom(root, DataSettings(dicom={})).problems[0]
    (reading,) = readings(root)
    assert reading.settings == {"dicom": {"other_series": True}}
    assert cases(root, **reading.settings) == {"arterial": ("arterial", 1, 36)}


def test_patients_whose_uids_and_ids_were_all_made_alike_keep_their_own_labels(root):
    for n, rings in enumerate([KIDNEY, TUMOUR], 1):
        sources = scan(root / f"p{n}/ct", n, SeriesInstanceUID="1.2", PatientID="X")
        write_contours(root / f"p{n}/RS", sources, {"kidney": rings})
    assert cases(root) == {"p1/ct": ("p1/ct", 1, 36), "p2/ct": ("p2/ct", 2, 4)}


def test_patterns_need_no_setting_where_the_label_names_its_series(root):
    for n, patient in enumerate("AB", 1):
        scan(root / f"{patient}/dicom/study/1", 10 + n, PatientID=patient)
        sources = scan(root / f"{patient}/dicom/study/2", n, PatientID=patient)
        write_contours(root / f"{patient}/RS.DCM", sources, {"kidney": KIDNEY})
    settings = DataSettings(images="{group}/dicom", labels="{group}/RS.dcm", classes=CLASSES)
    assert content(list_source(root, settings), settings) == {"A": ("A", 1, 36), "B": ("B", 2, 36)}


def test_the_truth_of_a_tilted_series_lies_on_its_straightened_prediction(root, tmp_path):
    sources = scan(root / "ct", 1, 6)
    for n, source in enumerate(sources):
        source.ImagePositionPatient[1] += 0.7 * n
        source.save_as(source.filename)
    write_contours(root / "RS", sources, {"kidney": [(4, square(1, 7))]})
    classes = class_table(DataSettings(classes=CLASSES), None)
    grid, mask = io.read_image(root / "ct").geometry, np.zeros((8, 8, 6), np.uint8)
    mask[1:7, 1:7, 4] = 1
    io.write_mask(tmp_path / "ct.nii.gz", mask, grid, classes)
    predicted, straight = io.read_labels(tmp_path / "ct.nii.gz", classes)
    (truth,) = dicom_truths(root, DataSettings())
    assert straight.shape != grid.shape
    assert np.array_equal(truth.labels.read(classes, straight) == 1, predicted == 1)


def write_label(path, image, **options):
    grid = io.read_image(image, **options).geometry
    io.write_image(path, Scan(np.uint8(np.indices(grid.shape)[2, ..., None] > 0), grid))


def test_the_series_that_has_the_size_of_the_labels_is_proposed(root):
    for n in (1, 2):
        own = {"PatientID": f"P{n}", "SeriesNumber": None}
        scan(root / f"dicom/{n}/study/a", 10, 6, SeriesDescription="Thin", **own)
        scan(root / f"dicom/{n}/study/b", n, SeriesDescription="Thick", **own)
        write_label(root / f"labels/{n}.nii", root / f"dicom/{n}/study/b")
    files = list(walk(root))
    assert not readings(root)
    assert not dicom_truths(root, DataSettings())
    assert patient_folders(root, files) == [root / "dicom/1", root / "dicom/2", *files[-2:]]
    layout = {"images": "dicom/{name}", "labels": "labels/{name}.nii"}
    options = propose_series(list_source(root, DataSettings(**layout)).cases)
    assert [each.value for each in options] == ["Thick", "Thin"]


@pytest.mark.parametrize("layout", ["zips", "by patient", "by kind", "converted"])
def test_init_writes_a_config_that_reads_the_export(root, layout):
    for n in range(1, 4):
        top = root / {"by kind": f"images/p{n}/study{n}9"}.get(layout, f"p{n}/dicom")
        scan(top / "s3", 10 + n, 5, PatientID=f"P{n}", SeriesNumber=3)
        sources = scan(top / "s2", n, PatientID=f"P{n}")
        if layout.startswith("by"):
            label = f"labels/p{n}.nii" if layout == "by kind" else f"p{n}/mask.nii"
            write_label(root / label, top / "s2")
            continue
        write_contours(root / f"p{n}/labels.dcm", sources, {"kidney": KIDNEY, "tumour": TUMOUR})
        if layout == "zips":
            shutil.make_archive(top, "zip", top)
        else:
            io.write_image(root / f"p{n}/image.nii", io.read_image(top / "s2"))
        shutil.rmtree(top)
    settings = DataSettings(**YAML(typ="safe").load(describe_folder(root).data_yaml)["data"])
    counts = (128,) if layout.startswith("by") else (32, 4)
    found = content(list_source(root, settings), settings)
    assert [own[1:] for own in found.values()] == [(n, *counts) for n in range(1, 4)]


def test_a_data_set_of_files_that_are_each_a_volume(root):
    for name in "ab":
        write_enhanced(root / f"{name}.dcm", range(6))
        write_label(root / f"{name}_seg.nii", root / f"{name}.dcm")
    classes = {"background": 0, "all": 1}
    settings = DataSettings(images="{name}.dcm", labels="{name}_seg.nii", classes=classes)
    found = content(list_source(root, settings), settings)
    assert {name: own[-1] for name, own in found.items()} == {"a": 10000, "b": 10000}
