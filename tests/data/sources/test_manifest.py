import pytest

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.dataset import find_dataset

TABLE = "image,label,group,split\ni/a.png,l/a.png,007,train\ni/\u00e9.png,l/b.png,8,val\n"


@pytest.fixture
def find(touch):
    root = touch("m/i/a.png", "m/l/a.png", "m/i/e\u0301.png", "m/l/b.png", "other.png")

    def run(text, encoding="utf-8", **split):
        (root / "m/cases.csv").write_bytes(text.encode(encoding))
        classes = {"background": 0, "tool": 1}
        return find_dataset(
            DataSettings(root=str(root), manifest="m/cases.csv", classes=classes, split=split)
        )

    return run


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " , ").replace("/", "\\"),
        "My cases,,,\n\n" + TABLE.replace("\n", ",,\n,,,\n"),
        TABLE.replace("image,label,group", "Image,MASK,Patient"),
        TABLE.replace("\n", ',"notes, kept apart"\n'),
        TABLE.replace("group,split", "Subject ID,subset"),
        TABLE.replace("image,label,group", "image_path,Mask Path,patientID"),
    ],
)
def test_tables_as_spreadsheets_save_them(find, text):
    dataset = find(text)
    assert [(c.name, c.group, c.labels.path.name) for c in dataset.train] == [
        ("i/a", "007", "a.png")
    ]
    assert [(c.name, c.group) for c in dataset.validation] == [("i/\u00e9", "8")]
    assert dataset.problems == ()


def test_channels_names_and_paths_outside_the_folder(find):
    text = "image_1,label,image_0,name\ni/a.png,l/a.png,../other.png,first\n"
    (case,) = find(text, validation=[]).train
    assert (case.name, [path.name for path in case.images]) == ("first", ["other.png", "a.png"])


def test_faults_of_rows_are_listed_with_their_lines(find):
    rows = {
        "i/x.png,l/a.png,9,train": "x.png does not exist",
        "i/a.png,l/b.png,9,train": "same image as line 2",
        "../other.png,l/a.png,,train": "group must be filled in",
        "../other.png,l/a.png": "group, split must be filled in",
        "../other.png,l/a.png,Doe, J,train": "more cells than the header",
    }
    problems = find(TABLE + "\n".join(rows)).problems
    for line, (problem, cause) in enumerate(zip(problems, rows.values(), strict=True), 4):
        assert f"cases.csv, line {line}: " in problem
        assert cause in problem


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        (TABLE, "cp1252", "CSV UTF-8"),
        (TABLE, "utf-16", "CSV UTF-8"),
        ("file,truth\na,b\n", "utf-8", "no header with the columns image"),
        ("image,label\n", "utf-8", "no rows"),
        (TABLE.replace("group", "label"), "utf-8", "a column twice"),
        (TABLE.replace(",8,", ",p 1,").replace("007", "P\xa01"), "utf-8", "is in train"),
        (TABLE.replace(",8,", ",007,"), "utf-8", "group '007' is in train"),
    ],
)
def test_unusable_tables_are_refused(find, text, encoding, message):
    with pytest.raises(InputError, match=message):
        find(text, encoding)
