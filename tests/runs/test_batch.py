"""The batch on any number of devices."""

from types import SimpleNamespace

import pytest

from raunet_jax.config import load_config, shipped_configs
from raunet_jax.runs.resuming import with_batch


def batch(config, devices, begun=None):
    begun = begun and SimpleNamespace(config=begun)
    return with_batch(config, begun, devices).train.batch_size


@pytest.mark.parametrize("name", shipped_configs())
def test_every_shipped_config_suits_1_4_and_8_devices(name):
    config, chosen = load_config(name), load_config(name, ["train.batch_size=6"])
    for devices in (1, 4, 8):
        least = config.train.min_batch_size
        assert batch(config, devices) == next(n for n in range(least, 99) if n % devices == 0)
        assert batch(chosen, devices) == 6


@pytest.mark.parametrize(
    ("name", "batches"), [("raunet_cata7", [8, 8, 8]), ("resunet_renal", [12, 12, 16])]
)
def test_the_papers_batch_is_kept_where_the_devices_can_share_it(name, batches):
    assert [batch(load_config(name), devices) for devices in (1, 4, 8)] == batches


def test_a_run_keeps_the_batch_that_it_began_with():
    config = load_config("hippocampus_quick")
    assert batch(config, 1, begun=with_batch(config, None, 8)) == 8
    released = load_config("hippocampus_quick", ["train={batch_size: 2}"])
    assert batch(config, 2, begun=released) == 2
    assert batch(load_config(config, ["train.min_batch_size=4"]), 1, begun=released) == 4
