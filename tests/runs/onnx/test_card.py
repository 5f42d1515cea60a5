"""The example in a model card must give the mask that `predict` gives."""

import contextlib
import re
import shutil
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import nibabel
import numpy as np
import onnx
import onnxruntime
import pytest
from etils import epath
from PIL import Image
from samples import random_variables
from scipy import ndimage

from raunet_jax import api
from raunet_jax.core.classes import ClassTable
from raunet_jax.data.plan import IntensityWindow, Plan
from raunet_jax.models.folds import stack_folds
from raunet_jax.models.network_settings import LeanUNetSettings, OwnSettings
from raunet_jax.runs.bundle import write_bundle
from raunet_jax.runs.loading import read_spec, read_variables
from raunet_jax.runs.onnx import elementwise
from raunet_jax.workflows.convert import convert_nnunet

pytestmark = pytest.mark.slow

RUNS = Path(__file__).parents[1]
FROZEN = RUNS / "frozen/format1"
SMALL = LeanUNetSettings(name="lean_unet", widths=(4,))


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(model):
    """Exports `model`, runs the example of its card, and returns the names that it defined."""
    api.export(model, "bundle")
    code, names = (
        re.findall("```python(.*?)```", Path("bundle/README.md").read_text(), re.S)[-1],
        {},
    )
    assert "jax" not in code
    with contextlib.chdir("bundle"):
        exec(code, names)
    return names


def assert_same_mask(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert np.unique(theirs, return_counts=True)[1].max() < 0.99 * theirs.size
    assert np.mean(ours == theirs) > 0.998  # `predict` rounds the image to float16.


def random_bundle(task, own=None, folds=1, **changes):
    """Writes a frozen model with these changes and with random weights to the folder `model`."""
    spec = read_spec(FROZEN / task / "bundle").adjusted(["predict.min_size=0"])
    network = OwnSettings(name="own") if own else SMALL
    spec = spec.model_copy(update={"network": network, **changes})
    built = spec.build_network(own)
    variables = random_variables(built.module, jnp.zeros((1, *built.input_shape)))
    each = [jax.tree.map(lambda x, n=n: np.roll(x, n), variables) for n in range(folds)]
    write_bundle(epath.Path("model"), spec.model_copy(update={"folds": folds}), stack_folds(each))
    return each


def smooth_noise(*shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(shape), 0.7)
    return np.float32(noise / noise.std())


def test_a_run_of_format_1():
    segment, model = example(FROZEN / "frames/finished")["segment"], api.open_model("bundle")
    path = FROZEN / "frames/data/case0/images/0.png"
    assert_same_mask(segment(Image.open(path).convert("RGB")), model.segment(path).mask)

    data = Path("bundle/network.onnx").read_bytes()
    onnx.checker.check_model(data, full_check=True)
    stored = onnx.load_from_string(data)
    for weights in stored.graph.initializer:
        weights.ClearField("raw_data")
    words = {re.sub(r"^node[\d_]+$", "node", each) for each in re.findall('"(.*)"', str(stored))}
    words -= {node.op_type for node in stored.graph.node}
    words -= {each.name for node in stored.graph.node for each in node.attribute}
    assert words == {"", "raunet_jax", "network", "window", "logits", "batch", "node"}


def test_a_volume_with_a_fixed_and_a_varying_scale_in_any_orientation():
    window = IntensityWindow(low=-50, high=250, mean=100, std=60)
    schemes = {"normalise": ("ct", "case", "none"), "windows": (window, None, None)}
    plan = Plan(channels=3, spacing=(2, 1.5, 3), skip_padding=True, **schemes)
    mirrored = read_spec(FROZEN / "volumes/bundle").predict.model_copy(
        update={"mirror": True, "min_size": 0.0, "overlap": 0.3}
    )
    random_bundle("volumes", plan=plan, mirror_axes=(0, 2), predict=mirrored)
    segment = example("model")["segment"]
    image = smooth_noise(9, 40, 21, 3) * [200, 50, 1] + [100, 300, 0]
    image[:, :4, :, 1] = -3024
    affine = np.array([[0, -1.3, 0, 0], [0, 0, -2, 0], [2, 0, 0, 0], [0, 0, 0, 1]])  # It is thin.
    expected = api.open_model("bundle").segment(np.float32(image), affine=affine)
    assert_same_mask(segment(image, affine), expected.mask)


def test_a_mask_of_colours_for_frames_with_black_borders():
    classes = ClassTable(("background", "a", "b"), (("#000000",), ("#ff0000",), ("#10a020",)))
    plan = read_spec(FROZEN / "frames/bundle").plan.model_copy(update={"crop_borders": True})
    random_bundle("frames", classes=classes, plan=plan)
    segment, model = example("model")["segment"], api.open_model("bundle")
    image = np.uint8(np.clip(128 + 90 * smooth_noise(110, 150, 3), 0, 255))
    y, x = np.ogrid[:110, :150]
    radius = np.hypot(y - 50, x - 80)
    # No border; a round picture; a wide frame; and two lights in the dark, which are not cut out.
    for lit in (radius >= 0, radius < 48, abs(y + 0 * x - 55) < 40, radius < 20, abs(y - x) < 9):
        frame = image * lit[..., None]
        assert_same_mask(segment(frame), model.segment(frame).mask)


@pytest.mark.parametrize(
    ("name", "orientation"), [("plain", "IPL"), ("residual", None), ("old_2d", None)]
)
def test_a_converted_model_gives_nnunets_own_masks(name, orientation):
    shutil.unpack_archive(RUNS / "nnunet_oracle.zip")
    convert_nnunet(f"{name}/model", "model", orientation=orientation)
    segment = example("model")["segment"]
    for stored in [orientation] if orientation else ["LPS", "IPL"]:
        turn = nibabel.as_closest_canonical if orientation else lambda scan: scan
        scans = [turn(nibabel.load(p)) for p in sorted(Path(name).glob(f"scans/{stored}*"))]
        mask = segment(np.stack([scan.get_fdata() for scan in scans], -1), scans[0].affine)
        theirs = turn(nibabel.load(f"{name}/masks/{stored}.nii.gz"))
        assert_same_mask(mask, np.asarray(theirs.dataobj))


def test_folds_in_bfloat16_give_their_mean_logits_in_float32_from_hounsfield_units():
    folds = random_bundle("volumes", folds=3, precision="bfloat16")
    session, spec = example("model")["session"], read_spec("bundle")
    (scale,) = spec.plan.windows
    windows = scale.mean + 1000 * smooth_noise(2, *spec.window, 1)
    images = (windows.clip(scale.low, scale.high) - scale.mean) / scale.std
    forward = jax.jit(SMALL.build(len(spec.classes)).apply)
    expected = np.mean([forward(fold, images) for fold in folds], 0)
    np.testing.assert_allclose(session.run(None, {"window": windows})[0], expected, atol=1e-4)


def test_without_the_extra_the_rest_is_written_and_the_card_promises_nothing(raunet, monkeypatch):
    random_bundle("frames")
    assert "onnx" not in raunet("export", model="model", output="with")
    card = Path("with/README.md")
    card.write_text(card.read_text() + "\nOur own note.\n", newline="\r\n")
    raunet("export", model="with", output="again")
    assert Path("again/README.md").read_text().count("## ONNX") == 1

    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "raunet_jax.runs.onnx.network")
    assert "raunet-jax[onnx]" in raunet("export", model="with", output="without")
    assert not Path("without/network.onnx").exists()
    card = Path("without/README.md").read_text()
    assert "onnx" not in card.lower()
    assert "Our own note." in card
    np.testing.assert_equal(read_variables("without"), read_variables("model"))


def test_weights_that_neither_program_can_hold_still_make_a_bundle(raunet, monkeypatch):
    monkeypatch.setattr("raunet_jax.workflows.export._MOST_BYTES", 100)
    assert "fewer folds" in raunet("export", model=FROZEN / "frames/finished", output="bundle")
    assert not list(Path("bundle").glob("network.*"))
    assert "network." not in Path("bundle/README.md").read_text()
    np.testing.assert_equal(read_variables("bundle"), read_variables(FROZEN / "frames/finished"))


class Own(nn.Module):
    activation: object
    num_classes: int = 0

    @nn.compact
    def __call__(self, x, train=False):
        return self.activation(nn.Dense(self.num_classes)(x))


@pytest.mark.parametrize(
    ("activation", "reason"),
    [(jnp.tanh, None), (jnp.sort, "operation `sort`"), (jnp.sin, "would differ from JAX's")],
)
def test_a_users_network_is_converted_or_else_keeps_the_rest(
    activation, reason, capsys, monkeypatch
):
    monkeypatch.setitem(elementwise.RULES, "sin", elementwise.RULES["cos"])
    random_bundle("frames", own=Own(activation))
    settings = dict(jax.config.values)
    api.export("model", "bundle", network=Own(activation))
    assert jax.config.values == settings
    assert api.open_model("bundle", network=Own(activation))
    assert Path("bundle/network.stablehlo").exists()
    if reason:
        assert reason in capsys.readouterr().err
        assert not Path("bundle/network.onnx").exists()
        assert "onnx" not in Path("bundle/README.md").read_text().lower()
    else:
        assert onnxruntime.InferenceSession("bundle/network.onnx").get_inputs()[0].name == "window"
