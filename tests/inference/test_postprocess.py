import numpy as np
import pytest
from pydantic import ValidationError
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from raunet_jax.config.predict_settings import PredictSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.inference.instrument_pieces import tidy_instruments
from raunet_jax.inference.postprocess import postprocess, remove_small_components

CLASSES = ClassTable(("background", "kidney", "tumour", "cyst"), ((0,), (1,), (2,), (3,)))


def cleaned(labels, min_size, classes=CLASSES):
    result, sizes = labels.copy("K"), PredictSettings(min_size=min_size).min_sizes(classes)
    remove_small_components(result, (1, 1, 2)[-labels.ndim :], sizes)
    return result


@pytest.mark.parametrize("order", "CF")
def test_a_removed_cyst_becomes_kidney_and_a_small_tumour_may_stay(order):
    kidney = np.zeros((16, 16, 10), np.uint8, order)
    kidney[:10, 2:12, 1:9] = 1
    kidney[5, 5, 5] = 0
    labels = kidney.copy(order)
    labels[0:2, 4:6, 3] = labels[14, 14, 0] = 3
    labels[7, 9, 4] = 2
    np.testing.assert_array_equal(cleaned(labels, 9), kidney)
    kidney[7, 9, 4] = 2
    np.testing.assert_array_equal(cleaned(labels, {"cyst": 9, "kidney": 100}), kidney)
    assert np.count_nonzero(cleaned(labels, {"cyst": 8}) == 3) == 4


def test_a_piece_inside_a_removed_piece_goes_with_it():
    labels = np.zeros((7, 7, 7), np.uint8)
    labels[2:5, 2:5, 2:5] = 1
    labels[3, 3, 3] = 3
    assert not cleaned(labels, 100).any()


def test_without_a_background_class_0_is_a_class_like_any_other():
    classes = ClassTable(("pupil", "iris"), ((0,), (1,)), background=False)
    labels = np.ones((6, 6), np.uint8)
    labels[2, 2] = 0
    assert cleaned(labels, 5, classes).all()
    np.testing.assert_array_equal(cleaned(labels, 1000, classes), labels)


@pytest.mark.parametrize("seed", range(4))
def test_no_small_piece_is_left_and_no_large_one_is_touched(seed):
    labels = np.random.default_rng(seed).choice(4, (24, 24), p=[0.4, 0.3, 0.2, 0.1]).astype("u1")
    result = cleaned(labels, 10)
    for number in (1, 2, 3):
        before, after = (ndimage.label(x == number, np.ones((3, 3)))[0] for x in (labels, result))
        assert (np.bincount(after.ravel())[1:] >= 5).all()
        large = (before > 0) & (np.bincount(before.ravel())[before] >= 5)
        assert (result[large | (labels == 0)] == labels[large | (labels == 0)]).all()


def test_settings_must_name_classes_and_colours():
    good = PredictSettings(min_size={"cyst": 5}, colours={"kidney": "#aabb00"})
    assert not good.class_problems(CLASSES, 3)
    sizes, colours = PredictSettings(
        min_size={"cist": 5}, colours={"liver": "#aabb00"}
    ).class_problems(CLASSES, 3)
    assert "predict.min_size names 'cist'" in sizes
    assert "predict.colours names 'liver'" in colours
    for bad in ({"colours": {"a": None}}, {"colours": {"a": "red"}}, {"min_size": {"a": True}}):
        with pytest.raises(ValidationError):
            PredictSettings(**bad)


def kept(labels, **settings):
    result = labels.copy("K")
    postprocess(result, (1, 1, 1), CLASSES, PredictSettings(**settings))
    return result


@pytest.mark.parametrize("order", "CF")
def test_the_largest_pieces_of_a_class_or_of_the_foreground_are_kept(order):
    labels = np.zeros((30, 12, 10), np.uint8, order)
    labels[:8, 2:10, 1:9] = labels[12:18, 2:10, 1:9] = 1
    labels[2:5, 4:7, 4] = 2
    both = labels.copy(order)
    labels[14, 5, 5] = 2
    labels[25, 5, 5] = 1
    np.testing.assert_array_equal(kept(labels, largest_pieces={"kidney": 2, "tumour": 1}), both)
    np.testing.assert_array_equal(kept(labels, largest_pieces=3), labels)
    for count, end in [(2, 20), (1, 10)]:
        result = kept(labels, largest_foreground_pieces=count)
        np.testing.assert_array_equal(result[:end], labels[:end])
        assert not result[end:].any()
    assert not kept(0 * labels, largest_pieces=1, largest_foreground_pieces=1).any()


def test_of_two_equal_pieces_neither_is_dropped():
    labels = np.zeros((9, 3, 3), np.uint8)
    labels[:2] = labels[-2:] = 1
    np.testing.assert_array_equal(kept(labels, largest_pieces=1), labels)


def test_largest_pieces_must_be_counts_for_known_classes():
    (problem,) = PredictSettings(largest_pieces={"kidny": 2}).class_problems(CLASSES, 3)
    assert "predict.largest_pieces names 'kidny'" in problem
    for bad in (0, True, 1.5, {"kidney": True}, {"kidney": 0}):
        with pytest.raises(ValidationError):
            PredictSettings(largest_pieces=bad)


def test_an_instrument_gets_one_class_and_no_specks_while_two_that_touch_stay_two():
    truth = np.ones((200, 300), np.uint8)
    truth[:, :40] = 0
    truth[50:, 150:162] = 2
    for x in range(40, 150):  # A forceps that tapers until it touches the knife.
        truth[100 - (170 - x) // 12 : 100 + (170 - x) // 12, x] = 3
    labels = truth.copy()
    labels[50:90, 150:162] = 3  # The knife's tip is misnamed,
    labels[10:14, 200:204] = labels[10:14, 10:14] = 2  # and a reflection looks like it.
    labels[150, 250] = truth[150, 250] = 0
    classes = ClassTable(("iris", "cornea", "knife", "forceps"), (), background=False)
    settings = PredictSettings(instruments=("knife", "forceps"))
    postprocess(labels, (1, 1), classes, settings)
    np.testing.assert_array_equal(labels, truth)
    assert settings.class_problems(classes, 2) == []
    assert "is for frames" in settings.class_problems(classes, 3)[0]
    assert "names 'knif'" in PredictSettings(instruments=("knif",)).class_problems(classes, 2)[0]


def tidied_pixel_by_pixel(labels, numbers):
    """The rule of the docs, for frames so small that they have no specks."""
    pieces = np.zeros(labels.shape, int)
    for number in numbers:
        own, _ = ndimage.label(labels == number, np.ones((3, 3)))
        pieces += np.where(own, own + pieces.max(), 0)
    borders = np.zeros((pieces.max() + 1,) * 2)
    for a, b in (pieces[1:], pieces[:-1]), (pieces[:, 1:], pieces[:, :-1]):
        np.add.at(borders, (a, b), a != b)
    borders += borders.T
    widths = 2 * np.bincount(pieces.ravel()) / borders.sum(0).clip(1)
    joined = (borders >= 0.7 * np.maximum.outer(widths, widths))[1:, 1:]
    count, instruments = connected_components(joined)
    result = labels.copy()
    for instrument in range(count):
        inside = np.isin(pieces, 1 + np.flatnonzero(instruments == instrument))
        result[inside] = np.bincount(labels[inside]).argmax()
    return result


@pytest.mark.parametrize("shape", [(30, 40), (40, 9), (1, 30), (30, 1)])
@pytest.mark.parametrize("order", "CF")
def test_instruments_are_tidied_as_if_pixel_by_pixel(shape, order):
    changed = 0
    for seed in range(20):
        noise = np.random.default_rng(seed).standard_normal((5, *shape))
        labels = np.uint8(ndimage.gaussian_filter(noise, (0, *[seed % 4] * 2)).argmax(0))
        tidy_instruments(result := labels.copy(order), [1, 4])
        np.testing.assert_array_equal(result, tidied_pixel_by_pixel(labels, [1, 4]))
        changed += (result != labels).sum()
    assert changed


def test_a_line_that_touches_only_at_corners_is_no_speck():
    labels = np.zeros((200, 300), np.uint8)
    labels[range(100), range(100)] = labels[range(100), range(299, 199, -1)] = 1
    truth = labels.copy()
    labels[150:170, -1] = labels[151:171, 0] = 1  # These follow each other only in memory.
    tidy_instruments(labels, [1])
    np.testing.assert_array_equal(labels, truth)
