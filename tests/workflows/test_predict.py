import csv
import itertools
import json
import os
import shutil
import subprocess
import sys

import jax
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from etils import epath
from PIL import Image
from samples import read_metrics

from raunet_jax import io
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.core.label_encoding import SOFTMAX
from raunet_jax.data.phantoms import phantom
from raunet_jax.evaluation.score_files import read_scores
from raunet_jax.inference import windowed_network
from raunet_jax.inference.predictor import Predictor
from raunet_jax.inference.windowed_network import WindowedNetwork
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.workflows.predict import open_model

pytestmark = pytest.mark.slow


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


@pytest.mark.parametrize(
    ("task", "cases", "key"), [("volumes", "p[456]", "dice"), ("frames", "v1", "pooled_dice")]
)
def test_validation_predict_and_evaluate_agree(raunet, task, cases, key, request, tmp_path):
    folder = request.getfixturevalue(task)
    for case in (folder / "data").glob(cases):
        shutil.copytree(case, tmp_path / "held out" / case.name)
    extras = ["--probabilities", *["--planning"] * (task == "volumes")]
    raunet("predict", *extras, model=folder / "run", input="held out", output="masks")
    printed = raunet("evaluate", pred="masks", truth="held out", output="s", model=folder / "run")
    validated = read_metrics(folder / "run")[-1]["validation/score"]
    assert json.loads((tmp_path / "s/scores.json").read_text())["mean"][key] == validated
    assert f"{validated:.4f}" in printed
    ours, theirs = (read_scores(epath.Path(f)) for f in ("s", folder / "run/validation/100"))
    assert ours.mean == theirs.mean  # Surfaces, curves and intervals too.
    assert 0 < ours.mean.auc < 1
    for report in (tmp_path / "s/report.html", folder / "run/report.html"):
        assert report.read_text().count("data:image/") >= 6


def test_evaluate_needs_no_model_and_every_prediction(raunet, frames, tmp_path):
    video = frames / "data/v1"
    raunet("predict", model=frames / "run", input=video / "images", output="masks")
    options = {"pred": "masks", "truth": video / "masks", "output": "s"}
    validated = read_metrics(frames / "run")[-1]["validation/score"]
    assert f"{validated:.4f}" in raunet("evaluate", **options)
    assert "instrument" in raunet("evaluate", **options, config=frames / "config.yaml")
    (tmp_path / "masks/1.png").unlink()
    assert "no prediction: 1.png" in raunet("evaluate", **options, status=1)
    raunet("evaluate", "--only-predicted", **options)
    assert list(json.loads((tmp_path / "s/scores.json").read_text())["cases"]) == ["0", "2"]


def test_every_orientation_and_format_gives_one_mask(raunet, volumes, tmp_path):
    scan = nibabel.load(volumes / "data/p5/ct.nii.gz")
    scan = nibabel.Nifti1Image(np.asarray(scan.dataobj), scan.affine @ np.diag([1.1, 1, 5 / 3, 1]))
    (tmp_path / "in").mkdir()
    turns = itertools.product(
        itertools.permutations(range(3)), itertools.product([1, -1], repeat=3)
    )
    for i, turn in enumerate(turns):
        nibabel.save(scan.as_reoriented(np.transpose(turn)), f"in/{i}.nii.gz")
    for ending in ("nrrd", "mha"):
        sitk.WriteImage(sitk.ReadImage("in/29.nii.gz"), f"in/{ending}.{ending}")
    raunet("predict", model=volumes / "run", input="in", output="out")

    expected = voxels("out/0.nii.gz")
    assert {0, 205, 420} <= set(np.unique(expected)) <= {0, 205, 420, 850}
    for name in [*range(48), "nrrd", "mha"]:
        mask = nibabel.load(f"out/{name}.nii.gz")
        source = nibabel.load(f"in/{name if isinstance(name, int) else 29}.nii.gz")
        assert mask.shape == source.shape
        np.testing.assert_allclose(mask.affine, source.affine, atol=1e-4)
        np.testing.assert_array_equal(nibabel.as_closest_canonical(mask).dataobj, expected)


def test_frames_of_any_size_keep_their_size_and_folder(raunet, frames, tmp_path):
    shapes = {"a/x": (1080, 1920), "b/x": (275, 801), "é 1.2": (17, 16)}
    for name, shape in shapes.items():
        io.write_image(f"in/{name}.png", phantom("instruments", shape, 0)[0])
    shutil.copytree(frames / "run", "copy")
    open_model("copy").segmenter(io.read_image("in/b/x.png"))
    compiled = windowed_network._compiled(True)._cache_size()
    raunet("predict", model="copy", input="in", output="out")
    assert windowed_network._compiled(True)._cache_size() == compiled
    for name, shape in shapes.items():
        mask = np.array(Image.open(tmp_path / f"out/{name}.png"))
        assert mask.shape == shape
        assert set(np.unique(mask)) <= {0, 255}


def test_bad_inputs_fail_alone(raunet, volumes, frames, tmp_path):
    scan = io.read_image(volumes / "data/p0/ct.nii.gz")
    io.write_image("in/good.nii.gz", scan)
    io.write_image("in/rescaled.nii.gz", Scan(np.float32(scan.array + 1000) / 1500, scan.geometry))
    (tmp_path / "in/cut.nii.gz").write_bytes((tmp_path / "in/good.nii.gz").read_bytes()[:999])
    shutil.copy(frames / "data/v0/images/0.png", "in/frame.png")
    printed = raunet("predict", model=volumes / "run", input="in", output="out", status=1)
    for part in ("cut.nii.gz", "rescaled.nii.gz: has intensities", "frame.png: is a frame"):
        assert part in printed
    assert [path.name for path in (tmp_path / "out").glob("[!.]*")] == ["good.nii.gz"]


def test_nothing_but_untouched_predictions_is_overwritten(raunet, frames, tmp_path):
    shutil.copytree(frames / "data/v1", "v")
    options = {"model": frames / "run", "input": "v/images"}
    assert "one of the inputs" in raunet(
        "predict", "--overwrite", **options, output="v/images", status=1
    )
    assert "other than predict" in raunet("predict", **options, output="v/masks", status=1)
    for _ in range(2):
        assert "3 of 3" in raunet("predict", **options, output="v/images/out")
    shutil.move("v/images/out", "out")
    Image.new("L", (51, 37)).save("out/0.png")
    raunet("predict", **options, output="out", status=1)
    raunet("predict", "--overwrite", **options, output="out")
    assert np.any(Image.open(tmp_path / "out/0.png"))


def test_an_ensemble_averages_the_probabilities_of_its_runs(raunet, volumes, tmp_path):
    shutil.copytree(volumes / "run", "coarse")
    run = RunFolder("coarse")
    record = run.read_record()
    plan = record.plan.model_copy(update={"spacing": (3.0, 3.0, 3.0)})
    run.write_record(record.model_copy(update={"plan": plan}))
    scan = nibabel.load(volumes / "data/p6/ct.nii.gz")
    nibabel.save(scan.as_reoriented([[2, -1], [0, 1], [1, -1]]), "ct.nii.gz")
    runs = {"a": volumes / "run", "b": "coarse", "both": [volumes / "run", "coarse"]}
    for name, model in runs.items():
        raunet("predict", "--probabilities", model=model, input="ct.nii.gz", output=name)
    a, b, both = (voxels(f"{name}/ct.probabilities.nii.gz") for name in runs)
    assert np.abs(a - b).max() > 0.2
    np.testing.assert_allclose(both, (a + b) / 2, atol=1.01 / 255)
    chosen = np.searchsorted([0, 205, 420, 850], voxels("both/ct.nii.gz"))
    np.testing.assert_array_equal(
        np.take_along_axis(both, chosen[..., None], -1)[..., 0], both.max(-1)
    )


def test_mirrored_prediction_is_the_mean_over_flips(frames):
    scan = io.read_image(frames / "data/v0/images/0.png")
    (plain,) = open_model(frames / "run").segmenter.networks
    (mirrored,) = open_model(frames / "run", overrides=["predict.mirror=true"]).segmenter.networks

    def logits(network, axes=()):
        flipped = Scan(np.flip(scan.array, axes), scan.geometry)
        return np.flip(np.concatenate(list(network.logits(flipped))), axes)

    expected = np.mean([logits(plain, axes) for axes in [(), 0, 1, (0, 1)]], axis=0)
    np.testing.assert_allclose(logits(mirrored), expected, atol=1e-4)


def test_min_size_removes_pieces(raunet, volumes):
    options = {"model": volumes / "run", "input": volumes / "data/p6/ct.nii.gz"}
    raunet("predict", **options, output="out", set="predict.min_size=1e9")
    assert not voxels("out/ct.nii.gz").any()
    assert "only predict.*" in raunet("predict", **options, output="out", set="seed=1", status=1)


def test_a_video_gives_each_frames_mask_and_an_overlay(raunet, frames):
    with io.VideoWriter("in/op.mp4", 30) as video:
        for seed in range(5):
            video.write(phantom("instruments", (80, 128), seed)[0].array)
    raunet("predict", model=frames / "run", input="in", output="out")
    segment = open_model(frames / "run").segmenter
    rows = list(csv.DictReader(epath.Path("out/op.areas.csv").read_text().splitlines()))
    with io.VideoReader("in/op.mp4") as source, io.VideoReader("out/op.overlay.mp4") as overlay:
        assert (overlay.rate, overlay.count) == (30, 5)
        for number, frame in enumerate(source):
            mask = io.read_values(f"out/op/{number:06d}.png")
            expected = segment(Scan(frame, mask.geometry)).labels
            np.testing.assert_array_equal(Image.open(f"out/op/{number:06d}.png"), 255 * expected)
            area = int(expected.sum())
            assert rows[number] == {
                "frame": str(number),
                "present": "instrument" * bool(area),
                "instrument": str(area),
                "time_seconds": str(round(number / 30, 6)),
            }


def test_logits_are_interpolated_before_the_argmax(volumes):
    (network,) = open_model(volumes / "run").segmenter.networks
    identity = jax.tree_util.Partial(lambda x: jax.numpy.concatenate([-x, x], -1))
    plan = network.plan.model_copy(
        update={"spacing": (8, 2, 3), "normalise": "case", "windows": (), "levels": ()}
    )
    scan = io.read_image(volumes / "data/p0/ct.nii.gz")
    ramp = np.float32(np.indices(scan.geometry.shape)[:2].sum(0))[..., None]
    classes = open_model(volumes / "run").segmenter.classes
    segment = Predictor([WindowedNetwork(identity, plan, (4, 9, 7))], classes, SOFTMAX)
    labels = segment(Scan(ramp, scan.geometry)).labels
    clear = np.abs(ramp - ramp.mean())[6:18, ..., 0] > 0.5
    np.testing.assert_array_equal(labels[6:18][clear], (ramp > ramp.mean())[6:18, ..., 0][clear])


def test_one_patients_mask_never_replaces_anothers(raunet, volumes, tmp_path):
    options = {"model": volumes / "run", "output": "out"}
    raunet(
        "predict", "--probabilities", "--planning", input=volumes / "data/p0/ct.nii.gz", **options
    )
    assert {"ct.glb", "ct.kidney.stl", "ct.seg.nrrd", "ct.volumes.csv"} < set(os.listdir("out"))
    printed = raunet("predict", input=volumes / "data/p2/ct.nii.gz", **options, status=1)
    assert "result of another input" in printed
    raunet("predict", input=volumes / "data/p0/ct.nii.gz", **options)
    assert [path.name for path in (tmp_path / "out").glob("[!.]*")] == ["ct.nii.gz"]


def test_a_bundle_is_the_model_of_its_run_and_an_ensemble_is_not(raunet, volumes):
    options = {"input": volumes / "data/p0", "output": "out"}
    printed = raunet("predict", model=volumes / "run", **options)
    assert "1 file" in printed
    assert "seg.nii.gz" in printed
    raunet("export", model=volumes / "run", output="bundle")
    changes = ["predict.min_size={mass: 9}", 'predict.colours.kidney="#ff00ff"']
    raunet("predict", "--planning", model="bundle", **options, set=changes)
    assert sitk.ReadImage("out/ct.seg.nrrd").GetMetaData("Segment0_Color").split()[1] == "0.000000"
    assert "another model" in raunet("predict", model=["bundle"] * 2, **options, status=1)
    assert "'cyst'" in raunet(
        "predict", model="bundle", **options, set="predict.min_size.cyst=1", status=1
    )


def test_latin_1_names_work_through_every_command(raunet, frames, tmp_path):
    name = os.fsdecode(b"M\xfcller")
    data, run = shutil.copytree(frames / "data", tmp_path / name), f"{name} run"
    for file in list(data.glob("*/*/0.png")):
        file.rename(file.with_stem(name))
    options = {"config": frames / "config.yaml", "set": [f"data.root={name}", "train.steps=2"]}
    raunet("init", name)
    raunet("check", **options)
    raunet("shard", **options, output=f"{name} shards", name="frames")
    raunet("train", **options, workdir=run)
    raunet("train", workdir=run)
    raunet("export", model=run, output=f"{name} bundle")
    raunet("predict", model=f"{name} bundle", input=data / "v1", output=f"{name} masks")
    assert os.path.exists(f"{name} masks/images/{name}.png")
    raunet("evaluate", pred=f"{name} masks", truth=data / "v1", output=f"{name} scores", model=run)
    assert "Müller" in (tmp_path / f"{name} scores/scores.csv").read_text("utf-8")


def test_every_command_names_the_package_that_a_bucket_needs(raunet, frames, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    config, run, masks = frames / "config.yaml", frames / "run", frames / "data/v1/masks"
    commands = {
        "check": {"config": config},
        "train": {"config": config, "workdir": "new"},
        "predict": {"model": run, "input": frames / "data", "output": "out"},
        "evaluate": {"pred": masks, "truth": masks, "output": "scores", "model": run},
        "export": {"model": run, "output": "bundle"},
    }
    for command, options in commands.items():
        for key in options.keys() - {"config"} or ["set"]:
            bucket = {key: ("data.root=" if key == "set" else "") + "s3://in-memory/x"}
            assert "pip install s3fs" in raunet(command, **options | bucket, status=1), key
    assert "pip install s3fs" in raunet("init", "s3://in-memory/x", status=1)


def test_a_second_process_compiles_nothing_for_100_scans_of_new_shapes(raunet, volumes):
    raunet("predict", model=volumes / "run", input=volumes / "data/p0/ct.nii.gz", output="first")
    shutil.copytree(volumes / "run", "run")
    raunet("train", workdir="run", set="train.steps=101")
    scan = io.read_image(volumes / "data/p6/ct.nii.gz")
    for i in range(100):
        part = scan.array[i % 10 :, i // 10 :]
        io.write_image(f"in/{i}.nii.gz", Scan(part, Geometry(part.shape[:3], scan.geometry.affine)))
    script = """
import collections, jax
from raunet_jax.cli.main import main
from raunet_jax.ops.compiler import _has_onednn, _is_known
seen = collections.Counter()
jax.monitoring.register_event_listener(lambda event, **_: seen.update([event.split("/")[-1]]))
assert main("predict --model run --input in --output out".split()) == 0
probes = sum(each.cache_info().currsize for each in (_is_known, _has_onednn))  # Tiny programs.
assert seen["cache_hits"] == 1 + probes and not seen["cache_misses"], seen
assert main("train --workdir run --set train.steps=102".split()) == 0
assert seen["cache_hits"] > 2 + probes and not seen["cache_misses"], seen
"""
    subprocess.run([sys.executable, "-c", script], check=True)
