"""No patient, video or test case may reach training, whatever says which they are."""

import json

import pydicom
import pytest
from ruamel.yaml import YAML

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.dataset import find_dataset
from raunet_jax.data.discovery.describe_folder import describe_folder

CLASSES = {"background": 0, "tool": 1}
FLAT = {"images": "images/{name}.png", "labels": "masks/{name}.png"}
SIX = [f"c{number}" for number in range(6)]


@pytest.fixture
def cases(draw, tmp_path):
    """Writes an image and a mask for each name; `{}` in a name is where their folders go."""

    def write(names, suffix="png"):
        for name in names:
            for kind in ("images", "masks"):
                draw(f"{name.format(kind) if '{}' in name else f'{kind}/{name}'}.{suffix}")
        return tmp_path

    return write


@pytest.fixture
def nnunet(touch):
    def write(parts, folder="", **described):
        for part, names in parts.items():
            touch(*(f"{folder}images{part}/{n}_0000.nii" for n in names))
            root = touch(*(f"{folder}labels{part}/{n}.nii" for n in names)) / folder
        (root / "dataset.json").write_text(json.dumps({"labels": CLASSES, **described}))
        return root

    return write


def find(root, recorded=None, **settings):
    return find_dataset(DataSettings(root=str(root), classes=CLASSES, **settings), recorded)


def after_init(root):
    text = describe_folder(root).data_yaml
    return find_dataset(DataSettings(**YAML(typ="safe").load(text)["data"])), text


def names(dataset):
    assert dataset.problems == ()
    return [[case.name for case in side] for side in dataset.splits.values()]


def groups(dataset):
    return [sorted({case.group for case in side}) for side in dataset.splits.values()]


@pytest.mark.parametrize(
    "folders",
    [
        ("train", "dev", "test"),
        ("train2017", "val2017", "test2017"),
        ("Train_set", "Validation_set", "Test_set"),
        ("entrenamiento", "validación", "prueba"),
        ("训练集", "验证集", "测试集"),
        ("TrainDataset", "validset", "testA"),
        ("ISIC_Training_Data", "ISIC_Validation_Data", "ISIC_Test_Data"),
    ],
    ids=min,
)
def test_folders_that_are_splits(cases, folders):
    root = cases(f"{folder}/{{}}/{n}" for folder in folders for n in "12")
    expected = [[f"{folder}/{n}" for n in "12"] for folder in folders]
    dataset, text = after_init(root)
    assert (names(dataset), '"{split}/images' in text) == (expected, True)
    mistaken = {"images": "{group}/images/{name}.*", "labels": "{group}/masks/{name}.*"}
    assert names(find(root, **mistaken)) == expected


@pytest.mark.parametrize(
    ("folders", "held_out"),
    [
        (["train", "val", "holdout"], "holdout"),
        (["train", "val", "other"], "other"),
        (["p1", "p2", "p3", "test"], "test"),
        (["p1", "p2", "p3", "external"], "external"),
    ],
)
def test_init_holds_out_what_may_be_a_split_and_asks(cases, folders, held_out):
    dataset, text = after_init(cases(f"{folder}/{{}}/{n}" for folder in folders for n in "12"))
    assert names(dataset)[2] == [f"{held_out}/1", f"{held_out}/2"]
    assert "TO FILL IN: are these splits" in text


def test_a_doubtful_split_is_not_trained_on_unless_the_config_says_so(cases):
    root = cases(f"{folder}/{{}}/1" for folder in ("train", "val", "held_out"))
    layout = {"images": "{split}/images/{name}.*", "labels": "{split}/masks/{name}.*"}
    with pytest.raises(InputError, match=r"held_out.*data\.split\.test"):
        find(root, **layout, split={"validation": ["val"]})
    assert len(find(root, **layout, split={"validation": ["val"], "test": []}).train) == 2


def test_a_site_may_be_in_every_split(cases):
    root = cases(f"site{site}/{side}/{{}}/{n}" for site in "AB" for side in SIDES for n in "12")
    assert list(map(len, names(after_init(root)[0]))) == [4, 4, 4]


def test_splits_in_the_names_of_files(cases):
    root = cases(["train_1", "train_2", "val_1", "testA_1"])
    assert names(find(root, **FLAT)) == [["train_1", "train_2"], ["val_1"], ["testA_1"]]


SIDES = {"train": SIX[:3], "val": SIX[3:4], "test": SIX[4:]}


def lists(path, line="{}", head=""):
    return {
        path.format(side): head + "".join(line.format(n, n) + "\n" for n in own)
        for side, own in SIDES.items()
    }


@pytest.mark.parametrize(
    "files",
    [
        lists("{}.txt"),
        lists("images/{}_list.txt", "{}.png\r"),
        lists("ImageSets/Segmentation/{}.txt") | {"ImageSets/Segmentation/trainval.txt": "c3"},
        lists("splits/{}.lst", "./images/{}.png masks/{}.png"),
        lists("{}.txt", "D:\\old\\frames\\{}.png", "\ufeff# made today\n\n"),
        lists("masks/{}.txt"),
        lists("lists/first/{}_vol.txt"),
        {
            "meta.csv": "age,file,set\n"
            + "".join(f"9,{n}.png,{s}\n" for s in SIDES for n in SIDES[s])
        },
        lists("{}.csv", "1,{}", "class,name\n"),
        {"val.txt": "c3", "test.txt": "c4\nc5", "test_log.txt": "all passed"},
        {"train.txt": "c0\nc1\nc2", "val.txt": "c3", "test.txt": "c4\nunlabelled"},
        {"splits.json": json.dumps(SIDES | {"seed": 1})},
        lists("liver_{}.txt"),
        lists("meta/{}_patients.txt"),
        lists("ISIC_{}.csv", head="id\n"),
        {f"{side}.json": json.dumps(own) for side, own in SIDES.items()},
        {"mine.yaml": "".join(f"{side}: {own}\n" for side, own in SIDES.items())},
        {
            "dataset_0.json": json.dumps(
                {s: [{"image": f"images/{n}.png"} for n in SIDES[s]] for s in SIDES}
            )
        },
        {"split.csv": "Subset;ID\n" + "".join(f"{s};{n}\n" for s in SIDES for n in SIDES[s])},
    ],
    ids=min,
)
def test_split_files_beside_the_data(cases, files):
    root = cases(SIX)
    write(root, files)
    assert names(find(root, **FLAT)) == names(after_init(root)[0]) == list(SIDES.values())
    assert names(find(root, **FLAT, split={"file": [], "validation": []})) == [SIX, [], []]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_other_files_beside_the_data_are_no_splits(cases):
    files = {
        "test_scores.csv": "case,dice\nc0,1\nc1,1",
        "how_to_train.txt": "Start with\nc0\nand go on.",
        "config.yaml": "train: {steps: 5}",
        "broken_test.json": "[",
        "instances_val.json": '{"images": [{"file_name": "c0.png"}]}',
        "first/split.json": json.dumps(SIDES),
        "first/run.json": "{}",
    }
    dataset = find(write(cases(SIX), files), **FLAT, split={"validation": []})
    assert (names(dataset), dataset.split_files) == ([SIX, [], []], ())


def test_a_list_of_held_out_cases_is_not_trained_on(cases):
    root = write(cases(SIX, "nii"), {"holdout.txt": "c5"})
    with pytest.raises(InputError, match=r"holdout.*data\.split\.test"):
        find(root, images="images/{name}.*", labels="masks/{name}.*")
    assert names(after_init(root)[0])[2] == ["c5"]


@pytest.mark.parametrize(
    "path", ["splits/{s}_fold{f}.txt", "splits/{f}/{s}.txt", "{s}_{f}.txt", "folds.csv"]
)
def test_lists_for_each_fold(cases, path):
    halves, files = [SIX[:2], SIX[2:4]], {"test.txt": "c4\nc5"}
    for fold in (0, 1):
        for side, own in (("val", halves[fold]), ("train", halves[1 - fold])):
            files[path.format(s=side, f=fold + 1)] = "\n".join(own)
    if path == "folds.csv":
        files[path] = "file,fold\nc0,1\nc1,1\nc2,2\nc3,2"
    root = write(cases(SIX), files)
    assert names(after_init(root)[0]) == [halves[1], halves[0], SIX[4:]]
    second = find(root, **FLAT, split={"fold": 1})
    assert (names(second), second.is_fold) == ([*halves, SIX[4:]], True)
    with pytest.raises(InputError, match="below 2"):
        find(root, **FLAT, split={"fold": 2})


def test_a_list_may_name_whole_videos_and_leave_validation_to_the_folds(cases):
    root = cases(f"video{video}_{n}" for video in range(6) for n in "12")
    (root / "train.txt").write_text("".join(f"video{video}\n" for video in range(5)))
    (root / "test.txt").write_text("video5\n")
    train, validation, test = groups(find(root, **FLAT))
    assert (len(train), len(validation), test) == (4, 1, ["video5"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"test.txt": "c9"}, r"test\.txt lists cases not found: c9.*data\.split\.file"),
        ({"train.txt": "c0\nc1", "test.txt": "c1"}, "c1 on both sides"),
        ({"val.txt": ""}, "lists no case"),
        ({"splits.txt": "c0"}, "does not say which split"),
        ({"splits.csv": "name,split\nc0,test\nc1,\n"}, "gives no split for c1"),
        ({"splits.json": '{"a": []}'}, "no list named train"),
        ({"splits.json": '{"test": [[1]]}'}, "other than names"),
    ],
)
def test_split_files_that_do_not_fit_are_refused(cases, files, message):
    root = cases(SIX[:2])
    for name, text in files.items():
        (root / name).write_text(text)
    with pytest.raises(InputError, match=message):
        find(root, **FLAT)


def test_a_name_that_several_folders_have_is_refused(cases):
    root = cases(["a/{}/1", "b/{}/1", "c/{}/2"])
    layout = {"images": "{group}/images/{name}.*", "labels": "{group}/masks/{name}.*"}
    (root / "val.txt").write_text("1.png")
    with pytest.raises(InputError, match="may be any of a/1, b/1"):
        find(root, **layout)
    (root / "val.txt").write_text("b/images/1.png")
    assert names(find(root, **layout))[1] == ["b/1"]


def test_amos(nnunet):
    dataset = find(nnunet({"Tr": SIX[:3], "Va": SIX[3:5], "Ts": ["c0"]}))
    assert names(dataset) == [SIX[:3], SIX[3:5], ["test/c0"]]


def test_validation_cases_that_the_description_lists(nnunet):
    root = nnunet({"Tr": SIX}, validation=[{"image": "./imagesTr/c2_0000.nii", "label": "x"}])
    assert names(find(root))[1:] == [["c2"], []]


@pytest.mark.parametrize("folder", ["nnUNet_preprocessed", "by_variable", "by_name"])
def test_folds_in_the_preprocessed_folder(nnunet, tmp_path, monkeypatch, folder):
    root = nnunet({"Tr": SIX}, "nnUNet_raw/Dataset001_A/")
    file = tmp_path / folder / root.name / "splits_final.json"
    file.parent.mkdir(parents=True)
    file.write_text(
        json.dumps([{"train": SIX[2:], "val": ["c0"]}, {"train": SIX[:4], "val": SIX[4:]}])
    )
    monkeypatch.setenv("nnUNet_preprocessed", str(tmp_path / "by_variable"))
    dataset = find(root, split={"fold": 1, "file": str(file) if folder == "by_name" else None})
    assert names(dataset) == [SIX[:4], SIX[4:], []]
    assert (dataset.is_fold, dataset.is_drawn) == (True, False)


SCANS = [f"patient{patient}_frame{scan}" for patient in range(5) for scan in "12"]


def test_patients_in_an_nnunet_folder(nnunet):
    root = nnunet({"Tr": SCANS})
    for fold in range(5):
        first, second = find(root, split={"fold": fold}).validation
        assert first.name[:8] == second.name[:8] == first.group
    (root / "splits_final.json").write_text(json.dumps([{"train": SCANS[1:], "val": SCANS[:1]}]))
    with pytest.raises(InputError, match=r"(?s)'patient0' is in train.*data\.split\.file"):
        find(root)
    assert names(find(root, split={"groups": "given"}))[1] == SCANS[:1]


@pytest.mark.parametrize(
    "name",
    [
        "patient0{p}_clip{c}_000{n}",
        "patient0{p}_clip{c}/{{}}/{n}",
        "m{p}_{c}/{{}}/{n}",
        "day{c}/{{}}/patient{p}_{n}",
        "{side}/m{p}/{{}}/{n}",
    ],
)
def test_init_finds_the_patients(cases, name):
    fields = [(p, c, side) for p in range(5) for c, side in enumerate(["left", "right"])]
    root = cases(name.format(p=p, c=c, side=side, n=n) for p, c, side in fields for n in "12")
    dataset, _ = after_init(root)
    assert [len(side) for side in (*groups(dataset), dataset.validation)] == [4, 1, 0, 4]


@pytest.mark.parametrize("name", ["{s}/{{}}/video{v}_{n}", "{s}/video{v}/{{}}/{n}"])
def test_one_video_in_two_splits_is_refused(cases, name):
    frames = [("train", 1, 1), ("train", 2, 1), ("train", 2, 2), ("val", 3, 1), ("val", 3, 2)]
    root = cases(name.format(s=s, v=v, n=n) for s, v, n in frames)
    assert groups(after_init(root)[0]) == [["video1", "video2"], ["video3"], []]
    with pytest.raises(InputError, match="'video1' is in train"):
        after_init(cases([name.format(s="val", v=1, n=2)]))


def test_a_random_split_of_frames_in_no_group_must_be_chosen(cases):
    root = cases(f"frame_{n}" for n in range(5))
    with pytest.raises(InputError, match=r"data\.split\.independent_frames"):
        find(root, **FLAT)
    assert len(find(root, **FLAT, split={"independent_frames": True}).validation) == 1
    dataset, text = after_init(root)
    assert (dataset.validation, "TO FILL IN: no video or patient" in text) == ((), True)
    with pytest.raises(InputError, match="does not fit the cases frame_0"):
        find(root, **FLAT, split={"groups": "{group}-*"})


def manifest(root, header, cells, file="cases.csv", numbers=range(10)):
    rows = [f"images/s{n}.nii,masks/s{n}.nii,{cells(n)}" for n in numbers]
    (root / file).write_text("\n".join([f"image,label,{header}", *rows]))
    return root


@pytest.fixture
def scans(cases):
    return cases((f"s{n}" for n in range(10)), "nii")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("patient_id", lambda n: n // 2),
        ("Subject ID", lambda n: n // 2),
        ("video,PatientID,frame", lambda n: f"{n % 2},{n // 2},{n}"),
        ("group,patient", lambda n: f"g{n},{n // 2}"),
        ("id,case_id", lambda n: f"{n},{n // 2}"),
    ],
)
def test_a_manifests_patients(scans, header, cells):
    dataset = find(manifest(scans, header, cells), manifest="cases.csv")
    assert sorted(group for side in groups(dataset) for group in side) == list("01234")


def test_patients_in_a_table_beside_the_data(scans):
    (scans / "ages.csv").write_text("patient,age\nA,50\nB,60\n")
    rows = (f"{n},s{n}.nii,{'ABCDE'[n // 2]}\n" for n in range(10))
    (scans / "meta.csv").write_text(",file,Patient ID\n" + "".join(rows))
    assert groups(after_init(scans)[0]) == [list("BCDE"), ["A"], []]


def test_a_column_that_is_not_understood_needs_a_role(scans):
    root = manifest(
        scans, "donor,age,stage", lambda n: f"{n // 2},{n % 3},{['train', 'val'][n > 7]}"
    )
    with pytest.raises(InputError, match=r"cases\.csv .*: donor, stage\. .*data\.roles"):
        find(root, manifest="cases.csv")
    with pytest.raises(InputError, match=r"split: donor\. "):
        after_init(root)
    roles = {"donor": "group", "stage": "split"}
    assert groups(find(root, manifest="cases.csv", roles=roles)) == [list("0123"), ["4"], []]
    assert len(groups(find(root, manifest="cases.csv", roles=roles | {"donor": "unused"}))[0]) == 8


def test_a_manifest_for_each_split_and_one_with_folds(scans):
    manifest(scans, "frame", str, "test.csv", range(6))
    manifest(scans, "fold", lambda n: n % 2 + 1, "train.csv", range(6, 10))
    dataset, _ = after_init(scans)
    assert (names(dataset)[:2], len(dataset.test)) == (
        [["images/s7", "images/s9"], ["images/s6", "images/s8"]],
        6,
    )


@pytest.mark.parametrize("field", ["video", "patient", "patient_id", "donor"])
def test_fields_of_a_pattern(cases, field):
    root = cases(f"{who}/{{}}/{n}" for who in "abcde" for n in "12")
    layout = {"images": f"{{{field}}}/images/{{name}}.*", "labels": f"{{{field}}}/masks/{{name}}.*"}
    if field == "donor":
        with pytest.raises(InputError, match=r"donor.*data\.roles"):
            find(root, **layout)
        layout["roles"] = {"donor": "group"}
        assert DataSettings(**layout).patterns.labels == "{group}/masks/{name}.*"
    assert list(map(len, groups(find(root, **layout)))) == [4, 1, 0]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("is_test", lambda n: int(n > 7)),
        ("is_train", lambda n: n <= 7),
        ("is_train,is_test", lambda n: "no,yes" if n > 7 else "yes,"),
    ],
)
def test_a_column_that_flags_the_test_cases(scans, header, cells):
    root = manifest(scans, f"patient,{header}", lambda n: f"{n // 2},{cells(n)}")
    assert groups(after_init(root)[0])[2] == ["4"]


def test_a_column_that_may_flag_them_is_asked_about(scans):
    root = manifest(scans, "patient,final_test", lambda n: f"{n // 2},{int(n > 7)}")
    with pytest.raises(InputError, match='"final_test": "split"'):
        after_init(root)
    found = find(root, manifest="cases.csv", roles={"final_test": "split"}, split={"folds": 2})
    assert groups(found)[2] == ["4"]


@pytest.mark.parametrize(
    ("header", "cells", "count"),
    [
        ("patient,ward", lambda n: f"{n // 2},{n // 4}", 5),
        ("group,stain", lambda n: f"{n // 2},{n % 2}", 5),
        ("quality,date,site", lambda n: f"good,2020-01-1{n},{n % 2}", 10),
        ("patient", lambda n: f"{n // 2}{'.0' * (n % 2)}", 5),
        ("patient", lambda n: f"P{'0' * (n % 2)}{n // 2}", 5),
    ],
)
def test_columns_that_can_hide_no_leak_need_no_role(scans, header, cells, count):
    assert (
        sum(map(len, groups(find(manifest(scans, header, cells), manifest="cases.csv")))) == count
    )


def test_a_column_that_joins_groups_is_never_offered_as_unused(scans):
    root = manifest(scans, "group,animal", lambda n: f"{n % 5},{n // 4}")
    with pytest.raises(InputError, match='"animal": "group"'):
        find(root, manifest="cases.csv")


def test_fields_beside_the_group_may_have_any_name(cases):
    root = cases(f"{a}/{a}{v}/{{}}/t{v}_1" for a in "ab" for v in range(5))
    layout = {
        kind: f"{{ward}}/{{group}}/{path[:-4].replace('{name}', '{take}_{name}')}.*"
        for kind, path in FLAT.items()
    }
    assert list(map(len, groups(find(root, **layout)))) == [8, 2, 0]


@pytest.mark.parametrize("column", ["PatientID", "case_id", "group"])
@pytest.mark.parametrize("entry", ["s{}.nii", "exam_{}"])
def test_a_tables_ids_join_the_folders_of_exams(cases, column, entry):
    root = cases((f"exam_{n}/{{}}/s{n}" for n in range(10)), "nii")
    rows = "".join(f"{entry.format(n)},C{'0' * (n // 5)}{n % 5}\n" for n in range(10))
    dataset, _ = after_init(write(root, {"metadata.csv": f"file,{column}\n{rows}"}))
    assert groups(dataset) == [["C1", "C2", "C3", "C4"], ["C0"], []]
    assert [case.name for case in dataset.validation] == ["exam_0/s0", "exam_5/s5"]


def test_a_tables_arms_of_a_study_are_no_patients(scans):
    rows = "".join(f"s{n},{['control', 'treated'][n % 2]}\n" for n in range(10))
    assert len(groups(after_init(write(scans, {"arms.csv": f"file,group\n{rows}"}))[0])[0]) == 8


@pytest.mark.parametrize(
    ("patient", "count"),
    [
        (lambda n: f"MRN{n % 5}", 5),
        (lambda n: "12345", 10),
        (lambda n: "Anonymous" if n > 3 else f"MRN{n}", 10),
    ],
)
def test_dicom_exams_of_one_patient(touch, patient, count):
    for n in range(10):
        root = touch(f"images/exam{n}/.", f"masks/exam{n}.nii")
        header = pydicom.Dataset()
        header.PatientID, header.SOPInstanceUID = patient(n), f"1.2.{n}"
        header.SOPClassUID = pydicom.uid.CTImageStorage
        header.save_as(root / f"images/exam{n}/IM0", implicit_vr=True, enforce_file_format=True)
    layout = {"images": "images/{name}", "labels": "masks/{name}.*"}
    assert sum(map(len, groups(find(root, **layout)))) == count
    assert sum(map(len, groups(find(root, **layout, split={"groups": "given"})))) == 10


def test_folders_that_may_be_splits_in_any_language_are_not_trained_on_unasked(cases):
    with pytest.raises(InputError, match=r"data\.split\.validation: 'TO FILL IN'.*harjoitus"):
        after_init(cases(f"{folder}/{{}}/{n}" for folder in ("harjoitus", "koe") for n in "12"))


BY_SPLIT = {"images": "{split}/images/{name}.*", "labels": "{split}/masks/{name}.*"}
FRAMES = {"train": range(2), "val": range(2, 3)}


@pytest.mark.parametrize("in_lists", [False, True])
@pytest.mark.parametrize(
    ("name", "count"),
    [("201{g}_00003{n}", 6), ("C{g}_Endo2021_{n}", 6), ("IMG_2023010{g}_12{n}", 2)],
)
def test_years_and_centres_may_be_in_every_split(cases, name, count, in_lists):
    sides = {s: [name.format(g=g, n=n) for g in range(count) for n in FRAMES[s]] for s in FRAMES}
    root = cases(n if in_lists else f"{s}/{{}}/{n}" for s in sides for n in sides[s])
    write(root, {f"{s}.txt": "\n".join(sides[s]) for s in sides if in_lists})
    assert list(map(len, names(after_init(root)[0]))) == [2 * count, count, 0]


@pytest.mark.parametrize(
    "frames",
    [
        [f"{who}_{{}}" for who in ("anna", "bert", "carl", "dora", "emil")],
        [f"m{video}_{{}}" for video in range(6)],
        ["00{}_video1", "00{}_video2"],
        ["op1_{}", "op2_{}"],
    ],
    ids=min,
)
def test_videos_in_every_split_are_refused_with_remedies_that_work(cases, frames):
    root = cases(f"{s}/{{}}/{name.format(n)}" for s in FRAMES for name in frames for n in FRAMES[s])
    with pytest.raises(InputError, match=r"guessed from the names.*`given`.*`per_split`"):
        after_init(root)
    assert '"{split}/images/{name}.png"' in describe_folder(root).data_yaml
    for how in ("given", "per_split"):
        assert len(find(root, **BY_SPLIT, split={"groups": how}).validation) == len(frames)


@pytest.mark.parametrize(
    ("name", "suffix", "numbers", "leaks"),
    [
        ("{{}}/case_{}", "nii", [1, 2], False),
        ("{{}}/case_{}", "nii", [1, 7], True),
        ("{{}}/case_{}", "nii", [3, 4], True),
        ("seq_{}/{{}}/frame0", "png", [1, 2], False),
        ("seq_{}/{{}}/frame0", "png", [1], True),
        ("video{}/{{}}/frame0", "png", [1, 2], True),
        ("{{}}/patient{}", "nii", [1, 2], True),
    ],
)
def test_a_name_in_two_splits_is_a_leak_unless_each_counts_from_the_start(
    cases, name, suffix, numbers, leaks
):
    sides = {"train": range(1, 5), "val": numbers}
    root = cases((f"{s}/{name.format(n)}" for s in sides for n in sides[s]), suffix)
    data = YAML(typ="safe").load(describe_folder(root).data_yaml)["data"]
    if leaks:
        with pytest.raises(InputError, match=r"is in train .*\n.*`per_split`"):
            find_dataset(DataSettings(**data))
        data["split"]["groups"] = "per_split"
    assert list(map(len, groups(find_dataset(DataSettings(**data))))) == [4, len(numbers), 0]


def test_names_that_can_be_read_in_two_ways_are_asked_about(cases):
    root = cases(f"angle{a}_video{v}_{n}" for a in "12" for v in range(5) for n in "12")
    with pytest.raises(InputError, match=r"angle1, angle2, or video0.*data\.split\.groups"):
        after_init(root)
    assert groups(find(root, **FLAT, split={"groups": "*_{group}_*"}))[1] == ["video0"]


def test_a_run_that_has_begun_keeps_the_split_that_it_recorded(scans, nnunet):
    root = manifest(scans, "patient_id,donor", lambda n: f"{n // 2 or ''},x")
    every = [f"images/s{n}" for n in range(10)]
    recorded = {"train": every[::2], "validation": every[1::2], "test": []}
    assert names(find(root, recorded, manifest="cases.csv")) == list(recorded.values())
    recorded = {"train": ["c0"], "validation": ["c1"], "test": []}
    dataset = find(nnunet({"Tr": SIX[:3], "Va": ["c3"]}), recorded)
    assert names(dataset) == [["c0", "c2"], ["c1"], ["c3"]]
