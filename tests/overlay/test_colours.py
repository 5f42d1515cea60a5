import itertools

import numpy as np
import pytest

from raunet_jax.core.classes import ClassTable
from raunet_jax.overlay import blend, class_colours


def colours_of(*names, **chosen):
    classes = ClassTable(("background", *names), tuple((n,) for n in range(len(names) + 1)))
    return class_colours(classes, chosen)[1:].astype(int)


@pytest.mark.parametrize(
    "names",
    [
        ("vein", "kidney", "artery", "tumour"),
        ("Renal Vein", "kidney_left", "renalArtery", "Kidney-Tumor 1"),
        ("IVC", "parenchyma", "AORTA", "mass"),
    ],
)
def test_arteries_are_red_and_veins_blue_and_nothing_else_is(names):
    vein, kidney, artery, tumour = colours_of(*names)
    assert artery[0] > 3 * artery[1:].max()
    assert vein[2] > 2 * vein[:2].max()
    assert kidney[0] > kidney[1] > kidney[2] > kidney[0] / 2
    assert tumour.argmax() == 1


def test_other_classes_avoid_the_named_ones_and_sides_differ():
    colours = colours_of("clip", "stent", "coil", "artery", "vein", "kidney_l", "kidney_r")
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(colours, 2)) > 60
    many = colours_of(*(f"rib_{n}" for n in range(24)), *(f"part {n}" for n in range(200)))
    assert len(np.unique(many, axis=0)) == 224


def test_a_chosen_colour_wins():
    assert colours_of("artery", "x", artery="#0102fF")[0].tolist() == [1, 2, 255]


@pytest.mark.parametrize("rows", [3, 18])
def test_the_tint_is_the_mean_of_pixel_and_colour(rows):
    frame = np.random.default_rng(0).integers(0, 256, (20, 8, 3), np.uint8)
    labels = np.zeros((20, 8), np.uint8)
    labels[:rows] = 1
    expected = frame.copy()
    expected[:rows] = (frame[:rows] + np.array([255, 7, 0])) // 2
    expected[rows - 1] = 255, 7, 0
    classes = ClassTable(("background", "a"), ((0,), (1,)))
    drawn = blend(frame, labels, classes, class_colours(classes, {"a": "#ff0700"}))
    np.testing.assert_array_equal(drawn, expected)
