import csv
import json

import numpy as np
import pytest
from etils import epath
from rich.console import Console
from scipy import stats
from scipy.spatial import distance

from raunet_jax import io, metrics
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.evaluation.display import scores_table
from raunet_jax.evaluation.measure import measure
from raunet_jax.evaluation.paired_difference import paired_difference
from raunet_jax.evaluation.score_files import read_scores, write_scores
from raunet_jax.evaluation.scores import score
from raunet_jax.inference.postprocess import remove_small_components
from raunet_jax.ops.boxes import bounding_box

CLASSES = ClassTable(("background", "kidney", "=mass[/b]"), ((0,), (1,), (2,)))
ANY = ClassTable(tuple("0123"), ((0,), (1,), (2,), (3,)))
PAIRS = {
    "false alarm": ([1, 1, 0, 0], [1, 0, 2, 0]),
    "@no mass": ([1, 1, 1, IGNORE], [1, 1, 1, 2]),
    "both": ([1, 2, 2, 0], [1, 2, 2, 0]),
}


def scored(pairs=PAIRS, classes=CLASSES, groups=None, **settings):
    settings = ScoreSettings(**settings)
    measures = {
        name: measure(
            *np.uint8(pair)[:, None],
            None,
            (1, 2),
            (groups or {}).get(name, name),
            classes,
            settings,
        )
        for name, pair in pairs.items()
    }
    return score(measures, classes, settings)


def test_dice_and_iou_match_scipy():
    truth, predicted = np.random.default_rng(0).integers(0, 4, (2, 9, 10, 11), np.uint8)
    counts = metrics.confusion_matrix(truth, np.asfortranarray(predicted), 4)
    for c in range(4):
        pair = (truth.ravel() == c, predicted.ravel() == c)
        assert metrics.dice(counts)[c] == pytest.approx(1 - distance.dice(*pair))
        assert metrics.iou(counts)[c] == pytest.approx(1 - distance.jaccard(*pair))


def test_a_false_class_scores_zero_and_an_absent_one_is_left_out():
    scores = scored()
    kidney, mass = scores.classes.values()
    assert (mass.dice, mass.cases, mass.absent) == (0.5, 2, 1)
    assert mass.pooled_dice == pytest.approx(4 / 5)
    assert kidney.dice == pytest.approx((2 / 3 + 1 + 1) / 3)
    assert scores.mean.dice == pytest.approx((8 / 9 + 0.5) / 2)
    assert scored(absent_scores_one=True).classes["=mass[/b]"].dice == pytest.approx(2 / 3)


def test_without_a_background_every_class_is_scored():
    classes = ClassTable(CLASSES.names, CLASSES.values, background=False)
    assert list(scored(classes=classes).classes) == list(CLASSES.names)


def test_names_stay_text_in_every_output(tmp_path):
    scores = scored()
    write_scores(scores, epath.Path(tmp_path))
    rows = list(csv.reader((tmp_path / "scores.csv").read_text().splitlines()))
    assert rows[4] == ["'@no mass", "'=mass[/b]", *[""] * 5, *"000"]
    saved = json.loads((tmp_path / "scores.json").read_text(), parse_constant=pytest.fail)
    assert saved["cases"]["@no mass"]["=mass[/b]"]["dice"] is None
    assert read_scores(epath.Path(tmp_path)).model_dump_json() == scores.model_dump_json()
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


def test_a_missed_class_gets_the_worst_distance_and_is_counted():
    scores = scored({"hit": ([2, 0, 0], [2, 0, 0]), "miss": ([2, 0, 0], [0, 0, 0])})
    mass, diagonal = scores.classes["=mass[/b]"], np.hypot(1, 3 * 2)
    assert (mass.missed, mass.cases, mass.surface_dice) == (1, 2, 0.5)
    assert mass.hd95 == mass.asd == pytest.approx(diagonal / 2)


def test_a_region_is_the_union_of_its_classes_and_is_in_no_mean():
    swapped = {"a": ([1, 1, 2, 0], [2, 1, 1, 1])}
    scores = scored(swapped, regions={"organ": CLASSES.names[1:]}, tolerances={"organ": 1})
    organ = scores.regions["organ"]
    assert (organ.dice, organ.surface_dice) == pytest.approx((6 / 7, 6 / 7))
    assert scores.mean.dice == scored(swapped).mean.dice
    with pytest.raises(InputError, match="liver is no class"):
        scored(regions={"organ": ["liver"]})


def test_the_releases_figure_overlooks_misses_and_false_alarms():
    assert np.isnan(scored().dice_among_foreground)
    assert scored(dice_among_foreground=True).dice_among_foreground == 1


def noisy_cases(seed, share, count=30):
    rng, truth = np.random.default_rng(seed), np.arange(60) % 3
    flips = rng.random((count, 60)) < share * np.linspace(0.2, 1, count)[:, None]
    return {str(i): (truth, np.where(flip, 0, truth)) for i, flip in enumerate(flips)}


def test_medians_and_intervals_match_scipy_and_resample_whole_groups():
    cases = noisy_cases(0, 0.6)
    scores = scored(cases)
    kidney, each = scores.classes["kidney"], [case["kidney"].dice for case in scores.cases.values()]
    assert kidney.median_dice == pytest.approx(np.median(each))
    for key, statistic in {"dice": np.mean, "median_dice": np.median}.items():
        expected = stats.bootstrap([each], statistic, method="percentile", rng=0)
        assert kidney.intervals[key] == pytest.approx(tuple(expected.confidence_interval), abs=0.01)
    # Copies of a patient's frames add nothing to what is known.
    copies = {f"{name}/{i}": pair for name, pair in cases.items() for i in range(3)}
    copied = scored(copies, groups={name: name.split("/")[0] for name in copies})
    assert copied.mean.intervals["dice"] == pytest.approx(scores.mean.intervals["dice"])
    assert scored(cases, groups=dict.fromkeys(cases, "one video")).mean.intervals == {}


def test_a_paired_difference_holds_the_spread_of_seeds_and_of_patients():
    def runs(share, groups=None):
        return [scored(noisy_cases(seed, share, 8), groups=groups) for seed in range(3)]

    video = dict.fromkeys(map(str, range(8)), "one video")
    ours, theirs = runs(0.2, video), runs(0.6, video)
    expected = stats.ttest_rel(*([run.mean.dice for run in side] for side in (ours, theirs)))
    interval = paired_difference(ours, theirs, "dice")[1:]
    assert interval == pytest.approx(tuple(expected.confidence_interval()))
    # With seeds that agree, what is left is Student's interval over the patients.
    a, b = runs(0.2)[0], runs(0.6)[0]
    each = [[np.mean([s.dice for s in c.values()]) for c in run.cases.values()] for run in (a, b)]
    interval = paired_difference([a, a], [b, b], "dice")[1:]
    assert interval == pytest.approx(tuple(stats.ttest_rel(*each).confidence_interval()), abs=0.003)
    # More seeds of the same folds are not more folds.
    folds = [[scored(noisy_cases(n, share, n)) for n in (3, 4, 5)] for share in (0.2, 0.6)]
    expected = stats.ttest_rel(*([run.mean.dice for run in side] for side in folds))
    interval = paired_difference(folds[0] * 3, folds[1] * 3, "dice")[1:]
    assert interval == pytest.approx(tuple(expected.confidence_interval()))
    assert np.isnan(paired_difference([a], [b], "dice").low)


def test_the_auc_follows_the_papers_definition():
    rng, settings = np.random.default_rng(0), ScoreSettings()
    truths = rng.integers(0, 2, (4, 9, 9), np.uint8)
    truths[0, 0] = IGNORE
    shares = np.uint8(rng.integers(0, 200, truths.shape) + 55 * (truths == 1))

    def auc(shares):
        stacks = np.stack([255 - shares, shares, 0 * shares], -1)
        cases = {
            str(i): measure(y, np.uint8(p.argmax(-1)), p, None, str(i), CLASSES, settings)
            for i, (y, p) in enumerate(zip(truths, stacks, strict=True))
        }
        return score(cases, CLASSES, settings).classes["kidney"].auc

    points = []
    for threshold in np.arange(19, 0, -1) / 20:
        found = (shares >= 255 * threshold) & (truths != IGNORE)
        hits = (found & (truths == 1)).sum((1, 2))
        points.append(
            [np.mean(hits / (truths == 1).sum((1, 2))), np.mean(hits / found.sum((1, 2)))]
        )
    sensitivity, precision = np.transpose([[0, points[0][1]], *points])
    assert auc(shares) == pytest.approx(np.trapezoid(precision, sensitivity))
    assert (auc(np.uint8(255 * (truths == 1))), auc(0 * shares)) == (1, 0)


@pytest.mark.parametrize(
    "source", ["kidney_labels/*", "hippocampus/labelsTr/*_001.nii.gz", "cataract/val/*/*06.png"]
)
def test_overlap_and_surfaces_match_monai_on_real_maps(real_data, source):
    monai, torch = pytest.importorskip("monai.metrics"), pytest.importorskip("torch")
    files = [
        f
        for top in real_data.glob(source)
        for f in [top, *top.rglob("*")]
        if f.suffix in (".gz", ".png")
    ]
    truth, grid = io.read_labels(min(files, key=lambda file: file.stat().st_size), ANY)
    truth = truth[bounding_box(truth)]
    predicted = np.roll(truth, (1, -3), (0, -1))
    predicted[:2, :2] = 1
    settings, spacing = ScoreSettings(tolerance=1.7), list(grid.spacing)
    measures = measure(truth, predicted, None, spacing, "", ANY, settings)
    ours = score({"": measures}, ANY, settings).cases[""]
    for c in np.unique(truth)[1:]:
        pair = [torch.tensor(np.ascontiguousarray(y == c))[None, None] for y in (predicted, truth)]
        expected = {
            "dice": monai.compute_dice(*pair),
            "iou": monai.compute_iou(*pair),
            "hd95": monai.compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing),
            "asd": monai.compute_average_surface_distance(*pair, True, True, spacing=spacing),
            "surface_dice": monai.compute_surface_dice(*pair, [1.7], True, spacing=spacing),
        }
        for key, value in expected.items():
            assert getattr(ours[str(c)], key) == pytest.approx(value.item(), rel=1e-5), key
