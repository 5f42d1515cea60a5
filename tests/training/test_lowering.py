"""The programs lower for accelerators. That needs none, and says nothing of their speed."""

import functools

import jax
import jax.numpy as jnp
import optax
import pytest

from raunet_jax.config import load_config
from raunet_jax.data.augment import Augmenter
from raunet_jax.entropy import multiscale_entropy
from raunet_jax.inference.windowed_network import weighted_logits
from raunet_jax.losses import cel_dice
from raunet_jax.models import RAUNet, ResUNet
from raunet_jax.runtime.devices import AXIS, DataParallel
from raunet_jax.training.step import initial_state, make_step

pytestmark = pytest.mark.slow

Spec = jax.ShapeDtypeStruct
RENAL = functools.partial(ResUNet, widths=(32, 64, 128, 256), depth=1)


def lowered(function, *arguments):
    exported = jax.export.export(function, platforms=["cuda", "tpu"])(*arguments)
    assert exported.platforms == ("cuda", "tpu")
    return exported


@pytest.mark.parametrize(
    ("name", "network", "patch", "channels"),
    [("raunet_cata7", RAUNet, (544, 960), 3), ("resunet_renal", RENAL, (67, 67, 67), 1)],
)
def test_the_papers_steps_and_their_prediction_lower(name, network, patch, channels):
    config, optimiser = load_config(name), optax.adam(1e-3)
    size, augment = config.train.batch(), Augmenter(config.augment, patch, [1] * len(patch))
    images = Spec((1, *patch, channels), jnp.bfloat16)
    variables = jax.eval_shape(network(6).init, jax.random.key(0), images)
    state = jax.eval_shape(lambda v: initial_state(v, optimiser, average=True), variables)
    batch = {
        "image": Spec((size, *augment.box, channels), jnp.float16),
        "labels": Spec((size, *augment.box), jnp.uint8),
        "weights": Spec((size, *augment.box), jnp.float16),
        "centre": Spec((size, len(patch)), jnp.float32),
        **dict.fromkeys(["seed", "index", "case", "signal"], Spec((size,), jnp.int32)),
    }
    model = network(6, axis_name=AXIS, remat=True)
    step = make_step(model, cel_dice, optimiser, augment, dtype=jnp.bfloat16, average=0.99)
    exported = lowered(DataParallel("jit", size).compile(step), state, batch)
    products = [line for line in exported.mlir_module().splitlines() if ".convolution" in line]
    assert any("xbf16>" in line for line in products)
    assert jnp.bfloat16 not in {output.dtype for output in exported.out_avals}

    @jax.jit
    def predict(variables, window, weights):
        forward = jax.tree_util.Partial(network(6).apply, variables)
        return weighted_logits(forward, (0,), window, weights)

    weights = [Spec((n,), jnp.float32) for n in patch]
    exported = lowered(predict, variables, Spec(images.shape[1:], images.dtype), weights)
    assert exported.out_avals[0].shape == (*patch, 6)


def test_the_entropy_map_lowers():
    kernel = jax.jit(functools.partial(multiscale_entropy, num_classes=6))
    assert lowered(kernel, Spec((512, 512, 300), jnp.uint8)).out_avals[0].shape == (512, 512, 300)
