import numpy as np
import pytest
from scipy import ndimage

from raunet_jax.core.classes import ClassTable
from raunet_jax.data.flips import class_positions, flip_problems, swapped_classes

TOOLS = ClassTable(("background", "left_tool", "right_tool"), ((0,), (1,), (2,)))


def blobs(centres, radii=(0.08, 0.08), count=12, size=40, jitter=0.04, tints=(0, 9, 9)):
    """The positions in `count` cases, each with a ball of class 1 and one of class 2."""
    rng, cases = np.random.default_rng(0), []
    for number in range(count):
        own = centres(number, rng) if callable(centres) else centres
        places = np.moveaxis(np.indices((size,) * len(own[0] or own[1])) + 0.5, 0, -1) / size
        labels = np.zeros(places.shape[:-1], np.uint8)
        for value, (centre, radius) in enumerate(zip(own, radii, strict=True), 1):
            if centre:
                moved = centre + rng.uniform(-jitter, jitter, len(centre))
                labels[np.linalg.norm(places - moved, axis=-1) < radius] = value
        image = np.take(tints, labels) + rng.normal(0, 1, labels.shape)
        cases.append(class_positions(labels, image[..., None]))
    return cases


def test_positions_are_those_of_scipy():
    labels = np.zeros((300, 200), np.uint8)
    labels[30:90, 100:180] = 7
    found = class_positions(labels, 2.0 * labels[..., None])[7]
    centre = (np.array(ndimage.center_of_mass(labels)) + 0.5) / labels.shape
    np.testing.assert_allclose(found.centre, centre, atol=0.005)
    np.testing.assert_allclose(found.spread, np.array([0.2, 0.4]) / 12**0.5, atol=0.002)
    assert (found.share, found.look) == (pytest.approx(0.08), ((14, 0),))


LEFT, RIGHT = (0.5, 0.25), (0.5, 0.75)


@pytest.mark.parametrize("cautious", [False, True])
@pytest.mark.parametrize(
    ("centres", "more", "axes"),
    [
        ([LEFT, RIGHT], {}, [1]),
        ([LEFT, RIGHT], {"count": 4}, [1]),
        ([(0.25, 0.5), (0.75, 0.5)], {}, [0]),
        ([(0.25, 0.25), (0.75, 0.75)], {}, [0, 1]),
        (lambda n, _: [LEFT, None] if n % 2 else [None, RIGHT], {}, [1]),
        ([(0.15, 0.5, 0.45), (0.5, 0.5, 0.5)], {"size": 24}, [0]),
        ([(0.5, 0.5, 0.2), (0.5, 0.5, 0.8)], {"size": 24}, [2]),
        (lambda n, _: [LEFT, RIGHT] if n % 2 else [RIGHT, LEFT], {}, []),
        (lambda _, rng: rng.uniform(0.15, 0.85, (2, 2)).tolist(), {}, []),
        ([LEFT, RIGHT], {"radii": (0.06, 0.2)}, []),
        ([LEFT, RIGHT], {"tints": (0, 9, 20)}, []),
        ([LEFT, None], {}, []),
    ],
)
def test_a_flip_swaps_classes_that_only_their_side_tells_apart(centres, more, axes, cautious):
    swapped = swapped_classes(blobs(centres, **more), [1, 2], cautious=cautious)
    assert swapped == dict.fromkeys(axes, (1, 2))


def test_two_ends_of_one_organ_are_only_suspected():
    cases = blobs([(0.5, 0.42, 0.5), (0.5, 0.58, 0.5)], (0.1, 0.1), size=32, jitter=0.005)
    assert not swapped_classes(cases, [1, 2])
    assert list(swapped_classes(cases, [1, 2], cautious=True)) == [1]


def test_layers_are_only_suspected():
    cases = [class_positions(np.indices((16, 16))[0] // 4)] * 5
    assert not swapped_classes(cases, [1, 2, 3])
    assert swapped_classes(cases, [1, 2, 3], cautious=True) == {0: (1, 2)}


def test_the_refusal_gives_the_flips_that_are_safe():
    cases = blobs([LEFT, RIGHT])
    (problem,) = flip_problems((0, 1), cases, TOOLS)
    assert "axis 1, which swaps left_tool with right_tool" in problem
    assert "augment.mirror to [0]" in problem
    assert flip_problems((0,), cases, TOOLS) == []
