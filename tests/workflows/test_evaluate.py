"""`evaluate` on the cases that its model has seen. Nothing predicts: masks are shifted truths."""

import csv
import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy.spatial import distance

from raunet_jax import api
from raunet_jax.runs.bundle import write_bundle
from raunet_jax.runs.run_folder import RunFolder

FROZEN = Path(__file__).parent.parent / "runs/frozen/format1/volumes"


def copy_case(source, folder, name, *, shift=0, change=None):
    """Writes `images/`, `truth/` and `masks/`. Returns the prediction's Dice for the kidney."""
    image, label = (nibabel.load(source / file) for file in ("ct.nii.gz", "seg.nii.gz"))
    pixels, truth = np.asarray(image.dataobj), np.asarray(label.dataobj)
    if change:
        pixels, truth = change(pixels, truth)
    mask = np.roll(truth, shift, 0)
    for part, array in {"images": pixels, "truth": truth, "masks": mask}.items():
        (folder / part).mkdir(exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(array, image.affine), folder / part / f"{name}.nii")
    return 1 - distance.dice(truth.ravel() == 205, mask.ravel() == 205)


def moved(pixels, truth):
    return np.roll(pixels, 1, 1), np.roll(truth, 1, 1)


def column(file, key):
    return {row["case"]: row[key] for row in csv.DictReader(Path(file).read_text().splitlines())}


@pytest.mark.parametrize("images", [{"images": "images"}, {}])
def test_renamed_training_cases_are_scored_apart_and_marked(raunet, volumes, tmp_path, images):
    data = volumes / "data"
    copy_case(data / "p0", tmp_path, "renamed")
    others = [
        copy_case(data / "p4", tmp_path, "validated", shift=1),
        copy_case(data / "p2", tmp_path, "p2", shift=2, change=moved),  # New, by an old name.
    ]
    options = {"pred": "masks", "truth": "truth", "output": "s", "model": volumes / "run", **images}
    printed = raunet("evaluate", **options)
    scores = json.loads(Path("s/scores.json").read_text())
    assert scores["classes"]["kidney"]["dice"] == pytest.approx(np.mean(others))
    assert scores["training"]["mean"]["dice"] == 1
    assert column("s/scores.csv", "seen") == {"validated": "validation", "p2": ""}
    assert column("s/training_scores.csv", "seen") == {"renamed": "training"}
    for text in (printed, Path("s/report.html").read_text()):
        assert "Training cases" in text
        assert f"{np.mean(others):.4f}" in text

    Path("masks/renamed.nii").unlink()
    assert "Training cases" not in raunet("evaluate", "--only-predicted", **options)
    assert not Path("s/training_scores.csv").exists()


def test_training_cases_alone_are_marked_and_an_image_outweighs_labels(raunet, volumes, tmp_path):
    copy_case(volumes / "data/p0", tmp_path, "a", change=lambda x, y: (x, np.roll(y, 1, 0)))
    options = {"pred": "masks", "truth": "truth", "output": "s", "images": "images"}
    assert "Training cases" in raunet("evaluate", **options, model=volumes / "run")
    assert column("s/scores.csv", "seen") == {"a": "training"}
    assert "on 1 training case" in Path("s/report.html").read_text()
    assert "Training cases" not in raunet("evaluate", **options, config=volumes / "config.yaml")


@pytest.mark.parametrize(("images", "doubt"), [("images", None), (None, "unknown")])
def test_changed_pixels_are_known_by_labels_that_no_other_case_has(
    volumes, tmp_path, monkeypatch, images, doubt
):
    monkeypatch.chdir(tmp_path)
    for name, source in {"a": "p0", "b": "p4", "c": "p2", "d": "p2"}.items():
        copy_case(volumes / "data" / source, tmp_path, name, change=lambda x, y: (x + 1, y))
    scores = api.evaluate("masks", "truth", "s", model=volumes / "run", images=images)
    assert scores.training.seen == {"a": "training"}
    assert [scores.seen.get(name) for name in "bcd"] == ["validation", doubt, doubt]
    spec = RunFolder(volumes / "run").read_record().spec
    shared = spec.model_copy(update={"shared_labels": spec.trained_labels})
    write_bundle(RunFolder("bundle").path, shared, {})
    assert api.evaluate("masks", "truth", "s", model="bundle", images=images).seen.get("a") == doubt


def test_other_frames_of_a_training_video_go_with_it(frames, tmp_path):
    for video in ("v0", "v1"):
        shutil.copytree(frames / "data" / video / "masks", tmp_path / "truth" / video / "masks")
    blank, new = np.zeros((2, 40, 64), np.uint8)
    new[:3] = 255
    for name, mask in {"v0/masks/8": new, "v0/masks/9": blank, "v2/masks/0": blank}.items():
        (tmp_path / "truth" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask).save(tmp_path / f"truth/{name}.png")
    masks = shutil.copytree(tmp_path / "truth", tmp_path / "masks")
    scores = api.evaluate(masks, tmp_path / "truth", tmp_path / "s", model=frames / "run")
    assert {scores.groups[case] for case in scores.cases} == {"v1", "v2"}
    assert scores.seen["v2/masks/0"] == "unknown"
    assert [scores.training.seen[f"v0/masks/{i}"] for i in (8, 9)] == ["training group"] * 2


def test_a_run_of_format_1_knows_its_cases_by_their_checksums(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FROZEN, tmp_path / "copy"))
    split = RunFolder("finished").read_record().split
    for new, side in {"a": "train", "b": "validation"}.items():
        shutil.copytree(f"data/{split[side][0]}", f"own/{new}")
    image, label = sorted(Path("own/a").iterdir(), key=lambda file: -file.stat().st_size)
    for name in "ab":
        for folder in ("masks", "truth"):
            Path(folder, name).mkdir(parents=True)
        shutil.copy(Path("own", name, label.name), Path("masks", name, image.name))
        shutil.copy(Path("own", name, label.name), Path("truth", name))

    def seen(truth, model="finished"):
        scores = api.evaluate("masks", truth, "s", model=model)
        return [*scores.seen.values(), *(scores.training.seen.values() if scores.training else ())]

    assert seen("own") == seen("truth") == ["validation", "training"]
    shutil.rmtree("data")
    assert seen("own") == ["validation", "training"]
    assert seen("truth") == ["unknown", "unknown"]
    assert seen("own", "bundle") == []
    write_bundle(RunFolder("new").path, RunFolder("finished").read_record().spec, {})
    assert seen("own", "new") == ["validation", "training"]


def test_files_passed_over_are_counted(raunet, tmp_path):
    for folder in ("masks", "truth"):
        (tmp_path / folder).mkdir()
        for name in ("a", "caf\udce9"):
            Image.fromarray(np.eye(4, dtype=np.uint8)).save(tmp_path / folder / f"{name}.png")
    (tmp_path / "truth/notes.txt").write_text("")
    printed = " ".join(raunet("evaluate", pred="masks", truth="truth", output="s").split())
    assert "Passed over 1 file" in printed
    assert "no intervals, because the data does not say which frames share a video" in printed
    assert len(json.loads(Path("s/scores.json").read_text())["cases"]) == 2


def test_palettes_in_another_order_are_compared_by_colour(tmp_path):
    colours, labels = (
        np.uint8([[0, 0, 0], [255, 0, 0], [0, 255, 0]]),
        np.arange(12).reshape(3, 4) % 3,
    )
    for folder, order in {"truth": np.uint8([0, 1, 2]), "masks": np.uint8([0, 2, 1])}.items():
        (tmp_path / folder).mkdir()
        mask = Image.fromarray(order[labels])
        mask.putpalette(colours[order].tobytes())
        mask.save(tmp_path / folder / "a.png")
    assert api.evaluate(tmp_path / "masks", tmp_path / "truth", tmp_path / "s").mean.dice == 1


def test_a_truth_without_its_pictures_turn_is_scored_once_a_setting_says_how(raunet, tmp_path):
    upright, turn = np.uint8(np.arange(16).reshape(4, 4) < 6), Image.Exif()
    turn[0x0112] = 3  # Half a turn.
    for folder in ("masks", "truth"):
        (tmp_path / folder).mkdir()
    Image.fromarray(upright[::-1, ::-1]).save("masks/a.png", exif=turn)
    Image.fromarray(upright).save("truth/a.png")
    options = {"pred": "masks", "truth": "truth", "output": "s"}
    assert "data.masks_drawn_on" in raunet("evaluate", **options, status=1)
    for way, dice in {"upright": 1, "stored": 0}.items():
        raunet("evaluate", **options, set=f"data.masks_drawn_on={way}")
        assert json.loads(Path("s/scores.json").read_text())["mean"]["dice"] == dice
