import csv
import json

import numpy as np
import pytest
from etils import epath
from rich.console import Console
from scipy.spatial import distance

from raunet_jax import metrics
from raunet_jax.classes import IGNORE, ClassTable
from raunet_jax.evaluation.output import read_scores, scores_table, write_scores
from raunet_jax.evaluation.scores import score
from raunet_jax.inference.components import remove_small_components

CLASSES = ClassTable(("background", "kidney", "=mass[/b]"), ((0,), (1,), (2,)))
CONFUSIONS = {
    name: metrics.confusion_matrix(np.array(truth), np.array(predicted), 3)
    for name, truth, predicted in [
        ("false alarm", [1, 1, 0, 0], [1, 0, 2, 0]),
        ("@no mass", [1, 1, 1, IGNORE], [1, 1, 1, 2]),
        ("both", [1, 2, 2, 0], [1, 2, 2, 0]),
    ]
}


def test_dice_and_iou_match_scipy():
    truth, predicted = np.random.default_rng(0).integers(0, 4, (2, 9, 10, 11), np.uint8)
    counts = metrics.confusion_matrix(truth, np.asfortranarray(predicted), 4)
    for c in range(4):
        pair = (truth.ravel() == c, predicted.ravel() == c)
        assert metrics.dice(counts)[c] == pytest.approx(1 - distance.dice(*pair))
        assert metrics.iou(counts)[c] == pytest.approx(1 - distance.jaccard(*pair))


def test_a_false_class_scores_zero_and_an_absent_one_is_left_out():
    scores = score(CONFUSIONS, CLASSES)
    kidney, mass = scores.classes.values()
    assert (mass.dice, mass.cases, mass.absent) == (0.5, 2, 1)
    assert mass.pooled_dice == pytest.approx(4 / 5)
    assert kidney.dice == pytest.approx((2 / 3 + 1 + 1) / 3)
    assert scores.mean.dice == pytest.approx((8 / 9 + 0.5) / 2)
    assert score(CONFUSIONS, CLASSES, absent=1).classes["=mass[/b]"].dice == pytest.approx(2 / 3)


def test_without_a_background_every_class_is_scored():
    classes = ClassTable(CLASSES.names, CLASSES.values, background=False)
    assert list(score(CONFUSIONS, classes).classes) == list(CLASSES.names)


def test_names_stay_text_in_every_output(tmp_path):
    scores = score(CONFUSIONS, CLASSES)
    write_scores(scores, epath.Path(tmp_path))
    rows = list(csv.reader((tmp_path / "scores.csv").read_text().splitlines()))
    assert rows[4] == ["'@no mass", "'=mass[/b]", "", "", "0", "0"]
    saved = json.loads((tmp_path / "scores.json").read_text(), parse_constant=pytest.fail)
    assert saved["cases"]["@no mass"]["=mass[/b]"]["dice"] is None
    assert read_scores(epath.Path(tmp_path)).mean == scores.mean
    console = Console(record=True, width=100)
    console.print(scores_table(scores))
    assert "=mass[/b]" in console.export_text()


def test_small_pieces_go_and_both_kidneys_stay():
    labels = np.zeros((20, 20, 6), np.uint8)
    labels[1:6, 1:6, 1:4] = labels[12:16, 12:16, 1:4] = 1
    labels[range(6, 12), range(6, 12), range(6)] = 2  # A vessel, joined only at corners.
    expected = labels.copy()
    labels[18, 1, 1:3] = 1
    remove_small_components(labels, (1, 1, 2), min_size=10)
    np.testing.assert_array_equal(labels, expected)
