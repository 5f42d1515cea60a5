"""Overlapping regions with sigmoid outputs, from a config or a dataset.json to scores and masks."""

import json

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from samples import save_config, write_volumes
from scipy import special

from raunet_jax import io, losses
from raunet_jax.config import load_config
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.core.label_encoding import encoding_of
from raunet_jax.data.class_table import class_table
from raunet_jax.data.dataset import find_dataset
from raunet_jax.evaluation.measure import measure
from raunet_jax.metrics import threshold_counts
from raunet_jax.ops.resample import resample_and_decode, resample_linear
from raunet_jax.runs.initial_weights import initial_variables
from raunet_jax.runs.loading import read_variables
from raunet_jax.workflows.check import check_data
from raunet_jax.workflows.train_record import new_record

CLASSES = {"background": 0, "kidney": 1, "tumour": 2, "cyst": 3}
REGIONS = {"all": ["tumour", "cyst", "kidney"], "masses": ["tumour", "cyst"], "tumour": "tumour"}
KITS = class_table(DataSettings(classes=CLASSES, regions=REGIONS), None)
SIGMOIDS = encoding_of(KITS)
KITS_JSON = {
    "labels": {"background": 0, "kidney": [1, 2, 3], "masses": [2, 3], "tumor": 2, "ignore": 4},
    "regions_class_order": [1, 3, 2],
}


def targets(labels):
    return np.stack([labels > 0, labels > 1, labels == 2], -1)


def test_the_losses_count_every_region():
    rng = np.random.default_rng(0)
    logits, labels = rng.standard_normal((2, 40, 3), np.float32), rng.choice(5, (2, 40))
    z, y = logits[labels < 4], np.float32(targets(labels[labels < 4]))
    p, entropy = special.expit(z), float(optax.sigmoid_binary_cross_entropy(z, y).mean())
    dice = 2 * (p * y).sum(0) / (p + y).sum(0)
    expected = {
        losses.cross_entropy: entropy,
        losses.focal: float(optax.sigmoid_focal_loss(z, y).mean()),
        losses.dice: 1 - dice.mean(),
        losses.tversky: 1 - np.mean((p * y).sum(0) / (0.3 * p + 0.7 * y).sum(0)),
        losses.cel_dice: 0.8 * entropy - 0.2 * np.log(dice).mean(),
    }
    for loss, value in expected.items():
        assert loss(logits, labels, encoding=SIGMOIDS, ignore_label=4) == pytest.approx(value, 1e-5)
    with pytest.raises(ValueError, match="the label 4"):
        losses.dice(logits, labels, encoding=SIGMOIDS)


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_regions_are_painted_in_order(array):
    logits = array([[-1, -1, -900.0], [1, -1, -1], [1, 1, -1], [1, 1, 900], [-1, -1, 1], [0, 0, 0]])
    assert SIGMOIDS.decode([logits], probabilities=False)[0].tolist() == [0, 1, 3, 2, 2, 0]
    labels, maps = SIGMOIDS.decode([logits, logits], probabilities=True)
    assert (labels.tolist(), labels.dtype) == ([0, 1, 3, 2, 2, 0], np.uint8)
    np.testing.assert_allclose(maps, 255 * special.expit(logits), atol=0.51)


def test_the_resamplers_shortcut_changes_no_label():
    rng, grids = np.random.default_rng(0), ((60, 60), (151, 97))
    signs = np.kron(rng.choice([-1, 1], (2, 2, 3)), np.ones((30, 30, 1)))
    logits = np.float32(signs * rng.uniform(0.1, 3, signs.shape))
    logits[:30, :30] = rng.normal(size=(30, 30, 3)) + np.array([0, 0, 9])
    (quick,) = resample_and_decode([logits], *grids, SIGMOIDS.decode_logits)
    np.testing.assert_array_equal(quick, SIGMOIDS.decode_logits(*resample_linear([logits], *grids)))


def test_a_regions_curve_is_that_of_its_own_map():
    rng = np.random.default_rng(0)
    truth, maps = np.uint8(rng.choice(4, (9, 9))), np.uint8(rng.choice(256, (9, 9, 3)))
    maps = np.sort(maps)[..., ::-1]
    curves = measure(truth, truth, maps, None, "", KITS, ScoreSettings()).curves
    for n, name in enumerate(REGIONS):
        assert curves[name] == threshold_counts(targets(truth)[..., n], maps[..., n]).tolist()


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        (REGIONS | {"other": ["stone"]}, "stone is no foreground class"),
        (REGIONS | {"other": ["background"]}, "background is no foreground class"),
        ({"masses": ["tumour", "cyst"]}, "kidney is in no region"),
        ({"kidney": ["kidney", "tumour", "cyst"]}, "kidney is a class already"),
        (dict(reversed(REGIONS.items())), "largest first"),
    ],
)
def test_regions_that_make_no_mask_are_refused(regions, message):
    with pytest.raises(InputError, match=f"data.regions: .*{message}"):
        class_table(DataSettings(classes=CLASSES, regions=regions), None)


def test_nnunets_regions_are_read_unless_the_config_has_classes(tmp_path, raunet):
    def classes(description, **settings):
        (tmp_path / "kits/dataset.json").write_text(json.dumps(description))
        return find_dataset(DataSettings(root="kits", split={"validation": []}, **settings)).classes

    for name in ("imagesTr/a_0000", "labelsTr/a"):
        values = np.uint8(np.arange(64).reshape(4, 4, 4, 1) % 5)
        io.write_image(f"kits/{name}.nii.gz", Scan(values, Geometry((4, 4, 4), np.eye(4))))
    table = classes(KITS_JSON)
    assert table.names == ("background", "kidney_only", "tumor", "masses_only")
    assert ([r.classes for r in table.regions], table.ignore) == ([(1, 2, 3), (3, 2), (2,)], (4,))
    raunet("init", "kits")
    written = load_config(tmp_path / "kits.yaml", ["data.split.validation=[]"])
    assert find_dataset(written.data).classes == table
    assert not classes(KITS_JSON, classes=CLASSES).regions
    assert not classes(KITS_JSON, regions={}).regions
    for order in ([1, 2, 3], [1, 2, 2], [1, 3]):
        with pytest.raises(InputError, match="regions_class_order"):
            classes(KITS_JSON | {"regions_class_order": order})


@pytest.mark.slow
def test_from_training_to_scores_and_fine_tuning(tmp_path, raunet):
    config = write_volumes(tmp_path / "data")
    regions = {"body": ["kidney", "vessel", "mass"], "mass": ["mass"]}
    config["data"]["regions"] = regions
    config["model"] = {"name": "unet", "widths": [6, 8], "depth": 1}
    path = save_config(tmp_path / "config.yaml", config)
    raunet("train", config=path, workdir="run")
    raunet("export", model="run", output="bundle")
    assert "| 0 | body | 205, 420, 850 |" in (tmp_path / "bundle/README.md").read_text()
    raunet("predict", "--probabilities", model="bundle", input="data", output="masks")
    raunet("evaluate", model="bundle", pred="masks", truth="data", output="scores")
    scores = json.loads((tmp_path / "scores/scores.json").read_text())
    body, mass = scores["regions"]["body"], scores["classes"]["mass"]
    assert min(body["dice"], body["auc"]) > 0.5
    assert scores["mean"]["dice"] == pytest.approx((body["dice"] + mass["dice"]) / 2)

    regions = {"body": regions["body"], "vessel": ["vessel"], "mass": ["mass"]}
    child = load_config(path, ["data.regions=null", f"data.regions={json.dumps(regions)}"])
    child = load_config(child, ["train.init_from=bundle"])
    record = new_record(child, check_data(child))
    ours = initial_variables(record, record.spec.build_network())["params"]["logits"]["kernel"]
    theirs = read_variables("bundle")["params"]["logits"]["kernel"]
    np.testing.assert_array_equal(ours[..., [0, 2]], theirs)
