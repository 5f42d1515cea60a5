"""What must hold of every split, on cases whose true patients are known."""

import random

from etils import epath
from hypothesis import given, settings
from hypothesis import strategies as st

from raunet_jax.config.data_settings import SplitSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.grouped_cases import grouped_cases
from raunet_jax.data.own_split import OwnSplit
from raunet_jax.data.sources.listing import FileCase, Listing
from raunet_jax.data.splits import recorded_split, split_cases

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@st.composite
def patients(draw):
    """The true patient of each of some frames, named in one of the usual ways."""
    word = draw(st.sampled_from(["patient", "Subject", "P", "case", "Video", "op", "xyz", ""]))
    mark = draw(st.sampled_from("_- "))
    start = draw(st.sampled_from(["", "ACDC_", "images/", "set2024_"]))
    middle = draw(st.sampled_from(["", "clip{}", "{}", "scan_{}"]))
    width = draw(st.integers(1, 5))
    numbers = draw(st.sets(st.integers(0, 2100), min_size=5, max_size=9))
    return {
        mark.join(filter(None, [f"{start}{word}{number:0{width}d}", middle.format(clip), frame])): (
            number
        )
        for number in sorted(numbers)
        for clip in range(draw(st.integers(1, 2)))
        for frame in ("0001", "0002")
    }


def cases_of(names, sides=None):
    cases = [FileCase(name, name, (epath.Path(f"{name}.png"),), None) for name in names]
    return grouped_cases(Listing(cases, sides or {}), None).cases


def names_of(split):
    return [[case.name for case in side] for side in split[:3]]


@seeded
@given(patients(), st.integers(2, 5))
def test_folds_validate_each_case_once_and_no_patient_is_on_both_sides(truth, folds):
    cases, validated = cases_of(truth), []
    for fold in range(folds):
        chosen = SplitSettings(folds=folds, fold=fold)
        train, validation, test = names_of(split_cases(cases, OwnSplit(), chosen))
        assert (sorted(train + validation), test) == (sorted(truth), [])
        assert not {truth[name] for name in train} & {truth[name] for name in validation}
        validated += validation
    assert sorted(validated) == sorted(truth)


@seeded
@given(patients(), st.integers(0, 99))
def test_the_order_of_listing_changes_nothing_and_a_record_gives_the_split_back(truth, seed):
    shuffled = random.Random(seed).sample(sorted(truth), len(truth))
    first, second = (
        split_cases(cases_of(n), OwnSplit(), SplitSettings()) for n in (truth, shuffled)
    )
    assert names_of(first) == names_of(second)
    record = dict(zip(("train", "validation", "test"), names_of(first), strict=True))
    assert names_of(recorded_split(cases_of(shuffled), {}, record)) == names_of(first)


@seeded
@given(patients(), st.data())
def test_the_datas_own_split_is_kept_unless_it_leaks_and_then_it_is_refused(truth, data):
    kinds = ["Train_set", "dev", "test2017"]
    places = {patient: kinds[i % 3] for i, patient in enumerate(sorted(set(truth.values())))}
    sides = {name: places[patient] for name, patient in truth.items()}
    sides |= data.draw(
        st.dictionaries(st.sampled_from(sorted(truth)), st.sampled_from(kinds), max_size=1)
    )
    leaks = len({(truth[name], side) for name, side in sides.items()}) > len(places)
    try:
        found = names_of(split_cases(cases_of(truth, sides), OwnSplit(sides), SplitSettings()))
    except InputError:
        found = None
    expected = [sorted(name for name in sides if sides[name] == kind) for kind in kinds]
    assert found == (None if leaks else expected)


@seeded
@given(st.sets(st.text("ap01_-/. é", min_size=1, max_size=8), min_size=1, max_size=8))
def test_any_names_get_a_group(names):
    assert all(case.group for case in cases_of(names))
