import pytest

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.discovery.find_inputs import find_inputs

FRAMES = DataSettings(root="gone", images="{group}/i/{name}.jpg", labels="{group}/m/{name}.png")
MRI = DataSettings(images=["d/{group}/t2.nii", "d/{group}/t1.nii"], labels="d/{group}/gt.nii")


def found(path, settings=None, channels=1):
    inputs = find_inputs(path, settings and settings.patterns, channels)
    return {i.name: [p.name for p in i.paths] for i in inputs}


def test_a_tree_keeps_its_folders(touch):
    root = touch("a/x.PNG", "b/x.jpg", "b/c.d.nii.gz", "s/1.2/.", "v.mp4", "a/._y.png", "a/n.txt")
    (root / "a/loop").symlink_to(root)
    assert [(i.name, i.kind) for i in find_inputs(root, None, 3)] == [
        ("a/x", "frame"),
        ("b/c.d", "volume"),
        ("b/x", "frame"),
        ("s/1.2", "volume"),
        ("v", "video"),
    ]


def test_one_file_or_dicom_folder(touch, monkeypatch):
    root = touch("a/x.nii.gz", "series/.")
    assert found(root / "a/x.nii.gz") == {"x": ["x.nii.gz"]}
    monkeypatch.chdir(root / "series")
    assert found(".") == {"series": ["series"]}


def test_numbered_channels_are_grouped(touch):
    root = touch("a_0000.nii", "a_0001.nii", "b_0001.nii")
    whole = {"a": ["a_0000.nii", "a_0001.nii"]}
    assert found(root, channels=2) == whole | {"b": ["b_0000.nii", "b_0001.nii"]}
    assert found(root / "a_0001.nii", channels=2) == whole


def test_numbers_that_count_cases_or_frames_are_kept(touch):
    root = touch(*(f"{kind}_000{i}.{kind[2:]}" for kind in ("f/png", "v/nii") for i in range(3)))
    assert list(found(root / "f", channels=3)) == ["png_0000", "png_0001", "png_0002"]
    assert list(found(root / "v/nii_0000.nii")) == ["nii_0000"]


def test_an_nnunet_folder_gives_its_images(touch):
    root = touch("imagesTr/a_0000.nii", "labelsTr/a.nii", "imagesTs/b_0000.nii", "labelsTs/b.nii")
    assert list(found(root)) == ["imagesTr/a", "imagesTs/b"]


def test_channels_by_the_models_patterns(touch):
    root = touch("p/t1.nii", "p/t2.nii", "q/t1.nii.gz", "q/t2.nii.gz", "r/t1.nii")
    assert found(root, MRI, 2) == {
        "p/t2": ["t2.nii", "t1.nii"],
        "q/t2": ["t2.nii.gz", "t1.nii.gz"],
        "r/t2": ["t2.nii", "t1.nii"],
    }
    assert found(root / "p/t1.nii", MRI, 2) == {"t1": ["t2.nii", "t1.nii"]}


def test_patterns_come_before_numbers(touch):
    root = touch(*(f"{channel}/c_000{i}.nii" for channel in ("t1", "t2") for i in range(2)))
    settings = DataSettings(images=["t1/{n}.nii", "t2/{n}.nii"], labels="gt/{n}.nii")
    assert found(root, settings, 2) == {f"t1/c_000{i}": [f"c_000{i}.nii"] * 2 for i in range(2)}


def test_labels_beside_images_are_skipped_at_any_depth(touch):
    root = touch("g/i/x.jpg", "g/m/x.png", "h/i/x.png", "h/m/y.png")
    assert list(found(root, FRAMES, 3)) == ["g/i/x", "h/i/x"]
    assert list(found(root / "g", FRAMES, 3)) == ["i/x"]
    assert list(found(root / "g/m", FRAMES, 3)) == ["x"]


def test_a_suffix_alone_marks_a_label_only_beside_its_image(touch):
    root = touch("a.jpg", "a.png", "b.png")
    settings = DataSettings(images="{name}.jpg", labels="{name}.png")
    assert found(root, settings, 3) == {"a": ["a.jpg"], "b": ["b.png"]}


def test_refusals(touch):
    root = touch("two/a.png", "two/a.jpg", "none/a.txt")
    for name, message in {
        "two": r"a\.jpg, .*a\.png would share the output name 'a'",
        "none": "holds no frame",
        "none/a.txt": "is not a frame",
        "gone": "does not exist",
    }.items():
        with pytest.raises(InputError, match=message):
            found(root / name)
