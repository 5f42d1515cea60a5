"""The accelerators' way of predicting, run on whatever device there is, against the host's."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage, special

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.core.label_encoding import SOFTMAX
from raunet_jax.data.plan import Plan, frame_windows
from raunet_jax.inference import on_device
from raunet_jax.inference.predictor import Predictor
from raunet_jax.inference.windowed_network import WindowedNetwork

CLASSES = ClassTable(("background", "kidney", "tumour"), ((0,), (1,), (2,)))
TURNED = np.array([[0, 0, -2.0, 0], [-0.7, 0, 0, 0], [0, 1.0, 0, 0], [0, 0, 0, 1]])


def logits_of(gains, images):
    """It depends on the place in the window and on the padding, so both must be right."""
    x = images[..., :1].astype(jnp.float32)
    return jnp.concatenate([x, jnp.roll(x, 1, 1), -jnp.roll(x, 2, -2)], -1) * gains


def network(plan, window, gains=(3, 2, 1), **options):
    forward = jax.tree_util.Partial(logits_of, np.float32(gains))
    return WindowedNetwork(forward, plan, window, **options)


def volume(shape=(33, 30, 9), dtype=">i2"):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(shape), 2)
    return Scan((2000 * noise).astype(dtype)[..., None], Geometry(shape, TURNED))


def volume_plan(*spacing):
    return Plan(channels=1, normalise="case", spacing=spacing)


def assert_same_on_both(networks, scan, probabilities):
    predictor, results = Predictor(networks, CLASSES, SOFTMAX), []
    for memory in (0, 2**40):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(on_device, "device_memory", lambda memory=memory: memory)
            patch.setattr(on_device, "_SLAB_VALUES", 20 * 64 * 64 * 3)
            assert on_device.fits(networks, scan, 3) == bool(memory)
            results.append(predictor(scan, probabilities=probabilities))
    host, device = results
    assert len(np.unique(host.labels)) == 3
    assert np.mean(host.labels == device.labels) > 0.999  # The image is rounded to float16.
    if probabilities:
        np.testing.assert_allclose(device.probabilities, host.probabilities.astype(int), atol=1)


def test_a_volume_that_is_thinner_than_the_window_along_one_axis():
    assert_same_on_both([network(volume_plan(1.5, 2.2, 0.8), (17, 6, 12))], volume(), False)


def test_an_ensemble_of_two_plans_with_mirroring_and_probabilities():
    networks = [
        network(volume_plan(1.5, 2.2, 0.8), (17, 6, 12), mirror=(0, 2)),
        network(volume_plan(2, 0.7, 1), (8, 16, 16), gains=(1, 2, 3), overlap=0.25),
    ]
    assert_same_on_both(networks, volume(dtype="f8"), True)


@pytest.mark.slow
def test_little_more_than_the_mask_of_a_full_size_ct_returns_to_the_host(monkeypatch):
    returned, decode = [], on_device._decode

    def counted(*arguments):
        slabs = decode(*arguments)
        returned.extend(slab.nbytes for slab in slabs)
        return slabs

    monkeypatch.setattr(on_device, "device_memory", lambda: 2**40)
    monkeypatch.setattr(on_device, "_decode", counted)
    scan = Scan(np.ones((512, 512, 139, 1), np.int16), Geometry((512, 512, 139), np.eye(4)))
    Predictor([network(volume_plan(4, 4, 4), (64, 64, 32))], CLASSES, SOFTMAX)(scan)
    assert scan.array.size <= sum(returned) <= 2 * scan.array.size


def test_an_ensemble_on_one_grid_gives_the_mask_of_its_mean_probabilities():
    gains = (3, 2, 1), (1, 3, 2), (2, 2, 2)
    networks = [network(volume_plan(4, 3, 4), (8, 8, 8), each) for each in gains]
    predictor, scan = Predictor(networks, CLASSES, SOFTMAX), volume((90, 80, 21))
    each = [np.concatenate(list(one.logits(scan))) for one in networks]
    assert np.mean(each[0].argmax(-1) != each[1].argmax(-1)) > 0.05
    expected = sum(special.softmax(logits, -1) for logits in each).argmax(-1)
    assert np.mean(scan.geometry.to_slices(predictor(scan).labels) == expected) > 0.9999


def test_a_frame():
    pixels = ndimage.zoom(
        np.random.default_rng(0).integers(0, 255, (9, 13, 3), np.uint8), (8, 8, 1)
    )
    plan = Plan(channels=3, normalise="centred", windows=frame_windows("centred"), size=(30, 40))
    assert_same_on_both([network(plan, (30, 40))], Scan(pixels, Geometry(pixels.shape[:2])), False)


def test_scans_of_many_shapes_share_their_programs(monkeypatch):
    monkeypatch.setattr(on_device, "device_memory", lambda: 2**40)
    predictor = Predictor([network(volume_plan(2, 0.7, 1), (8, 16, 16))], CLASSES, SOFTMAX)
    predictor(volume((33, 30, 9)))
    before = on_device._prepare._cache_size(), on_device._decode._cache_size()
    predictor(volume((40, 21, 17)))
    assert (on_device._prepare._cache_size(), on_device._decode._cache_size()) == before


def test_a_diverged_network_is_refused(monkeypatch):
    monkeypatch.setattr(on_device, "device_memory", lambda: 2**40)
    broken = network(volume_plan(1.5, 2.2, 0.8), (17, 6, 12), gains=(1, np.nan, 1))
    with pytest.raises(InputError, match="not finite"):
        Predictor([broken], CLASSES, SOFTMAX)(volume())


def test_logits_that_would_fill_the_device_stay_on_the_host(monkeypatch):
    monkeypatch.setattr(on_device, "device_memory", lambda: 16 * 2**30)
    scan = Scan(np.broadcast_to(np.int16(0), (512, 512, 300, 1)), Geometry((512, 512, 300), TURNED))
    networks = [network(volume_plan(2, 0.7, 1), (128,) * 3)]
    assert on_device.fits(networks, scan, 4)
    assert not on_device.fits(networks, scan, 118)


@pytest.mark.slow
def test_several_devices_share_the_windows():
    script = f"""
import jax, runpy
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
runpy.run_path({__file__!r})["test_a_volume_that_is_thinner_than_the_window_along_one_axis"]()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
