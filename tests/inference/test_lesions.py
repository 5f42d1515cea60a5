import itertools
import math

import nibabel
import numpy as np
import pytest
from lesion_shapes import (
    ARTERY,
    GRIDS,
    KIDNEY,
    KIDNEY_AXES,
    ROLES,
    TUMOUR,
    VEIN,
    drawn,
    ellipsoid,
    sunk_ball,
    true_share_outside,
    tube,
)
from nibabel.affines import apply_affine
from scipy.spatial.transform import Rotation

from raunet_jax.core.classes import ClassTable
from raunet_jax.inference import lesions
from raunet_jax.inference.class_roles import class_roles
from raunet_jax.inference.lesions import measure_lesions

COARSE = np.diag([1.5, 1.5, 2])


def ball(centre, radius):
    return ellipsoid(np.array(centre), np.full(3, radius))


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("seed", range(3))
def test_size_and_distances_are_within_a_voxel(grid, seed):
    turn, axes = Rotation.random(rng=seed).as_matrix(), np.array([17, 11, 9])
    shapes = [
        (ARTERY, tube(turn[:, 0] * (17 + 6 + 3), turn[:, 1], 3)),
        (VEIN, tube(turn[:, 2] * -10, turn[:, 0], 4)),
        (TUMOUR, ellipsoid(0, axes, turn)),
    ]
    labels, affine = drawn(GRIDS[grid], [-32] * 3, [32] * 3, shapes)
    (lesion,) = measure_lesions(labels, affine, ROLES)
    voxel = np.linalg.norm(GRIDS[grid], axis=0).max()
    assert lesion.millilitres == pytest.approx(4 / 3 * np.pi * axes.prod() / 1000, rel=0.04)
    assert lesion.diameter == pytest.approx(34, abs=voxel)
    assert lesion.distances == {ARTERY: pytest.approx(6, abs=voxel), VEIN: pytest.approx(0)}
    assert np.linalg.norm(apply_affine(affine, lesion.centre)) < voxel
    assert math.isnan(lesion.outside)


@pytest.mark.parametrize("length", [21, 25, 29.5])
def test_thick_slices_do_not_shorten_a_lesion_that_runs_across_them(length):
    def rod(points):
        return (np.hypot(points[..., 0], points[..., 1]) < 2) & (abs(points[..., 2]) < length / 2)

    for low in range(-25, -20):
        labels, affine = drawn(GRIDS["5 mm slices"], [-4, -4, low], [4, 4, 20], [(TUMOUR, rod)])
        assert measure_lesions(labels, affine, ROLES)[0].diameter == pytest.approx(length, abs=5)


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize(
    ("direction", "radius", "height"), [((1, 0.3, 0.2), 14, 0.4), ((0.1, 0.2, 1), 22, -0.2)]
)
def test_the_share_outside_is_that_of_a_ball_sunk_in_an_ellipsoid(grid, direction, radius, height):
    labels, affine, truth = sunk_ball(GRIDS[grid], direction, radius, height)
    assert measure_lesions(labels, affine, ROLES)[0].outside == pytest.approx(truth, abs=0.05)


def test_the_outline_follows_a_hollow_side_bridges_a_sinus_and_ignores_the_other_kidney():
    whole, hollow = ellipsoid(0, KIDNEY_AXES), ball((58, 0, 0), 42)
    sinus, hilum = ellipsoid((-8, 0, -15), np.array([10, 9, 14])), tube((0, 0, -15), (1, 0, 0), 5)

    def bean(points):
        return whole(points) & ~hollow(points)

    shapes = [
        (KIDNEY, bean),
        (0, sinus),
        (0, lambda points: hilum(points) & (points[..., 0] < 0)),
        (KIDNEY, ellipsoid((85, 0, 0), KIDNEY_AXES)),
        (TUMOUR, ball((19, 0, 5), 11)),
        (TUMOUR, ball((-10, 0, -15), 7)),
        (TUMOUR, ball((0, 0, 47), 5)),
        (TUMOUR, ball((40, 0, 60), 4)),
    ]
    found = measure_lesions(*drawn(COARSE, (-35, -30, -60), (120, 30, 70), shapes), ROLES)
    in_the_hollow = pytest.approx(true_share_outside(np.array([19, 0, 5]), 11, bean), abs=0.08)
    assert [each.outside for each in found] == [in_the_hollow, 0, 0, 1]


def test_the_edge_of_the_scan_is_not_the_edge_of_the_kidney():
    kidney, centre = ellipsoid(0, KIDNEY_AXES), np.array([26, 0, 0])
    shapes = [(KIDNEY, kidney), (TUMOUR, ball(centre, 12))]
    (lesion,) = measure_lesions(*drawn(COARSE, (-35, -30, -14), (42, 30, 14), shapes), ROLES)
    assert lesion.outside == pytest.approx(true_share_outside(centre, 12, kidney), abs=0.05)


@pytest.mark.parametrize("grid", ["1 mm", "oblique"])
def test_a_ball_in_a_flat_surface_stands_out_by_its_cap(grid):
    shapes = [(KIDNEY, lambda points: points[..., 0] < 0), (TUMOUR, ball((5, 0, 0), 10))]
    (lesion,) = measure_lesions(*drawn(GRIDS[grid], [-30] * 3, [30] * 3, shapes), ROLES)
    assert lesion.outside == pytest.approx(15**2 * (3 * 10 - 15) / (4 * 10**3), abs=0.05)


def test_a_scrap_of_kidney_gives_no_share():
    shapes = [(KIDNEY, ball((10, 0, 0), 3)), (TUMOUR, ball((0, 0, 0), 10))]
    (lesion,) = measure_lesions(*drawn(COARSE, [-15] * 3, [15] * 3, shapes), ROLES)
    assert math.isnan(lesion.outside)


def test_the_order_of_the_axes_changes_no_measure():
    labels, affine, _ = sunk_ball(np.diag([2, 2.5, 5]), (1, 1, 1), 12, 0)
    labels[3, 4, :] = ARTERY
    (first,) = measure_lesions(labels, affine, ROLES)
    for order in itertools.permutations(range(3)):
        image = nibabel.Nifti1Image(labels, affine).as_reoriented(np.c_[order, (-1, 1, -1)])
        (other,) = measure_lesions(np.asarray(image.dataobj), image.affine, ROLES)
        assert image.dataobj[other.centre] == TUMOUR
        assert (other.millilitres, other.diameter) == pytest.approx(
            (first.millilitres, first.diameter)
        )
        assert other.distances == pytest.approx(first.distances)
        assert other.outside == pytest.approx(first.outside, abs=0.01)


def test_pieces_join_at_corners_but_not_across_classes_and_the_largest_come_first(monkeypatch):
    labels = np.zeros((9, 9, 9), np.uint8)
    labels[[1, 2], [1, 2], [1, 2]] = labels[8, 8, 8] = 1
    labels[3, 2, 2:5] = 2
    monkeypatch.setattr(lesions, "MOST_MEASURED", 2)
    found = measure_lesions(labels, np.diag([10, 10, 10, 1]), {1: "lesion", 2: "lesion"})
    assert [(e.number, round(e.millilitres, 6)) for e in found] == [(2, 3), (1, 2), (1, 1)]
    assert found[0].diameter == 30
    assert math.isnan(found[2].diameter)


def test_classes_are_known_by_their_words_unless_they_are_named():
    expected = {
        "lesion": ["Tumor", "kidney_cyst_left", "livertumor01", "RenalMass", "Zyste"],
        "kidney": ["leftkidney", "kidney_and_masses", "parenchyma", "renal cortex"],
        "vessel": ["renal_vein", "venoussystem", "aorta", "kidney vessels", "collecting_system"],
        "other": ["adrenal", "cystic duct", "urinary_bladder", "liver_parenchyma", "cyst"],
    }
    names = ("background", *itertools.chain(*expected.values()))
    classes = ClassTable(names, tuple((n,) for n in range(len(names))))
    roles = class_roles(classes, {"Zyste": "lesion", "cyst": "other"})
    assert {role: [names[n] for n in roles if roles[n] == role] for role in expected} == expected
