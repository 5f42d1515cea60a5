"""Coverage by seeded simulation. `RAUNET_TRIALS=500` and `-s` give the manual's figures."""

import os

import numpy as np
import pytest
from scipy import stats

from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.evaluation.display import interval_note
from raunet_jax.evaluation.measure import Measures
from raunet_jax.evaluation.paired_difference import paired_difference
from raunet_jax.evaluation.scores import score
from raunet_jax.evaluation.statistics import Weights

TRIALS = int(os.environ.get("RAUNET_TRIALS", "30"))
CLASSES = ClassTable(("background", "tool"), ((0,), (1,)))
DIAGONAL = 100


def videos(kind, count, rng):
    """For each frame: its video, its Dice, and the size of its tool."""
    lengths = np.ceil(2 * rng.lognormal(0, 1, count)).astype(int)
    if kind == "rare failures":
        lengths[:] = 2
    levels = {
        "skewed": rng.beta(4, 0.6, count),
        "rare failures": np.where(rng.random(count) < 0.08, 0.01, rng.beta(90, 10, count)),
        "long ones worse": rng.beta(8, 2, count) * np.exp(-lengths / 40),
    }[kind]
    video = np.repeat(np.arange(count), lengths)
    dice = np.clip(levels[video] + rng.normal(0, 0.02, len(video)), 0, 1)
    return video, dice, np.ceil(1e4 * rng.lognormal(0, 0.5, count))[video]


def distance(dice):
    return DIAGONAL * (1 - dice) ** 2


def scored(video, dice, sizes, grouped=True):
    """Each prediction is as large as its truth, so that its Dice is its sensitivity too."""
    measures = {}
    for i, (number, value, size) in enumerate(zip(video, dice, sizes, strict=True)):
        shared, name = round(value * size), f"{number}/{i}"
        measures[name] = Measures(
            group=str(number) if grouped else name,
            rank=2,
            confusion=[(1, 1, shared), (0, 1, size - shared), (1, 0, size - shared)],
            diagonal=DIAGONAL,
            surfaces={"tool": (distance(value), distance(value), value)},
            curves={"tool": [[shared] * 19, [size] * 19]},
        )
    return score(measures, CLASSES, ScoreSettings())


def by_formula(dice, sizes):
    pooled = np.average(dice, weights=sizes)
    return {
        "dice": dice.mean(),
        "iou": np.mean(dice / (2 - dice)),
        "median_dice": np.median(dice),
        "pooled_dice": pooled,
        "pooled_iou": pooled / (2 - pooled),
        "hd95": distance(dice).mean(),
        "auc": dice.mean() ** 2,
    }


@pytest.mark.parametrize("kind", ["skewed", "rare failures", "long ones worse"])
@pytest.mark.parametrize("count", [2, 3, 5, 10, 30])
def test_intervals_cover_the_score_of_all_videos(kind, count):
    rng = np.random.default_rng(count)
    true = by_formula(*videos(kind, 50_000, rng)[1:])
    trials = [scored(*videos(kind, count, rng)).mean.intervals for _ in range(TRIALS)]
    covered = {k: np.mean([t[k][0] <= x <= t[k][1] for t in trials]) for k, x in true.items()}
    width = np.mean([np.ptp(each["dice"]) for each in trials])
    print(f"{kind}, {count}: {min(covered.values()):.1%} at least; Dice's width {width:.2f}")
    assert min(covered.values()) >= 0.9, covered


@pytest.mark.parametrize("kind", ["skewed", "rare failures"])
@pytest.mark.parametrize(
    ("count", "seeds", "folds"), [(2, 2, 1), (3, 3, 1), (5, 3, 1), (30, 2, 1), (1, 1, 3), (2, 1, 5)]
)
def test_paired_intervals_cover_the_difference_over_all_videos(kind, count, seeds, folds):
    """One variant is steady. The other varies by video, and has a bad seed now and then."""
    rng, hits = np.random.default_rng(count), []
    true = 0.98 * videos(kind, 50_000, rng)[1].mean() - 0.8
    for _ in range(TRIALS // 3):
        ours, theirs = [], []
        for fold in range(folds):
            video, dice, sizes = videos(kind, count, rng)
            video += fold * count
            ours += [scored(video, dice * (1 - x), sizes) for x in rng.exponential(0.02, seeds)]
            theirs += [scored(video, np.full(len(video), 0.8), sizes)] * seeds
        found = paired_difference(ours, theirs, "dice")
        hits.append(found.low <= true <= found.high)
    print(f"{kind}, {count} videos, {seeds} seeds, {folds} folds: {np.mean(hits):.1%}")
    assert np.mean(hits) >= 0.9


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_one_video_gives_an_interval_for_itself_alone(seeds):
    rng = np.random.default_rng(0)
    losses = rng.exponential(0.02, (20_000, seeds))
    ours = [scored([0], [0.9 - loss], [1e8]) for loss in losses[0]]
    found = paired_difference(ours, [scored([0], [0.8], [1e8])] * seeds, "dice")
    low, high = stats.ttest_1samp(0.1 - losses, 0, axis=1).confidence_interval(0.97)
    assert (found.same_cases_low, found.same_cases_high) == pytest.approx((low[0], high[0]), 1e-4)
    print(f"{seeds} seeds: {(covered := np.mean((low < 0.08) & (high > 0.08))):.1%}")
    assert covered >= 0.9
    assert np.isnan(found.low)
    assert "one group" in found.no_interval
    assert "one run" in paired_difference(ours[:1], ours[1:2], "dice").no_interval


def test_with_many_groups_an_interval_is_the_usual_one():
    values = np.random.default_rng(0).beta(1, 1, 1000)
    weights = Weights.draw(list(map(str, range(1000))), 2000)
    for estimate, statistic in ((weights.mean, np.mean), (weights.median, np.median)):
        usual = stats.bootstrap([values], statistic, n_resamples=999, method="percentile", rng=0)
        assert estimate(values).value == pytest.approx(statistic(values))
        assert estimate(values).interval() == pytest.approx(usual.confidence_interval, abs=0.005)


def test_more_frames_of_the_same_videos_add_nothing():
    frames = videos("skewed", 8, np.random.default_rng(0))
    once, thrice = scored(*frames), scored(*(np.repeat(each, 3) for each in frames))
    for key, ends in once.mean.intervals.items():
        assert thrice.mean.intervals[key] == pytest.approx(ends)


def test_ungrouped_frames_and_one_video_have_no_intervals_and_say_why():
    video, dice, sizes = videos("skewed", 8, np.random.default_rng(0))
    for scores, why in (
        (scored(video, dice, sizes, grouped=False), "which frames share a video"),
        (scored(0 * video, dice, sizes), "one group"),
    ):
        assert scores.mean.intervals == scores.classes["tool"].intervals == {}
        assert why in interval_note(scores)
        assert why in paired_difference([scores] * 2, [scores] * 2, "dice").no_interval
