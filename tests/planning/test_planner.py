"""Plans for data sets that exist only as their measures."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from raunet_jax.config import load_config
from raunet_jax.config.budget_settings import BudgetSettings
from raunet_jax.config.choices import plan_text, with_choices
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.data.flips import class_positions
from raunet_jax.models.network_settings import LeanUNetSettings, UNetSettings
from raunet_jax.planning.cost import count_work
from raunet_jax.planning.machine import Machine
from raunet_jax.planning.planner import Inherited, plan_run
from raunet_jax.planning.survey import Survey

LAPTOP = Machine("CPU with AVX-512", 2, 1, 8)
GPU = Machine("H100", 1, 1, 60)
POD = Machine("TPU v4", 32, 32, 24)


def survey(shape=(512, 512, 300), spacing=(0.8, 0.8, 1), thickness=(40, 20), cases=40):
    spacing = np.array(spacing, float)
    classes = {f"class{i}": each for i, each in enumerate(thickness)}
    sizes = math.prod(shape), spacing * shape, spacing, spacing
    return Survey(cases, 5, 1, 1 + len(classes), *sizes, classes, safe_flips=(1, 2))


def planned(data, machine, minutes, *overrides, parent=None):
    config = load_config("decathlon", [f"budget.minutes={minutes}", *overrides])
    return with_choices(config, plan_run(config, data, machine, parent))


def work_of(config):
    return count_work(config.model, config.patches.size, 1, 3)


@pytest.mark.parametrize(
    ("machine", "minutes"), [(LAPTOP, 5), (LAPTOP, 300), (GPU, 20), (GPU, 480), (POD, 1440)]
)
def test_a_plan_fits_its_time_and_its_memory(machine, minutes):
    config = planned(survey(), machine, minutes)
    work, batch = work_of(config), config.train.batch(machine.devices)
    assert 0.4 < config.train.steps * work.step_seconds(machine, batch) / (60 * minutes) < 1
    assert work.step_gb(machine, batch) < machine.memory_gb
    assert not np.any(config.patches.size % np.prod(config.model.strides, axis=0))


def test_more_time_buys_a_finer_grid_a_larger_patch_and_more_augmentation():
    short, long = planned(survey(), LAPTOP, 5), planned(survey(), GPU, 480)
    assert long.preprocess.spacing == (0.8, 0.8, 1)
    assert min(short.preprocess.spacing) > 2
    assert math.prod(long.patches.size) > 10 * math.prod(short.patches.size)
    assert (short.model.strides[0], long.model.strides[0]) == ((2, 2, 2), (1, 1, 1))
    assert (short.augment.mirror, long.augment.mirror) == ((), (1, 2))
    assert short.augment.rotation < long.augment.rotation


def test_less_memory_gives_a_smaller_patch():
    small = Machine("H100", 1, 1, 4)
    config = planned(survey(), small, 480)
    assert work_of(config).step_gb(small, config.train.batch()) < 4
    assert work_of(config).values < work_of(planned(survey(), GPU, 480)).values


def test_thick_slices_are_not_crossed_halved_or_tilted_too_soon():
    config = planned(survey((512, 512, 104), (0.7, 0.7, 5)), GPU, 480)
    assert config.preprocess.spacing == (0.7, 0.7, 5)
    assert config.model.kernels[:2] == ((3, 3, 1), (3, 3, 1))
    assert config.model.strides[1:3] == ((2, 2, 1), (2, 2, 1))
    assert config.augment.rotation_axis == 2
    sides = np.multiply(config.patches.size, config.preprocess.spacing)
    assert sides.max() < 1.5 * sides.min()


def test_the_thick_axis_may_be_any():
    config = planned(survey((30, 400, 400), (4, 0.5, 0.5), (8,)), GPU, 480)
    assert (config.model.kernels[0], config.augment.rotation_axis) == ((1, 3, 3), 0)


def test_a_thin_vessel_keeps_the_grid_fine():
    around_a_kidney = {"shape": (160, 160, 200), "spacing": (0.6, 0.6, 0.6)}
    organs = planned(survey(**around_a_kidney, thickness=(40, 30)), LAPTOP, 10)
    vessels = planned(survey(**around_a_kidney, thickness=(40, 30, 2.2)), LAPTOP, 10)
    assert max(vessels.preprocess.spacing) <= 2.2 / 2.5 < min(organs.preprocess.spacing)


@pytest.mark.parametrize("shape", [(35, 50, 36), (9, 7, 3), (300, 300, 1)])
def test_a_small_scan_gets_a_patch_of_about_its_size(shape):
    config = planned(survey(shape, (1, 1, 1), (6,)), GPU, 480)
    assert config.preprocess.spacing == (1, 1, 1)
    np.testing.assert_allclose(config.patches.size, shape, rtol=0.25)


def symmetric(shape=(35, 50, 36)):
    return replace(survey(shape, (1, 1, 1), (6,), 100), safe_flips=(0, 1, 2), is_two_sided=True)


def test_patches_that_hold_a_whole_scan_are_varied_more_and_never_padded():
    small, large = (planned(data, LAPTOP, 5) for data in (symmetric(), symmetric((120, 120, 120))))
    assert small.augment.spatial_share > large.augment.spatial_share > 0
    assert (small.augment.mirror, large.augment.mirror) == ((0,), ())
    assert (small.predict.mirror, large.predict.mirror) == (True, False)
    assert small.predict.window is None
    assert math.prod(large.predict.window) > math.prod(large.patches.size)


@pytest.mark.parametrize(
    ("data", "parent"),
    [
        (replace(symmetric(), safe_flips=(1, 2)), None),
        (replace(symmetric(), is_two_sided=False), None),
        (symmetric((1, 64, 64)), None),
        (symmetric(), Inherited(UNetSettings(name="unet", widths=(4, 8)), (1, 1, 1), (32, 48, 32))),
    ],
)
def test_a_short_run_makes_no_doubtful_flip(data, parent):
    config = planned(data, LAPTOP, 5, parent=parent)
    assert config.augment.spatial_share > 0
    assert (config.augment.mirror, config.predict.mirror) == ((), False)


@pytest.mark.parametrize(
    ("starts", "expected"), [((13, 14), True), ((3, 4), False), ((3, 23), True)]
)
def test_a_class_that_keeps_to_one_side_is_noticed(starts, expected):
    def case(start):
        labels = np.zeros((32, 8, 8), np.uint8)
        labels[start : start + 6, 2:6, 2:6] = 1
        sizes = {"shape": labels.shape, "spacing": (1, 1, 1), "counts": (1952, 96)}
        return SimpleNamespace(
            **sizes, areas=(128, 128), levels=[0], positions=class_positions(labels)
        )

    classes = ClassTable(("background", "kidney"), ((0,), (1,)))
    assert Survey.of(list(map(case, starts)), classes, 0).is_two_sided is expected


def test_time_that_a_larger_patch_cannot_use_goes_to_full_size():
    small = survey((35, 50, 36), (1, 1, 1), (6,))
    short, long = planned(small, LAPTOP, 2), planned(small, LAPTOP, 6)
    assert (short.model.strides[0], long.model.strides[0]) == ((2, 2, 2), (1, 1, 1))
    assert long.model.widths[1:] == short.model.widths
    assert planned(small, LAPTOP, 6, "model.strides=[2,2,2]").model.widths == short.model.widths
    assert planned(small, LAPTOP, 6, "model.name=own").train.steps > 1.5 * long.train.steps
    assert planned(small, LAPTOP, 600, "model.name=resunet").model.depth == 2


@pytest.mark.parametrize(
    "override",
    [
        "preprocess.spacing=[1,1,4]",
        "preprocess.spacing=null",
        "patches.size=[30,41,20]",
        "patches.size=null",
        "model.widths=[8,16]",
        "model.strides=[1,2,2]",
        "model.name=resunet",
        "model.name=own",
        "train.batch_size=6",
        "train.steps=7",
        "train.epochs=3",
        "augment.rotation=30",  # It is the default.
        "optimiser.name=adam",
        "predict.mirror=true",
    ],
)
def test_what_a_user_sets_is_kept(override):
    section, key = override.partition("=")[0].split(".")
    given, config = load_config("decathlon", [override]), planned(survey(), LAPTOP, 5, override)
    assert getattr(getattr(config, section), key) == getattr(getattr(given, section), key)


def test_the_rest_of_a_plan_follows_what_a_user_sets():
    usual = planned(survey(), LAPTOP, 5)
    assert planned(survey(), LAPTOP, 5, "train.batch_size=8").train.steps < usual.train.steps
    assert len(planned(survey(), LAPTOP, 5, "model.widths=[8,16]").model.strides) == 2
    thick = planned(survey(), LAPTOP, 5, "preprocess.spacing=[1,1,6]")
    assert thick.model.strides[0] == (2, 2, 1)
    assert planned(survey(), LAPTOP, 5, "train.epochs=3").train.total_steps(40) == 60


def test_fine_tuning_keeps_the_parents_network_and_grid():
    parent = Inherited(UNetSettings(name="unet", widths=(4, 8)), (2.0, 2.0, 2.0), (16, 32, 16))
    config = planned(survey(), LAPTOP, 5, parent=parent)
    assert (config.model, config.preprocess.spacing, config.patches.size) == parent


def test_operations_are_counted_as_by_hand():
    model = LeanUNetSettings(name="lean_unet", widths=(8, 16))
    fine, coarse = 8**3, 4**3
    products = fine * (4**3 * 2 * 8 + 3 * 27 * 8 * 8 + 8 * 8 * 5)  # Stem, block, decoder, head.
    products += coarse * (2 * 8 * 8 * 16 + 2 * 27 * 16 * 16)  # Down, up and the block.
    assert count_work(model, (16, 16, 16), 2, 5).operations == 2 * products


def test_a_plan_can_be_made_for_other_devices():
    machine = Machine.of(BudgetSettings(device="h100", devices=8))
    assert (machine.kind, machine.devices) == ("H100", 8)
    assert Machine.of(BudgetSettings(device="TPU\N{NO-BREAK SPACE}v4 ")).kind == "TPU v4"
    with pytest.raises(InputError, match=r"budget\.device is 'Z80', but must be one of.*A100"):
        Machine.of(BudgetSettings(device="Z80"))


@pytest.mark.parametrize("thickness", [1, 5])
def test_a_single_slice_is_never_crossed_padded_or_tilted(thickness):
    config = planned(survey((512, 512, 1), (0.5, 0.5, thickness)), LAPTOP, 10)
    assert config.patches.size[2] == config.predict.window[2] == 1
    assert set(config.model.kernels) == {(3, 3, 1)}
    assert config.augment.rotation_axis == 2


def test_the_smallest_plan_has_three_scales():
    assert planned(survey(), LAPTOP, 1).model.widths == (32, 64, 96)


def test_a_large_patch_of_the_users_is_not_mostly_padding():
    data = survey()
    config = planned(data, LAPTOP, 10, "patches.size=[128,128,128]")
    assert (np.multiply(config.preprocess.spacing, 128) < data.sides).all()


def test_epochs_are_counted_in_the_batches_of_all_devices():
    config = planned(survey(), Machine("A100", 8, 8, 30), 60, "train.epochs=1000")
    assert config.train.batch(8) == 8
    assert config.train.validate_every <= 1000 * 40 / 8


def test_mirrored_validation_leaves_fewer_steps():
    small = survey((256, 256, 100), (1.5, 1.5, 3))
    plain, mirrored = (planned(small, LAPTOP, 6, f"predict.mirror={on}") for on in (False, True))
    assert mirrored.train.steps < plain.train.steps


def test_a_plan_that_cannot_keep_its_budget_says_so():
    def reasons(data, *overrides):
        choices = plan_run(load_config("decathlon", overrides), data, LAPTOP)
        return plan_text(choices)

    assert "OVER" not in reasons(survey())
    assert "OVER THE BUDGET" in reasons(survey(cases=1000))
    for length in ([], ["train.steps=99999"], ["train.epochs=3"]):
        assert "OVER THE MEMORY" in reasons(survey(), "patches.size=[384,384,384]", *length)
    own_length = reasons(survey(), "train.steps=99999")
    assert "the whole run" in own_length
    assert "OVER" not in own_length


def test_a_list_by_scale_without_its_widths_is_named():
    with pytest.raises(InputError, match="strides has 4 entries, but widths has 3"):
        load_config("decathlon", ["model.strides=[1,2,2,2]"])
