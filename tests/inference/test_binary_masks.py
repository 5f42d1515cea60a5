"""`--per-structure`. A stand-in for the network takes each pixel's value for its class."""

from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.workflows.predict import Model

LABELS = np.random.default_rng(0).integers(0, 3, (8, 9, 10))
AFFINE = np.array([[0, 0, 2, 5], [-0.5, 0, 0, 6], [0, 0.75, 0, 7], [0, 0, 0, 1]])


@dataclass
class ByValue:
    classes: ClassTable
    rank: int
    channels: int

    def __call__(self, scan, *, probabilities=False):
        return Segmentation(np.uint8(scan.array[..., 0] // 100), None, scan.geometry, self.classes)


def predict(names=("kidney_left", "vertebrae_L1", "cyst"), rank=3, **options):
    classes = ClassTable(("background", *names), tuple((7 * n,) for n in range(len(names) + 1)))
    model = Model(ByValue(classes, rank, 1 if rank == 3 else 3), None, {}, lambda: "model")
    Path("out").mkdir(exist_ok=True)
    model.segment_files("in", "out", **{"per_structure": True} | options)
    return sorted(str(path.relative_to("out")) for path in Path("out").glob("**/[!.]*"))


def scan(path="in/ct.nii.gz"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(np.int16(LABELS * 100), AFFINE), path)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def test_each_class_gets_a_binary_volume_on_the_scans_grid():
    scan()
    predict()
    for number, name in enumerate(["kidney_left", "vertebrae_L1", "cyst"], 1):
        mask = nibabel.load(f"out/ct/{name}.nii.gz")
        assert mask.get_data_dtype() == np.uint8
        np.testing.assert_array_equal(mask.affine, AFFINE)
        np.testing.assert_array_equal(mask.get_fdata(), np.equal(LABELS, number))


def test_class_names_become_safe_and_distinct_file_names():
    scan()
    names = predict(("../../up", "Vein", "vein", "aux", "***", "é" * 200))
    stems = ["Vein", "aux-4", "class", "up", "vein-3", "é" * 30]
    assert names == ["ct", "ct.nii.gz", *(f"ct/{stem}.nii.gz" for stem in stems)]


def test_they_go_with_their_folder_when_they_are_not_asked_for_again():
    scan()
    assert predict() == predict()
    assert predict(per_structure=False) == ["ct.nii.gz"]


def test_someones_labels_of_the_same_names_are_never_lost():
    scan()
    scan("out/ct/cyst.nii.gz")
    theirs = Path("out/ct/cyst.nii.gz").read_bytes()
    predict(per_structure=False)
    with pytest.raises(InputError, match=r"cyst\.nii\.gz exists, and was made or changed"):
        predict()
    assert Path("out/ct/cyst.nii.gz").read_bytes() == theirs
    predict(overwrite=True)
    assert [p.read_bytes() for p in Path("out/.raunet_replaced").rglob("*.gz")] == [theirs]


def test_a_scan_whose_mask_would_be_anothers_structure_is_refused():
    scan()
    np.random.default_rng(1).shuffle(other := np.arange(720, dtype=np.int16) % 299)
    Path("in/ct").mkdir()
    nibabel.save(nibabel.Nifti1Image(other.reshape(8, 9, 10), AFFINE), "in/ct/cyst.nii.gz")
    with pytest.raises(InputError, match=r"and a structure of .* would share the output"):
        predict(overwrite=True)


def test_frames_and_videos_get_a_png_for_each_class():
    frame = np.zeros((16, 32, 3), np.uint8)
    frame[:, :16] = 150
    Image.fromarray(frame).save("in/still.png")
    with io.VideoWriter("in/op.mp4", 25) as video:
        video.write(frame)
        video.write(frame)
    predict(("tool", "hook"), rank=2)
    for name in ("still", "op/000001"):
        tool, hook = (np.array(Image.open(f"out/{name}.{c}.png")) for c in ("tool", "hook"))
        np.testing.assert_array_equal(tool, 255 * (frame[..., 0] > 0))
        assert not hook.any()
    assert not [
        name for name in predict(("tool", "hook"), 2, per_structure=False) if "tool" in name
    ]
