"""What a GPU is sent gives the patches that whole boxes give."""

import functools
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from raunet_jax.config import load_config
from raunet_jax.data.augment import Augmenter
from raunet_jax.data.prepare import prepare_cases
from raunet_jax.data.sampling import batches, sample_stream
from raunet_jax.runtime.devices import DataParallel
from raunet_jax.training import packing
from raunet_jax.workflows.check import check_data

pytestmark = pytest.mark.slow

MOVES = "augment={rotation: 30, zoom: 0.35, shift: 0.1, mirror: [0, 2], spatial_share: 0.5}"


@pytest.mark.parametrize(
    "sampling", ["patches.sampling=classes", "patches={sampling: balanced, paste: 0.5}"]
)
def test_packed_batches_give_the_same_patches_from_fewer_bytes(sampling, monkeypatch):
    data = "data={phantoms: {kind: renal, count: 3, shape: [64,56,28]}, split: {validation: []}}"
    config = load_config("demo_renal", [data, MOVES, sampling, "patches.size=[17,20,16]"])
    checked = check_data(config)
    classes, patch, plan = checked.dataset.classes, checked.patch, checked.plan
    cases = prepare_cases(checked.dataset.train, classes, plan, config.loss.entropy, checked.cache)
    augment, devices = Augmenter(config.augment, patch, plan.spacing), DataParallel("jit", 4)
    stream = functools.partial(sample_stream, cases, classes, config.patches, patch, augment.box, 7)

    sent, unpack = [], packing._unpack
    monkeypatch.setattr(packing, "is_worth_packing", lambda *_: True)
    monkeypatch.setattr(
        packing, "_unpack", lambda row, box: sent.append(len(row["labels"])) or unpack(row, box)
    )
    steps, patches = range(1010, 1040), jax.jit(augment.__call__)
    packed = packing.device_batches(stream, augment, 4, devices, steps)
    for ours, whole in zip(packed, batches(stream(), 4, range(4), steps), strict=True):
        assert ours.keys() == whole.keys()
        jax.tree.map(
            np.testing.assert_array_equal, *(patches(devices.shard(each)) for each in (ours, whole))
        )
    assert whole["labels"][0].size > 6 * np.prod(patch)
    assert sum(sent) < 3 * np.prod(patch) * 4 * len(steps)


def test_each_of_two_devices_gets_its_own_samples():
    test = f"{__file__}::test_packed_batches_give_the_same_patches_from_fewer_bytes"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test, "-k", "paste"]
    subprocess.run(command, check=True, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"})
