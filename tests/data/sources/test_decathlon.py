import json

import nibabel
import numpy as np
import pytest

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.dataset import find_dataset

LABELS = {"background": 0, "organ": 1}
ONE_CASE = ("imagesTr/a_0000.nii.gz", "labelsTr/a.nii.gz")


def find(root, description, **more):
    (root / "dataset.json").write_text(json.dumps(description), encoding="utf-8-sig")
    return find_dataset(DataSettings(root=str(root), split={"validation": []}, **more))


def test_nnunet_channels_classes_and_ignore(touch):
    root = touch(*ONE_CASE, "imagesTr/a_0001.nii.gz", "imagesTr/b_0000.nii.gz", "labelsTr/b.nii.gz")
    labels = {"tumour": "2", "air": 0, "organ": [1], "ignore": 3}
    dataset = find(root, {"channel_names": {"0": "CT", "1": "CT_late"}, "labels": labels})
    (case,) = dataset.train
    assert (case.name, [p.name for p in case.images]) == ("a", ["a_0000.nii.gz", "a_0001.nii.gz"])
    table = dataset.classes
    assert (table.names, table.values) == (("air", "organ", "tumour"), ((0,), (1,), (2,)))
    assert (table.ignore, table.background, dataset.modalities) == ((3,), True, ("ct", "ct"))
    assert ["b_0001" in problem for problem in dataset.problems] == [True]


def test_decathlon_names_that_look_like_channel_numbers(touch):
    root = touch(*(f"{part}Tr/c_000{i}.nii.gz" for part in ("images", "labels") for i in range(2)))
    dataset = find(root, {"modality": {"0": "MRI"}, "labels": {"0": "background", "1": "organ"}})
    assert [case.name for case in dataset.train] == ["c_0000", "c_0001"]
    assert (dataset.modalities, dataset.problems) == (("other",), ())


def test_decathlon_channels_on_the_fourth_axis(draw, tmp_path):
    draw("labelsTr/a.nii.gz")
    (tmp_path / "imagesTr").mkdir()
    array = np.broadcast_to(np.float32([5, 7]), (12, 6, 4, 2))
    nibabel.Nifti1Image(array, np.eye(4)).to_filename(tmp_path / "imagesTr/a.nii.gz")
    dataset = find(tmp_path, {"modality": {"0": "T2", "1": "ADC"}, "labels": LABELS})
    np.testing.assert_array_equal(dataset.train[0].read(dataset.classes)[0].array, array)


def test_labelled_test_images_are_the_test_split(touch):
    root = touch(*ONE_CASE, "imagesTs/a_0000.nii.gz", "imagesTs/b_0000.nii.gz", "labelsTs/a.nii.gz")
    dataset = find(root, {"labels": LABELS})
    assert ([case.name for case in dataset.test], dataset.problems) == (["test/a"], ())


def test_files_that_the_description_lists_itself(touch):
    root = touch("x/ct.nii.gz", "x/gt.nii.gz")
    listed = {"p": {"images": ["x/ct.nii.gz"], "label": "x/gt.nii.gz"}}
    (case,) = find(root, {"labels": LABELS, "dataset": listed}).train
    assert (case.name, case.labels.path) == ("p", root / "x/gt.nii.gz")


def test_the_config_changes_declared_classes(touch):
    root, description = touch(*ONE_CASE), {"labels": LABELS | {"cyst": 2, "ignore": 3}}
    dropped = find(root, description, ignore=[1]).classes
    assert (dropped.names, dropped.ignore) == (("background", "cyst"), (1, 3))
    merged = find(root, description, classes={"background": 0, "all": [1, 2]}).classes
    assert (merged.values, merged.ignore) == (((0,), (1, 2)), (3,))


def test_regions_without_an_order_need_classes(draw, tmp_path):
    for name in ONE_CASE:
        draw(name, [0, 1, 2])
    with pytest.raises(InputError, match=r"(?s)regions.*class_1: 1\n    class_2: 2"):
        find(tmp_path, {"labels": {"background": 0, "kidney": [1, 2], "tumour": 2}})


def test_a_missing_or_broken_description_is_refused(tmp_path):
    settings = DataSettings(root=str(tmp_path))
    with pytest.raises(InputError, match=r"no dataset\.json.*data\.images"):
        find_dataset(settings)
    for text, message in {"{": "not valid", '{"labels": []}': "labels", "{}": "no cases"}.items():
        (tmp_path / "dataset.json").write_text(text)
        with pytest.raises(InputError, match=message):
            find_dataset(settings)


def test_hippocampus(real_data):
    root = real_data / "hippocampus"
    dataset = find_dataset(DataSettings(root=str(root)))
    stored = json.loads((root / "splits_final.json").read_text())[0]
    assert [case.name for case in dataset.validation] == sorted(stored["val"])
    assert (len(dataset.train), len(dataset.validation), dataset.problems) == (168, 40, ())
    assert dataset.classes.names == ("background", "Anterior", "Posterior")
    assert np.unique(dataset.train[0].read(dataset.classes)[1]).tolist() == [0, 1, 2]


def test_each_channel_has_its_own_modality(touch):
    root = touch("labelsTr/a.nii.gz", *(f"imagesTr/a_000{i}.nii.gz" for i in range(3)))
    names = {"2": "noNorm", "0": "CT", "1": "PET"}
    dataset = find(root, {"channel_names": names, "labels": LABELS})
    assert dataset.modalities == ("ct", "other", "unscaled")
