"""Which post-processing is chosen, on masks whose faults are known."""

from dataclasses import dataclass

import numpy as np

from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.workflows.choose_postprocessing import OutOfFold, choose_postprocessing

CLASSES = ClassTable(("background", "kidney", "cyst"), ((0,), (1,), (2,)))
LEFT, RIGHT, STRAY = np.s_[1:9, 1:9, 1:9], np.s_[12:18, 1:9, 1:9], np.s_[22:27, 1:6, 1:6]


@dataclass
class Drawn:
    name: str
    truth: np.ndarray
    mask: np.ndarray
    group: str = ""

    def read(self, classes):
        return Scan(self.truth[..., None], Geometry(self.truth.shape, np.eye(4))), self.truth


def drawn(*kidneys, cysts=()):
    labels = np.zeros((30, 10, 10), np.uint8)
    for number, places in [(1, kidneys), (2, cysts)]:
        for place in places:
            labels[place] = number
    return labels


def chosen(*pairs):
    """The rules for these truths and masks, and the masks under them."""
    cases = [Drawn(str(i), *pair) for i, pair in enumerate(pairs)]
    masks = OutOfFold(cases, lambda case, _: case.mask.copy(), CLASSES, ScoreSettings())
    rules = choose_postprocessing(masks)
    return rules, [masks.mask(case, case.read(CLASSES)[0], rules) for case in cases]


def test_masks_without_stray_pieces_get_none():
    assert chosen((drawn(LEFT, RIGHT), drawn(LEFT, RIGHT)), (drawn(LEFT), drawn(LEFT)))[0] == {}


def test_a_third_kidney_goes_and_the_second_stays():
    _, masks = chosen(*[(drawn(LEFT, RIGHT), drawn(LEFT, RIGHT, STRAY))] * 2)
    np.testing.assert_array_equal(masks[0], drawn(LEFT, RIGHT))


def test_one_patient_with_two_kidneys_outweighs_a_gain_in_all_the_others():
    single = [(drawn(LEFT), drawn(LEFT, RIGHT))] * 9
    assert chosen(*single)[0] == {"largest_foreground_pieces": 1}
    for mask in (drawn(LEFT, RIGHT), drawn(LEFT)):  # Even if the model missed that one.
        assert chosen(*single, (drawn(LEFT, RIGHT), mask))[0] == {}


def test_a_rule_that_would_keep_the_wrong_piece_in_one_case_is_refused():
    helped = [(drawn(LEFT), drawn(LEFT, RIGHT))] * 9
    assert chosen(*helped, (drawn(RIGHT), drawn(LEFT, RIGHT)))[0] == {}


def test_each_class_gets_only_the_rule_that_helps_it():
    cyst, speck, other = np.s_[2:6, 2:6, 2:6], (14, 5, 5), np.s_[13:16, 2:6, 2:6]
    truth = drawn(LEFT, RIGHT, cysts=[cyst])
    rules, masks = chosen((truth, drawn(LEFT, RIGHT, cysts=[cyst, speck])))
    assert rules == {"min_size": {"cyst": 6.4}}
    np.testing.assert_array_equal(masks[0], truth)
    rules, masks = chosen((truth, drawn(LEFT, RIGHT, cysts=[cyst, other])))
    assert rules == {"largest_pieces": {"cyst": 1}}
    np.testing.assert_array_equal(masks[0], truth)
