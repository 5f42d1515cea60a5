"""Converted nnU-Net models, against the masks that nnU-Net 2.8.1 itself made with them.

`scripts/freeze_nnunet.py` made the archive. Its networks are random, so their masks are all border.
"""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import jax
import nibabel
import numpy as np
import pytest
from samples import save_config
from scipy import ndimage

from raunet_jax import io
from raunet_jax.api import InputError, open_model
from raunet_jax.config import load_config
from raunet_jax.core.pytrees import flatten
from raunet_jax.data.prepare import prepare_cases
from raunet_jax.data.preprocess import preprocess_image
from raunet_jax.ops.splines import resample_spline
from raunet_jax.runs.initial_weights import initial_variables
from raunet_jax.runs.loading import read_spec, read_variables
from raunet_jax.workflows.check import check_data
from raunet_jax.workflows.convert import convert_nnunet
from raunet_jax.workflows.train_record import new_record

SCANS = ("LPS", "IPL", "RAS")
CHECKPOINT = Path("plain/model/fold_0/checkpoint_final.pth")
CONFIGURATION = "configurations.base"
ARGUMENTS = f"{CONFIGURATION}.architecture.arch_kwargs"


@pytest.fixture(autouse=True)
def _unpacked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(Path(__file__).with_name("nnunet_oracle.zip"))


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def assert_same_mask(ours, theirs):
    assert np.mean(ours == theirs) > 0.999
    values = np.unique(theirs)
    assert len(values) >= 3
    for a, b in ((ours == value, theirs == value) for value in values):
        assert 2 * np.sum(a & b) / (a.sum() + b.sum()) > 0.99


def edit_pickle(path, edit):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, edit(data) if name.endswith("data.pkl") else data)


@pytest.mark.parametrize("name", ["plain", "residual", "old_2d"])
def test_the_masks_are_nnunets(name, raunet):
    raunet("convert", nnunet=f"{name}/model", output="bundle")
    raunet("predict", model="bundle", input=f"{name}/scans", output="masks")
    model = open_model("bundle")
    for scan in SCANS:
        theirs = voxels(f"{name}/masks/{scan}.nii.gz")
        assert_same_mask(voxels(next(Path("masks").glob(f"{scan}*.nii.gz"))), theirs)
        paths = sorted(Path(name).glob(f"scans/{scan}*"))
        result = model.segment(paths, probabilities=True)
        assert_same_mask(result.mask, theirs)
        outside = [0, 0, 0] if name == "residual" else [255, 0, 0]
        assert result.probabilities[0, 0, 0].tolist() == outside


def test_with_the_training_orientation_a_scan_may_be_stored_in_any(raunet):
    assert "--orientation" in raunet("convert", nnunet="plain/model", output="stored")
    raunet("convert", nnunet="plain/model", output="bundle", orientation="ipl")
    scan, mask = (
        nibabel.as_closest_canonical(nibabel.load(f"plain/{name}.nii.gz"))
        for name in ("scans/IPL_0000", "masks/IPL")
    )
    result = open_model("bundle").segment(np.asarray(scan.dataobj), affine=scan.affine)
    assert_same_mask(result.mask, np.asarray(mask.dataobj))
    assert "one letter each" in raunet(
        "convert", nnunet="plain/model", output="other", orientation="LRS", status=1
    )


@pytest.mark.parametrize("order", [0, 1, 3])
def test_splines_are_scipys(order):
    volume = np.random.default_rng(0).standard_normal((9, 14, 6), np.float32)
    zoom = np.divide(target := (21, 8, 9), volume.shape)
    expected = ndimage.zoom(volume, zoom, order=order, mode="nearest", grid_mode=True)
    expected = expected.clip(volume.min(), volume.max())
    np.testing.assert_allclose(
        resample_spline(volume, target, order, range(3)), expected, atol=1e-5
    )


def test_export_gives_the_mean_of_the_folds(raunet):
    raunet("convert", nnunet="plain/model", output="both")
    raunet("export", model="both", output="exported")
    network = jax.export.deserialize(bytearray(Path("exported/network.stablehlo").read_bytes()))
    window, each = np.random.default_rng(0).standard_normal((1, 12, 20, 16, 1), np.float32), []
    for fold in "01":
        convert_nnunet("plain/model", fold, folds=[fold])
        forward = jax.jit(read_spec(fold).build_network().forward)
        each.append(forward(read_variables(fold), window))
    np.testing.assert_allclose(network.call(window), np.mean(each, 0), atol=1e-3)
    card = Path("exported/README.md").read_text()
    assert "from nnU-Net" in card
    assert "(1, 12, 20, 16, 1)" in card


@pytest.mark.slow
def test_fine_tuning_keeps_the_preprocessing_and_starts_from_one_fold(raunet, tmp_path):
    raunet("convert", nnunet="plain/model", output="bundle")
    raunet("convert", nnunet="plain/model", output="first", folds="0")
    spec = read_spec("bundle")
    data = {"root": "plain", "images": "scans/{name}_0000.nii.gz", "labels": "masks/{name}.nii.gz"}
    data |= {"classes": {"background": 0, "kidney": 1, "tumour": 2}, "split": {"validation": "RAS"}}
    config = {"data": data, "model": spec.network.model_dump(), "augment": {"mirror": []}}
    config["train"] = {"init_from": "bundle", "steps": 2, "batch_size": 2, "precision": "float32"}
    path = save_config(tmp_path / "config.yaml", config | {"optimiser": {"learning_rate": 1e-7}})
    checked = check_data(config := load_config(path))
    record = new_record(config, checked)
    assert (record.plan.nnunet, record.patch) == (spec.plan.nnunet, spec.patch)
    start = flatten(initial_variables(record, record.spec.build_network()))
    np.testing.assert_equal(start, flatten(read_variables("first")))
    for case in prepare_cases(
        checked.dataset.train, spec.classes, record.plan, None, checked.cache
    ):
        image = preprocess_image(io.read_image(f"plain/scans/{case.name}_0000.nii.gz"), spec.plan)
        np.testing.assert_array_equal(case.open("image"), image)
        assert case.shape == image.shape[:-1]

    raunet("train", config=path, workdir="run")
    scan, flat = "plain/scans/IPL_0000.nii.gz", ["predict.mirror=false"]
    assert_same_mask(*(open_model(m, overrides=flat).segment(scan).mask for m in ("run", "first")))
    with pytest.raises(InputError, match=r"augment\.mirror would flip the wrong ones"):
        check_data(load_config(path, ["augment.mirror=[1, 2]"]))


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("image_reader_writer", "Tiff3DIO", "reader Tiff3DIO"),
        ("label_manager", "Mine", "label manager Mine"),
        (f"{CONFIGURATION}.spacing", [1, 1, float("inf")], "finite number"),
        ("transpose_forward", [0, 0, 1], "transpose_forward"),
        ("foreground_intensity_properties_per_channel", {}, "intensities of channel 0"),
        ("configurations.used.previous_stage", "3d_lowres", "cascade"),
        (f"{CONFIGURATION}.inherits_from", "used", "lacks the configuration used"),
        (f"{CONFIGURATION}.preprocessor_name", "Mine", "preprocessor Mine"),
        (f"{CONFIGURATION}.normalization_schemes", ["Mine"], "normalisation Mine"),
        (f"{CONFIGURATION}.resampling_fn_data", "resample_torch_fornnunet", "resample_torch"),
        (f"{CONFIGURATION}.resampling_fn_data_kwargs.mode", "wrap", "mode"),
        (f"{CONFIGURATION}.resampling_fn_probabilities_kwargs.order", 3, "logits with the order 3"),
        (f"{CONFIGURATION}.architecture.network_class_name", "a.Primus", "architecture Primus"),
        (f"{ARGUMENTS}.norm_op", "torch.nn.BatchNorm3d", "norm BatchNorm3d"),
        (f"{ARGUMENTS}.norm_op_kwargs.eps", 0.1, "'eps': 0.1"),
        (f"{ARGUMENTS}.nonlin", "torch.nn.GELU", "activation GELU"),
        (f"{ARGUMENTS}.nonlin_kwargs.negative_slope", 0.2, "negative_slope 0.2"),
        (f"{ARGUMENTS}.nonlin_first", True, "nonlin_first"),
        (f"{ARGUMENTS}.block", "BottleneckD", "block"),
        (f"{ARGUMENTS}.strides", [[1, 1], [2, 2]], "must have 3 numbers"),
        (f"{ARGUMENTS}.n_conv_per_stage", [1, 1], "has the weights encoder.stages.1.0.convs.1"),
        (f"{ARGUMENTS}.n_conv_per_stage", [2, 2], "lacks the weights encoder.stages.0.0.convs.1"),
        (f"{ARGUMENTS}.features_per_stage", [4, 8], "another network"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(key, value, named):
    path = Path("plain/model/plans.json")
    plans = part = json.loads(path.read_text())
    *parents, last = key.split(".")
    for parent in parents:
        part = part[parent]
    part[last] = value
    path.write_text(json.dumps(plans))
    with pytest.raises(InputError, match=rf"plain/model/.*{named}"):
        convert_nnunet("plain/model", "bundle")
    assert not Path("bundle").exists()


def test_an_unknown_trainer_is_refused():
    edit_pickle(CHECKPOINT, lambda data: data.replace(b"_250epochs", b"UMambaBot_"))
    with pytest.raises(InputError, match="the trainer nnUNetTrainerUMambaBot_ cannot"):
        convert_nnunet("plain/model", "bundle")


@pytest.mark.parametrize(
    ("function", "message"), [(open, r"names the code _?io\.open"), (np.save, "is no checkpoint")]
)
def test_a_checkpoint_runs_nothing(function, message):
    class WritesAFile:
        def __reduce__(self):
            return function, ("written.npy", "w")

    edit_pickle(CHECKPOINT, lambda _: pickle.dumps(WritesAFile()))
    with pytest.raises(InputError, match=message):
        convert_nnunet("plain/model", "bundle")
    assert not Path("written.npy").exists()


def test_folds_and_checkpoints_are_chosen_as_documented(raunet):
    def convert(status=0, **options):
        shutil.rmtree("bundle", ignore_errors=True)
        options = {"nnunet": "plain/model"} | options
        return " ".join(raunet("convert", output="bundle", status=status, **options).split())

    shutil.copytree(CHECKPOINT.parent, "plain/model/fold_all")
    assert "checkpoint_final.pth of fold_0, fold_1." in convert()
    assert "checkpoint_final.pth of fold_all." in convert(folds="all")
    CHECKPOINT.rename(best := CHECKPOINT.with_name("checkpoint_best.pth"))
    assert "no checkpoint_final.pth in fold_0" in convert(1)
    assert "checkpoint_best.pth of fold_0." in convert(folds="0")
    assert "no checkpoint_best.pth in fold_1" in convert(1, checkpoint="best")
    best.write_bytes(best.read_bytes()[:-200])
    assert "truncated or damaged" in convert(1, folds="0")
    for wrong in ("plain", "plain/model/fold_1"):
        assert "plain/model." in convert(1, nnunet=wrong)
