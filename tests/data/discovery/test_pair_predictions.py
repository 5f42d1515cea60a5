import pytest

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.discovery.pair_predictions import pair_predictions

KITS = DataSettings(images="{group}/imaging.nii.gz", labels="{group}/segmentation.nii.gz")
FRAMES = DataSettings(images="{group}/images/{name}.jpg", labels="{group}/masks/{name}_gt.png")


def paired(root, settings=None, truth="t", pred="p"):
    pairs = pair_predictions(root / pred, root / truth, settings and settings.patterns)
    return {pair.name: str(pair.truth.path.relative_to(root / truth)) for pair in pairs}


def test_pairs_by_relative_name(touch):
    extras = ["p/a/x.overlay.png", "p/c.probabilities.nii.gz", "p/v.mp4", "t/.DS_Store"]
    masks = ["p/a/x.png", "p/b/x.png", "p/\u00e9.nii.gz", "t/a/x.PNG", "t/b/x.bmp"]
    root = touch(*masks, "t/e\u0301.seg.nrrd", *extras)
    assert paired(root) == {"a/x": "a/x.PNG", "b/x": "b/x.bmp", "\u00e9": "e\u0301.seg.nrrd"}


@pytest.mark.parametrize("name", ["{}/imaging", "{}", "{}/segmentation"])
def test_kits(touch, name):
    root = touch(*(f"t/{c}/{f}.nii.gz" for c in "ab" for f in ("imaging", "segmentation")))
    touch(*(f"p/{name.format(case)}.nii.gz" for case in "ab"))
    assert paired(root, KITS) == {name.format(c): f"{c}/segmentation.nii.gz" for c in "ab"}


@pytest.mark.parametrize("name", ["g/images/x", "images/x", "x"])
@pytest.mark.parametrize("truth", ["t", "t/g", "t/g/masks"])
def test_either_folder_may_be_any_part_of_the_layout(touch, name, truth):
    root = touch("t/g/images/x.jpg", "t/g/masks/x_gt.png", f"p/{name}.png")
    assert paired(root, FRAMES, truth) == {name: "t/g/masks/x_gt.png".removeprefix(f"{truth}/")}


def test_one_name_in_two_groups(touch):
    root = touch("t/g/masks/x_gt.png", "t/h/masks/x_gt.png", "p/g/images/x.png", "p/h/images/x.png")
    assert paired(root, FRAMES) == {f"{g}/images/x": f"{g}/masks/x_gt.png" for g in "gh"}
    with pytest.raises(InputError, match="fits several truths"):
        paired(root, FRAMES, pred="p/g")
    with pytest.raises(InputError, match=r"no truth: h/images/x\.png"):
        paired(root, FRAMES, truth="t/g")


def test_nnunet_with_the_predictions_inside_the_truth_folder(touch):
    root = touch("t/imagesTr/a_0000.nii", "t/labelsTr/a.nii", "t/out/imagesTr/a.nii.gz")
    assert paired(root, pred="t/out") == {"imagesTr/a": "labelsTr/a.nii"}


def test_a_lone_case_whose_number_was_taken_for_a_channel(touch):
    assert paired(touch("t/case_0000.nii", "p/case.nii.gz")) == {"case": "case_0000.nii"}


def test_everything_unpaired_is_listed(touch):
    root = touch("t/a.png", "t/b.png", "t/c.png", "p/a.png", "p/a.bmp", "p/d.png", "none/a.txt")
    with pytest.raises(InputError, match="3 problems") as error:
        paired(root)
    for text in ("all predictions of", "no prediction: b.png, c.png", "no truth: d.png"):
        assert text in str(error.value)
    with pytest.raises(InputError, match="holds no masks"):
        paired(root, pred="none")


@pytest.mark.parametrize(
    ("folder", "name", "expected"),
    [
        ("{video}/", "{g}/{n}", [("a", True), ("b", True)]),
        ("{group}/", "patient1_{g}/{n}", [("patient1", True)]),
        (None, "op{i}_clip{n}_0001", [("op1", False), ("op2", False)]),
        (None, "{g}/{n}", [("a", False), ("b", False)]),
        (None, "{i}{n}", [(name, False) for name in ("11", "12", "21", "22")]),
    ],
)
def test_pairs_are_grouped_as_for_training(touch, folder, name, expected):
    names = [name.format(g=g, i=i, n=n) for i, g in enumerate("ab", 1) for n in "12"]
    root = touch(*(f"{side}/{name}.png" for side in "pt" for name in names))
    data = folder and DataSettings(images=folder + "{name}.jpg", labels=folder + "{name}.png")
    pairs = pair_predictions(root / "p", root / "t", data and data.patterns)
    assert sorted({(pair.group, pair.named_group) for pair in pairs}) == expected
