import jax
import numpy as np
import optax
import pytest

from raunet_jax.losses import cross_entropy
from raunet_jax.models import LeanUNet
from raunet_jax.runtime.devices import AXIS, DataParallel
from raunet_jax.training.step import initial_state, make_step


@pytest.mark.parametrize("remat", [False, True])
def test_frozen_batch_norm_trains_the_network_that_predicts(remat):
    model, descent = LeanUNet(2, widths=(4,)), optax.sgd(0.1)
    images = np.random.default_rng(0).normal(3, 2, (2, 8, 8, 1)).astype(np.float32)
    labels = np.uint8(images[..., 0] > 3)
    batch = dict.fromkeys(["seed", "index", "case", "signal"], np.zeros(2, np.uint32))
    step = make_step(
        model.clone(axis_name=AXIS, remat=remat),
        cross_entropy,
        descent,
        lambda _: (images, labels, None),
        freeze_after=1,
    )
    step = DataParallel("jit", 2).compile(step)
    state = initial_state(jax.jit(model.init)(jax.random.key(0), images), descent, average=False)

    @jax.jit(static_argnums=1)
    def by_hand(variables, train):
        def loss(params):
            logits, changed = model.apply(
                variables | {"params": params}, images, train, mutable="batch_stats"
            )
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), changed

        grads, changed = jax.grad(loss, has_aux=True)(params := variables["params"])
        return changed | {"params": jax.tree.map(lambda p, g: p - 0.1 * g, params, grads)}

    for train in (True, False, False):
        wanted = jax.device_get(by_hand(state.variables, train))
        state, _ = step(state, batch)
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), state.variables, wanted
        )
