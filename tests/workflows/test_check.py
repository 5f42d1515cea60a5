import os
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from samples import save_config, write_volumes

from raunet_jax.config import Config, apply_overrides
from raunet_jax.core.errors import InputError
from raunet_jax.data.phantoms import phantom
from raunet_jax.models.network_settings import MODELS
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.workflows.check import check_data

SHAPE = (96, 128)


def put(root, name, image, labels, ending="png", **options):
    side, name = name.split("/")
    for kind in ("images", "masks"):
        (root / side / kind).mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(root / side / f"images/{name}.{ending}", **options)
    Image.fromarray(labels).save(root / side / f"masks/{name}.png")


def frame(seed):
    scan, labels = phantom("instruments", SHAPE, seed)
    return scan.array, np.uint8(labels > 0)


@pytest.fixture
def pictures(tmp_path):
    for seed, name in enumerate(["train/a", "train/b", "val/c", "test/d"]):
        put(tmp_path, name, *frame(seed))
    data = {"images": "{split}/images/{name}.*", "labels": "{split}/masks/{name}.png"}
    data |= {"root": str(tmp_path), "classes": {"background": 0, "tool": 1}}
    return Config.model_validate({"data": data, "model": {"name": "resunet"}})


@pytest.fixture
def scans(tmp_path):
    return Config.model_validate(write_volumes(tmp_path))


@pytest.mark.parametrize(
    ("copy", "seed", "ending", "pair"),
    [
        ("val/e", 0, "png", r"val/e \(validation\) has the pixels of train/a \(train\)"),
        ("test/e", 1, "bmp", r"test/e \(test\) has the pixels of train/b \(train\)"),
        ("test/e", 2, "tif", r"test/e \(test\) has the pixels of val/c \(validation\)"),
        ("val/e", 1, "jpg", r"val/e \(validation\) is train/b \(train\), but for compression"),
    ],
)
def test_a_copy_on_another_side_is_refused(pictures, tmp_path, copy, seed, ending, pair):
    check_data(pictures)
    put(tmp_path, copy, *frame(seed), ending)
    with pytest.raises(InputError, match=pair):
        check_data(pictures)


def test_blank_frames_lookalikes_and_copies_on_one_side_pass(pictures, tmp_path):
    rng, (image, labels) = np.random.default_rng(0), frame(7)
    put(tmp_path, "train/again", *frame(0))
    for side in ("train", "val"):
        put(
            tmp_path, f"{side}/{side}_blue", np.full((*SHAPE, 3), [0, 0, 200], np.uint8), 0 * labels
        )
        noisy = np.where(labels[..., None], 200, 90) + rng.normal(0, 5, image.shape)
        put(tmp_path, f"{side}/{side}_scene", np.uint8(noisy), labels)
        image[rng.integers(90), rng.integers(90)] = 255
        put(tmp_path, f"{side}/{side}_dot", image, labels)
    check_data(pictures, test=True)


@pytest.mark.parametrize("ending", ["png", "jpg"])
@pytest.mark.parametrize("moves", [True, False])
@pytest.mark.parametrize("noise", [1, 5])
def test_frames_of_a_fixed_camera_are_no_copies(pictures, tmp_path, ending, moves, noise):
    rng = np.random.default_rng(0)
    scene = rng.integers(60, 160, (*SHAPE, 3))
    for i, name in enumerate(["train/e", "train/f", "val/g", "test/h"]):
        labels = np.zeros(SHAPE, np.uint8)
        labels[20:23, 30 + 9 * i * moves :][:, :3] = 1
        image = scene + 20 * labels[..., None] + rng.integers(-noise, noise + 1, scene.shape)
        put(tmp_path, name, np.uint8(image), labels, ending)
    check_data(pictures)
    files = tmp_path / f"train/images/f.{ending}", tmp_path / "train/masks/f.png"
    with Image.open(files[0]) as image, Image.open(files[1]) as labels:
        put(tmp_path, "val/copy", np.array(image), np.array(labels), "jpg", quality=85)
    with pytest.raises(InputError, match=r":\n +val/copy \(validation\) is train/f \(train\), but"):
        check_data(pictures)


def test_a_damaged_test_case_stops_check_but_not_training(pictures, tmp_path):
    os.truncate(tmp_path / "test/images/d.png", 200)
    assert set(check_data(pictures).fingerprints) == {"train/a", "train/b", "val/c"}
    with pytest.raises(InputError, match=r"d\.png"):
        check_data(pictures, test=True)


def test_a_volume_saved_again_in_another_order_and_type_is_refused(scans, tmp_path):
    before = check_data(scans)
    for name in ("ct.nii.gz", "seg.nii.gz"):
        image = sitk.ReadImage(tmp_path / "p0" / name, sitk.sitkFloat32)
        sitk.WriteImage(sitk.DICOMOrient(image, "SPL"), tmp_path / "p5" / name)
    with pytest.raises(InputError, match=r"p5 \(validation\) has the pixels of p0 \(train\)"):
        check_data(scans)
    split = {side: [case.name for case in cases] for side, cases in before.dataset.splits.items()}
    begun = RunRecord.model_construct(split=split, plan=before.plan, patch=(8, 8, 8))
    resumed = check_data(scans, begun=begun)
    assert (resumed.plan, resumed.patch) == (before.plan, (8, 8, 8))


@pytest.mark.parametrize("unit", [0.001, 0.1, 10])
@pytest.mark.parametrize("case", ["p2", "p5"])
def test_one_case_with_a_header_in_other_units_is_named(scans, tmp_path, case, unit):
    for path in (tmp_path / case).iterdir():
        array = np.asarray(nibabel.load(path).dataobj)
        nibabel.save(nibabel.Nifti1Image(array, np.diag([2 * unit, 2 * unit, 3 * unit, 1])), path)
    with pytest.raises(InputError, match=f"^{case}: measures .* metres or centimetres"):
        check_data(scans)


def test_one_offset_case_is_named(scans, tmp_path):
    file = nibabel.load(tmp_path / "p2/ct.nii.gz")
    nibabel.save(nibabel.Nifti1Image(file.get_fdata() + 200, file.affine), file.get_filename())
    with pytest.raises(InputError, match=r"^p2: has intensities"):
        check_data(scans)
    check_data(apply_overrides(scans, ["preprocess.check_scale=false"]))


def test_a_flip_that_swaps_two_classes_is_refused(pictures, tmp_path):
    rng, (y, x) = np.random.default_rng(0), np.indices(SHAPE)
    shutil.rmtree(tmp_path / "train")
    for i in range(8):
        labels = np.zeros(SHAPE, np.uint8)
        for value, column in ((1, 32), (2, 96)):
            labels[np.hypot(y - rng.uniform(25, 70), x - column - rng.uniform(-8, 8)) < 12] = value
        image = np.where(labels[..., None], 200, 60) + rng.integers(20, size=(*SHAPE, 3))
        put(tmp_path, f"train/f{i}", np.uint8(image), labels)
    config = apply_overrides(pictures, ["data.classes={background: 0, left: 1, right: 2}"])
    check_data(apply_overrides(config, ["augment.mirror=[0]"]))
    with pytest.raises(InputError, match=r"swaps left with right.*augment\.mirror to \[0\]"):
        check_data(apply_overrides(config, ["augment.mirror=[0,1]"]))


def test_check_fetches_the_pretrained_weights(pictures, tmp_path, raunet, monkeypatch):
    fetched = []
    monkeypatch.setattr(MODELS["raunet"], "fetch_weights", lambda m: fetched.append(m.weights))
    config = {"data": pictures.data.model_dump(mode="json", exclude_unset=True)}
    path = save_config(tmp_path / "c.yaml", config | {"model": {"name": "raunet"}})
    assert "kB in" in raunet("check", config=path)
    assert len(fetched) == 1
    assert "resnet34" in fetched[0]


def test_check_starts_no_backend(tmp_path):
    """JAX cannot start the platform that is asked for here, so any use of a device would fail."""
    path = save_config(tmp_path / "c.yaml", write_volumes(tmp_path / "data"))
    command = [sys.executable, "-m", "raunet_jax", "check", "--config", path]
    command += ["--sheet", tmp_path / "sheet.png"]
    environment = os.environ | {"JAX_PLATFORMS": "absent"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "No problems" in done.stdout, done.stderr
