"""`scripts/gpu_plan`, as far as it goes without XLA's GPU compiler."""

import jax
import numpy as np
import pytest

from offline_gpu.kernels import Kernel, kernels, loops, widest_window
from offline_gpu.step import Task, lower
from raunet_jax.config import load_config
from raunet_jax.core.errors import InputError
from raunet_jax.data.augment import Augmenter
from raunet_jax.data.prepare import prepare_cases
from raunet_jax.data.sampling import read_batch, sample_stream
from raunet_jax.workflows.check import check_data

HLO = """HloModule step

%forward (a: bf16[2,9,9,8], b: bf16[3,5,8,8]) -> bf16[2,9,9,8] {
  ROOT %c = bf16[2,9,9,8]{3,2,1,0} convolution(%a, %b), window={size=3x5 pad=1_1x2_2}
}

%gradient (a: bf16[2,9,9,8], b: bf16[2,9,9,8]) -> bf16[3,5,8,8] {
  ROOT %c = bf16[3,5,8,8]{3,2,1,0} convolution(%a, %b), window={size=9x9}, convolution_kind=wgrad
}

%moments (a: bf16[2,9,9,8]) -> (f32[8], pred[]) {
  ROOT %pool = f32[8]{0} reduce-window(%a), window={size=11x11}
}

ENTRY %main (x: bf16[2,9,9,8], k: bf16[3,5,8,8]) -> f32[8] {
  %x = bf16[2,9,9,8]{3,2,1,0} parameter(0)
  %k = bf16[3,5,8,8]{3,2,1,0} parameter(1)
  %y = bf16[2,9,9,8]{3,2,1,0} fusion(%x, %k), kind=kCustom, calls=%forward
  %both = (f32[8]{0}, pred[]) fusion(%y), kind=kInput, calls=%moments
  %mean = f32[8]{0} get-tuple-element(%both), index=0
  %again = f32[8]{0} while(%mean), condition=%test, body=%work
  ROOT %result = f32[8]{0} copy(%again)
}
"""


def test_a_kernel_moves_its_operands_and_its_results():
    image, weights = 2 * 2 * 9 * 9 * 8, 2 * 3 * 5 * 8 * 8
    assert kernels(HLO) == [
        Kernel("convolution", 2 * image + weights),
        Kernel("fusion", image + 32 + 1),
        Kernel("copy", 64),
    ]
    assert (widest_window(HLO), loops(HLO)) == (5, 1)


@pytest.mark.parametrize(
    ("name", "patch", "channels", "classes"),
    [("raunet_cata7", (544, 960), 3, 11), ("resunet_renal", (67, 67, 67), 1, 6)],
)
def test_the_papers_configs_need_no_data(name, patch, channels, classes):
    task = Task.of(load_config(name))
    assert (task.patch, task.channels, len(task.classes)) == (patch, channels, classes)


def test_a_planned_config_asks_for_its_data():
    with pytest.raises(InputError, match=r"set data\.root"):
        Task.of(load_config("kits23"))


def test_the_step_is_traced_for_the_batches_that_training_reads():
    few = ["data.phantoms.count=3", "data.split={validation: []}", "model.widths=[4,8]"]
    config = load_config("demo_renal", few)
    data = check_data(config)
    classes, box = (
        data.dataset.classes,
        Augmenter(config.augment, data.patch, data.plan.spacing).box,
    )
    cases = prepare_cases(data.dataset.train, classes, data.plan, config.loss.entropy, data.cache)
    stream = sample_stream(cases, classes, config.patches, data.patch, box, 0)
    real = read_batch(stream, 4, range(4), 0) | {"signal": np.zeros(4, np.int32)}

    (_, traced), _ = lower(Task.of(config), jax.devices()[:1]).args_info
    assert {key: (x.shape, x.dtype) for key, x in traced.items()} == {
        key: (x.shape, x.dtype) for key, x in real.items()
    }
