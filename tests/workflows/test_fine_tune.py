"""What a run takes over from `train.init_from`. The parents here have a record, and no training."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import random_variables

from raunet_jax import io
from raunet_jax.config import Config, load_config
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.runs import initial_weights
from raunet_jax.runs.bundle import write_bundle
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.workflows.check import check_data
from raunet_jax.workflows.train_record import new_record

FROZEN = Path(__file__).parents[1] / "runs/frozen/format1"
CONFIG = Config(
    data={
        "root": "data",
        "images": "{group}/{name}_ct.nii",
        "labels": "{group}/{name}_seg.nii",
        "classes": {"background": 0, "kidney": 1},
    },
    model={"name": "resunet", "widths": [2, 2], "depth": 1},
)


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_cases(numbers, *, root="data", scan=0, spacing=2, organ=150, own_masks=False):
    """One CT scan, of air, tissue and an organ, for each patient."""
    for number in numbers:
        rng, labels = np.random.default_rng([number, scan]), np.zeros((8, 8, 8, 1), np.uint8)
        labels[3:6, 3:6, 3:6] = 1
        if own_masks:
            labels[2:, 2:, 3:] = np.random.default_rng(number).integers(2, size=(6, 6, 5, 1))
        image = rng.normal(40, 20, labels.shape) + (organ - 40.0) * labels
        image[:2] -= 1040
        grid = Geometry((8, 8, 8), np.diag([spacing] * 3 + [1.0]))
        io.write_image(f"{root}/p{number:03}/{scan}_ct.nii", Scan(np.int16(image), grid))
        io.write_image(f"{root}/p{number:03}/{scan}_seg.nii", Scan(labels, grid))


def begin(folder, *overrides):
    config = load_config(CONFIG, overrides)
    record = new_record(config, check_data(config)).model_copy(update={"unfinished": False})
    RunFolder(folder).write_record(record)
    return record


def patients(record, split):
    return {name[:4] for name in record.split[split]}


@pytest.mark.parametrize("seed", range(3))
def test_the_split_is_kept_and_extended_over_generations(seed):
    numbers, fold = random.Random(seed).sample(range(999), 25), f"data.split.fold={seed}"
    write_cases(numbers[:10])
    first = begin("first", fold)
    write_cases(numbers[10:20])
    write_cases(numbers[:10], scan=1)  # A new scan of a known patient stays with the others.
    second = begin("second", fold, "train.init_from=first")
    write_bundle(RunFolder("bundle").path, second.spec, {})
    assert not any(name in Path("bundle/bundle.json").read_text() for name in second.checksums)
    write_cases(numbers[20:])
    third = begin("third", fold, "train.init_from=bundle")
    for parent, child, size in ((first, second, 4), (second, third, 5)):
        assert patients(parent, "train") < patients(child, "train")
        assert patients(parent, "validation") < patients(child, "validation")
        assert len(patients(child, "validation")) == size
    assert len(third.spec.trained_on) == len(third.split["train"])
    assert len(third.spec.validated_on) == len(third.split["validation"])


def test_a_leak_through_any_ancestor_is_refused_whatever_the_names():
    write_cases(range(3))
    begin("grandparent", "data.split.validation=p002")
    write_cases(range(3, 6), root="other")
    begin("parent", "data.root=other", "data.split.validation=p005", "train.init_from=grandparent")
    shutil.rmtree("grandparent")
    shutil.move("data/p000", "data/anna")
    write_cases([0], scan=1)  # This p000 is someone else.
    child = ["train.init_from=parent", "data.split.validation=p000"]
    with pytest.raises(InputError, match=r"parent, or a model .* validation groups.*: anna\. Set"):
        begin("child", *child, "data.split.validation=anna")
    for seen in ("p001", "p002"):
        with pytest.raises(InputError, match=f"test groups.*{seen}.*data.split.test"):
            begin("child", *child, f"data.split.test={seen}")
    assert patients(begin("child", *child), "validation") == {"p000"}
    assert begin("child", *child, "data.split.validation=p002").spec.validated_on


def test_a_case_whose_pixels_changed_is_known_by_a_mask_of_its_own():
    write_cases(range(3), own_masks=True)
    write_bundle(RunFolder("bundle").path, begin("parent", "data.split.validation=p002").spec, {})
    write_cases(range(5), root="again", organ=151, own_masks=True)
    child = ["train.init_from=bundle", "data.root=again"]
    with pytest.raises(InputError, match=r"validation groups.*: p000\. Set"):
        begin("child", *child, "data.split.validation=[p000,p002,p003]")
    assert "p002" in patients(begin("child", *child), "validation")
    write_cases([0], root="twin", scan=1, own_masks=True)
    shutil.move("twin/p000", "again/anna")
    begin("child", *child, "data.split.validation=anna")  # Two of the new groups have this mask.


def test_a_box_that_one_old_and_one_new_case_share_by_chance_proves_nothing():
    write_cases([0])
    write_cases([1, 2], own_masks=True)
    begin("parent", "data.split.validation=p002")
    write_cases([3], root="other")
    write_cases([4], root="other", own_masks=True)
    begin("child", "train.init_from=parent", "data.root=other", "data.split.validation=p003")


def test_a_mask_that_the_parents_cases_share_and_a_blank_image_prove_nothing():
    for root, numbers in {"data": range(3), "other": [3]}.items():
        write_cases(numbers, root=root)
        scan = io.read_image(file := f"{root}/p{numbers[0]:03}/0_ct.nii")
        for part in ("ct", "seg"):
            blank = Scan(np.zeros((8, 8, 8, 1), np.uint8), scan.geometry)
            io.write_image(file.replace("0_ct", f"1_{part}"), blank)
    write_cases([4], root="other", own_masks=True)
    begin("parent", "data.split.validation=p002", "preprocess.check_scale=false")
    child = ["train.init_from=parent", "data.root=other", "preprocess.check_scale=false"]
    begin("child", *child, "data.split.validation=p003")


def test_in_the_same_root_a_run_knows_its_groups_by_name():
    write_cases(range(3))
    begin("parent", "data.split.validation=p002")
    child = ["train.init_from=parent", "data.split.validation=p000"]
    shutil.move("data/p000", "away")
    write_cases([0], scan=1)
    with pytest.raises(InputError, match=r"validation groups.*: p000\. Set"):
        begin("child", *child)
    shutil.copytree("data", "elsewhere")
    begin("child", *child, "data.root=elsewhere")
    shutil.move("away", "data/p007")  # The patients were numbered afresh.
    begin("child", *child)


def test_a_split_that_cannot_be_kept_is_refused():
    write_cases(range(5))
    begin("fold0")
    begin("all", "data.split.validation=[]")
    with pytest.raises(InputError, match="same fold of the parent"):
        begin("child", "train.init_from=fold0", "data.split.fold=1")
    with pytest.raises(InputError, match=r"trained on .* data.split.validation"):
        begin("child", "train.init_from=all")
    write_cases([5, 6])
    assert (
        len(patients(begin("child", "train.init_from=all"), "validation") & {"p005", "p006"}) == 1
    )


def test_a_run_of_format_1_hands_on_its_cases_and_a_bundle_of_format_1_has_none():
    task = FROZEN / "volumes"
    config = load_config(task / "config.yaml", [f"data.root={task / 'data'}"])
    leak = "data.split.validation=case0"
    write_bundle(RunFolder("new").path, RunFolder(task / "finished").read_record().spec, {})
    write_cases(range(5))
    begin("child", "train.init_from=new")
    for parent in (task / "finished", "new", "child"):
        with pytest.raises(InputError, match="case0"):
            check_data(load_config(config, [f"train.init_from={parent}", leak]))
        check_data(load_config(config, [f"train.init_from={parent}"]))
    check_data(load_config(config, [f"train.init_from={task / 'bundle'}", leak]))


def test_the_plan_is_kept_unless_it_is_set_or_would_hide_the_foreground():
    write_cases(range(5))
    parent = begin("parent", "patches.size=[4,4,4]")
    write_cases(range(5, 10), root="finer", spacing=1.5, organ=160)
    child = ["train.init_from=parent", "data.root=finer"]
    kept, own = begin("child", *child, "preprocess.normalise=ct"), begin("own", "data.root=finer")
    assert (kept.plan, kept.patch) == (parent.plan, (4, 4, 4))
    assert own.plan.windows != parent.plan.windows
    chosen = begin("child", *child, "preprocess.spacing=[3,3,3]").plan
    assert (chosen.spacing, chosen.windows) == ((3, 3, 3), parent.plan.windows)
    assert begin("child", *child, "preprocess.normalise=case").plan.normalise == "case"

    write_cases(range(10, 15), root="lungs", spacing=1.5, organ=-700)
    lungs = begin("child", *child, "data.root=lungs").plan
    assert lungs.spacing == (2, 2, 2)
    assert lungs.windows[0].mean == pytest.approx(-700, abs=10)


def test_the_classes_with_the_same_names_keep_their_outputs():
    write_cases(range(5))
    old = begin("parent", "data.classes={background: 0, kidney: 1, tumour: 2, cyst: 3}")
    new = begin(
        "child",
        "data.classes={air: 0, Cyst: 7, mass: 2, kidney: 1, vein: 5}",
        "data.background=air",
    )
    images = np.zeros((1, 8, 8, 8, 1), np.float32)
    network = new.spec.build_network()
    theirs = random_variables(old.spec.build_network().module, images)
    write_bundle(RunFolder("bundle").path, old.spec, theirs)
    fresh, ours = (random_variables(network.module, images) for _ in range(2))
    ours = initial_weights._transfer(ours, new.spec, network, "bundle", 0)
    ours, theirs, fresh = (each["params"]["post0"] for each in (ours, theirs, fresh))
    for key in ("kernel", "bias"):
        np.testing.assert_equal(
            ours["sup"][key][..., [0, 1, 3]], theirs["sup"][key][..., [0, 3, 1]]
        )
        np.testing.assert_equal(ours["sup"][key][..., [2, 4]], fresh["sup"][key][..., [2, 4]])
    # This layer reads four features, and then each class's output from the layers before.
    ours, theirs = (each["proj"]["ConvBlock_0"]["conv"]["kernel"] for each in (ours, theirs))
    np.testing.assert_equal(
        ours[..., [0, 1, 2, 3, 4, 5, 7], :], theirs[..., [0, 1, 2, 3, 4, 7, 5], :]
    )


@pytest.mark.parametrize(("steps", "warmup"), [(200, 20), (20_000, 200)])
def test_the_warm_up_follows_the_length_of_the_run(steps, warmup):
    write_cases(range(5))
    record = begin("run", "optimiser.warmup_steps=200", f"train.steps={steps}")
    assert np.argmax(record.schedule(np.arange(steps))) == warmup
