"""Exports as a PACS or a CD leaves them: what is read, and what `predict` is asked for."""

import shutil
import tempfile

import numpy as np
import pytest
from dicom_files import PIXELS, write_enhanced, write_file, write_scan
from etils import epath
from pydicom import uid

from raunet_jax import io
from raunet_jax.core.errors import InputError
from raunet_jax.data.discovery.find_inputs import find_inputs
from raunet_jax.data.sources.passed_over import PassedOver

CORONAL = [1, 0, 0, 0, 0, -1]


def write(folder, value, slices=3, **tags):
    """A series that is known by the `value` of its voxels."""
    return write_scan(folder, np.full((5, 4, slices), value), prefix=f"IM{value}_", **tags)


def write_clutter(folder):
    write(folder, 90, 1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], orientation=CORONAL)
    write(folder, 91, SeriesDescription="localizer_3plane", Modality="MR")
    write_file(folder / "dose", PIXELS[0], SOPClassUID=uid.SecondaryCaptureImageStorage)
    write(folder, 92, 1, SOPClassUID=uid.SecondaryCaptureImageStorage)
    write_file(folder / "report", SOPClassUID=uid.BasicTextSRStorage)
    write_file(folder / "DIRFILE", SOPClassUID=uid.MediaStorageDirectoryStorage)
    for name in ("DICOMDIR", "AUTORUN.INF", "viewer.exe", "VERSION", "logo.png"):
        (folder / name).write_text("x")


def zipped(folder):
    path = shutil.make_archive(folder, "zip", folder)
    shutil.rmtree(folder)
    return epath.Path(path)


@pytest.fixture(params=["folder", "zip", "bucket"])
def pack(request):
    def in_a_bucket(folder):
        top = request.getfixturevalue("bucket") / folder.name
        for file in folder.iterdir():
            (top / file.name).write_bytes(file.read_bytes())
        return top

    return {"folder": lambda folder: folder, "zip": zipped, "bucket": in_a_bucket}[request.param]


def predicted(path, series=None, passed=None):
    """The value and the number of slices of each input."""
    inputs = find_inputs(path, None, 1, series=series, passed=passed)
    arrays = {each.name: io.read_image(each.paths, series=series).array for each in inputs}
    return {name: (*np.unique(array).tolist(), array.shape[2]) for name, array in arrays.items()}


def test_a_series_among_clutter(tmp_path, pack, monkeypatch):
    write_clutter(tmp_path / "ct")
    write(tmp_path / "ct", 7)
    shutil.copy(tmp_path / "ct/IM7_1", tmp_path / "ct/IM7_1 (copy)")
    path, passed = pack(tmp_path / "ct"), PassedOver()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "nowhere"))
    assert predicted(path, passed=passed) == {"ct": (7, 3)}
    assert "9 file(s) that are DICOM but no scan" in str(passed.lines())
    slices = io.read_image(path).geometry.dicom_slices
    assert [each.file.header.InstanceNumber for each in slices] == [1, 2, 3]


def test_several_series_are_listed_and_chosen(tmp_path, pack):
    write(tmp_path / "ct", 1, SeriesNumber=4, SeriesDescription="Arterial 1mm")
    write(tmp_path / "ct", 2, 5, SeriesNumber=12, SeriesDescription="Venous  1mm")
    path = pack(tmp_path / "ct")
    listed = r"data.series=12`:\n  series 4, .Arterial 1mm.: CT of 5x4x3\n  series 12, .*5x4x5"
    with pytest.raises(InputError, match=f"mixes 2 DICOM series. .*{listed}"):
        predicted(path)
    assert predicted(path, 4) == predicted(path, "4") == predicted(path, "art*") == {"ct": (1, 3)}
    assert predicted(path, "venous 1mm") == {"ct": (2, 5)}
    for wanted, count in (("*1mm", 2), (5, "none")):
        with pytest.raises(InputError, match=f"fits {count} of them"):
            predicted(path, wanted)


@pytest.mark.parametrize("alike", [{}, {"SeriesInstanceUID": "1.2.3"}], ids=["own", "same UID"])
def test_each_patient_gets_a_mask(tmp_path, pack, alike):
    write(tmp_path / "all", 1, PatientID="../A", **alike)
    write(tmp_path / "all", 2, PatientID="B", heights=[6, 8, 10], SeriesNumber=3, **alike)
    path = pack(tmp_path / "all")
    assert predicted(path) == predicted(path, 3) == {"all/A": (1, 3), "all/B": (2, 3)}
    assert len({io.stamp(each.paths[0]) for each in find_inputs(path, None, 1)}) == 2
    with pytest.raises(InputError, match="2 patients"):
        io.read_image(path, series=3)


def test_patients_without_ids_are_told_apart_by_their_studies(tmp_path):
    for value in (1, 2):
        write(tmp_path / "all", value, PatientID="", PatientName="Anonymous", SeriesNumber=value)
    assert predicted(tmp_path / "all", 1) == {"all/study_1": (1, 3), "all/study_2": (2, 3)}


def test_a_nested_export(tmp_path):
    write_clutter(tmp_path / "cd")
    write_clutter(tmp_path / "cd/A/study/1")
    write(tmp_path / "cd/A/study/2", 1, StudyInstanceUID="1.5")
    write(tmp_path / "cd/A/study/3", 2, StudyInstanceUID="1.5", SeriesNumber=3)
    write(tmp_path / "cd/B/study/2", 3, PatientID="B")
    write(tmp_path / "cd/B/study/2/later", 4, PatientID="C")
    others = {"B/study/2": (3, 3), "B/study/2/later": (4, 3)}
    assert predicted(tmp_path / "cd") == {"A/study/2": (1, 3), "A/study/3": (2, 3), **others}
    assert predicted(tmp_path / "cd", 3) == {"A/study/3": (2, 3), **others}
    assert predicted(tmp_path / "cd/B/study/2") == {"2": (3, 3), "later": (4, 3)}
    assert io.read_image(tmp_path / "cd/A", series=3).array.max() == 2


def test_a_series_that_is_spread_over_folders_is_one_and_its_copy_another(tmp_path):
    write(tmp_path / "a/ct/0", 1, 6)
    shutil.copytree(tmp_path / "a/ct/0", tmp_path / "b/0")
    shutil.copytree(tmp_path / "a/ct/0", tmp_path / "b/1")
    (tmp_path / "a/ct/1").mkdir()
    for n in (3, 4, 5):
        shutil.move(tmp_path / f"a/ct/0/IM1_{n}", tmp_path / "a/ct/1")
    assert predicted(tmp_path / "a") == {"ct": (1, 6)}
    write(tmp_path / "a/ct/1", 2, SeriesNumber=3)
    assert predicted(tmp_path / "a") == {"ct": (1, 6), "ct/1": (2, 3)}
    assert predicted(tmp_path / "b") == {"0": (1, 6), "1": (1, 6)}
    assert predicted(zipped(tmp_path / "b")) == {"b": (1, 6)}


def test_a_zip_beside_its_unpacked_files_is_passed_over(tmp_path):
    write(tmp_path / "ct", 1)
    shutil.make_archive(tmp_path / "ct", "zip", tmp_path / "ct")
    assert predicted(tmp_path) == {"ct": (1, 3)}


def test_a_damaged_zip_fails_alone(tmp_path):
    write(tmp_path / "a", 1)
    (tmp_path / "b.zip").write_bytes(
        zipped(shutil.copytree(tmp_path / "a", tmp_path / "b")).read_bytes()[:-30]
    )
    good, bad = find_inputs(tmp_path, None, 1)
    assert io.read_image(good.paths).array.max() == 1
    with pytest.raises(InputError, match=r"b\.zip: cannot be read"):
        io.read_image(bad.paths)


def test_zeros_are_not_parsed_as_fields(tmp_path):
    write(tmp_path, 1)
    with (tmp_path / "IM1_1").open("ab") as file:
        file.truncate(2**30)  # Parsing them would take minutes.
    assert io.read_image(tmp_path).array.shape == (5, 4, 3, 1)
    with (tmp_path / "lost.dcm").open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(InputError, match=r"lost\.dcm: cannot be read"):
        io.read_image(tmp_path)


def test_files_that_are_each_a_volume(tmp_path):
    (tmp_path / "mr").mkdir()
    write_enhanced(tmp_path / "mr/a.dcm", range(6))
    assert [each.name for each in find_inputs(tmp_path, None, 1)] == ["mr"]
    write_enhanced(tmp_path / "mr/b.DCM", range(4))
    inputs = find_inputs(tmp_path / "mr", None, 1) + find_inputs(tmp_path / "mr/a.dcm", None, 1)
    depths = [(each.name, io.read_image(each.paths).array.shape[2]) for each in inputs]
    assert depths == [("a", 6), ("b", 4), ("a", 6)]
    inputs = find_inputs(zipped(tmp_path / "mr"), None, 1)
    assert [(e.name, io.read_image(e.paths).array.shape[2]) for e in inputs] == [
        ("mr/a", 6),
        ("mr/b", 4),
    ]


def test_a_mask_with_the_header_of_its_slice_is_no_copy_of_it(tmp_path):
    for value in (1, 2):
        write(tmp_path, value, SeriesInstanceUID="1.2", SOPInstanceUID="1.3")
    with pytest.raises(InputError, match="3 slices repeat"):
        io.read_image(tmp_path)


def test_one_slice_is_no_volume(tmp_path):
    write(tmp_path, 1)
    with pytest.raises(InputError, match=r"IM1_0: is DICOM.*Give the folder"):
        find_inputs(tmp_path / "IM1_0", None, 1)


def test_the_picture_that_shows_where_a_reformat_lies_is_passed_over(tmp_path):
    series = {"SeriesInstanceUID": "1.2.3"}
    write(tmp_path, 1, ImageType=["DERIVED", "PRIMARY", "REFORMATTED"], **series)
    write(tmp_path, 2, 1, ImageType=["DERIVED", "SECONDARY"], orientation=CORONAL, **series)
    assert list(predicted(tmp_path).values()) == [(1, 3)]


@pytest.mark.parametrize(
    "gaps", [[2, 2, 2, 4, 4, 4], [5, 5, 5, 1, 2, 2, 2], [2, 2, 2, 6, 6, 6, 2, 2, 2]], ids=str
)
def test_several_steps_are_resampled_to_the_finest(tmp_path, gaps):
    heights = np.cumsum([0, *gaps])
    write_scan(tmp_path, np.broadcast_to(100 * heights, (5, 4, len(heights))), heights=heights)
    scan = io.read_image(tmp_path)
    assert scan.geometry.spacing == (0.75, 0.5, 2)
    assert np.array_equal(scan.array[0, 0, :, 0], 100 * np.arange(0, heights[-1] + 1, 2))
    assert len(scan.geometry.dicom_slices) == len(heights)


@pytest.mark.parametrize("lost", [[3], [10], [3, 4], [2, 4], [1, 3, 5], [7], [6]], ids=str)
def test_slices_that_are_missing_from_two_steps_are_refused(tmp_path, lost):
    write(tmp_path, 1, 15, heights=np.cumsum([0] + [2] * 7 + [4] * 7))
    for n in lost:
        (tmp_path / f"IM1_{n}").unlink()
    with pytest.raises(InputError, match="slices are missing"):
        io.read_image(tmp_path)
