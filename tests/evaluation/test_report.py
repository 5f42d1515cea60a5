import base64
import dataclasses
import html
import io
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest
from browser import requested, set_screen, start_browser, visit
from PIL import Image
from scipy import ndimage

from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.phantoms import phantom
from raunet_jax.evaluation.measure import measure
from raunet_jax.evaluation.report import Example, notable_cases, write_report
from raunet_jax.evaluation.scores import score
from raunet_jax.overlay import class_colours, draw_planes

SCRIPT = "<script>alert(1)</script>"
NAMES = ("background", SCRIPT, "$x^2$", "_hidden", "腎臓", "long" * 50)
CASES = ('"><img src=x>', "症例/1", "name" * 50)


def table(names):
    return ClassTable(tuple(names), tuple((i,) for i in range(len(names))))


PAIR = table(["background", "tool"])


def scored(examples, classes, *, full=True, group=None, **settings):
    settings, measures = ScoreSettings(**settings), {}
    for e in examples:
        shares = spacing = None
        if full:
            hot = np.eye(len(classes))[e.prediction] * 255
            shares = ndimage.gaussian_filter(hot, 1, axes=range(e.truth.ndim)).astype(np.uint8)
            spacing = e.scan.geometry.spacing
        arrays = e.truth, e.prediction, shares
        measures[e.name] = measure(*arrays, spacing, group or e.name, classes, settings)
    return score(measures, classes, settings)


def bar(name, true, predicted):
    """A frame without an image, whose first `true` and `predicted` columns are class 1."""
    truth, prediction = (np.tile(np.uint8(np.arange(16) < n), (8, 1)) for n in (true, predicted))
    scan = Scan(np.broadcast_to(np.uint8(0), (8, 16, 1)), Geometry((8, 16)))
    return Example("best", name, scan, truth, prediction)


def text_of(path):
    page = re.sub(r"<style>.*</style>", "", path.read_text("utf-8"), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def write_volumes(path, names=NAMES, cases=CASES, shape=(32, 32, 24)):
    examples = []
    for i, (kind, name) in enumerate(zip(("best", "median", "worst"), cases, strict=True)):
        scan, truth = phantom("renal", shape, i)
        entropy = ndimage.gaussian_gradient_magnitude(np.float32(truth > 0), 1)
        examples.append(Example(kind, name, scan, truth, np.roll(truth, i, 0), entropy))
    classes = table(names)
    scores = scored(
        examples,
        classes,
        regions={"<b>both</b>": names[1:3]},
        tolerances={names[1]: 1.5},
        dice_among_foreground=True,
    )
    rising = {step: 1 - 10 / step for step in (20, 40, 60)}
    metrics = {
        "loss": {step: 1 / step for step in range(1, 61)},
        "learning_rate": {1: 1e-3, 60: 1e-5},
        "validation/score": rising,
        **{
            f"validation/dice/{name}": {step: value**i for step, value in rising.items()}
            for i, name in enumerate(names)
        },
    }
    facts = {"<i>data</i>": SCRIPT, "steps": "60"}
    write_report(
        path, SCRIPT, classes, scores=scores, facts=facts, metrics=metrics, examples=examples
    )
    return scores


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    return path, write_volumes(path)


@pytest.mark.parametrize(
    ("widths", "absent_scores_one", "expected"),
    [
        ([(8, 4), (8, 8), (8, 1), (8, 6), (8, 2)], False, {"best": 1, "median": 0, "worst": 2}),
        ([(8, 8), (8, 4), (0, 0)], False, {"best": 0, "worst": 1}),
        ([(8, 4)], False, {"best": 0}),
        ([(0, 0)], False, {}),
        ([(0, 1), (0, 2), (0, 3), (8, 4), (8, 8)], False, {"best": 4, "median": 3, "worst": 0}),
        ([(0, 0), (0, 0), (8, 7), (8, 4), (8, 1)], True, {"best": 2, "median": 3, "worst": 4}),
        ([(0, 0), (8, 4)], True, {"best": 1}),
        ([(8, 8)] * 3, False, {"best": 2, "median": 1, "worst": 0}),
    ],
)
def test_notable_cases(widths, absent_scores_one, expected):
    cases = [bar(str(i), *each) for i, each in enumerate(widths)]
    scores = scored(cases, PAIR, full=False, absent_scores_one=absent_scores_one)
    assert notable_cases(scores) == {kind: str(i) for kind, i in expected.items()}


def test_the_page_gives_the_scores_and_how_to_read_them(volumes):
    path, scores = volumes
    text = text_of(path)
    for each in (scores.mean, *scores.structures.values()):
        low, high = each.intervals["dice"]
        assert f"{each.dice:.4f} {low:.4f}\N{EN DASH} {high:.4f}" in text
    for phrase in (
        "not a medical device",
        "patients' images",
        "HD95 (mm)",
        f"surface Dice is 2 mm; for {SCRIPT} , 1.5 mm",
        f"region: {SCRIPT} + $x^2$",
        f"voxels alone: {scores.dice_among_foreground:.4f}",
        "sagittal, entropy",
    ):
        assert phrase in text


def test_frames_of_one_group_without_images_or_probabilities(tmp_path):
    cases = [bar("a", 8, 2), bar("b", 0, 0)]
    scores = scored(cases, PAIR, full=False, group="video")
    write_report(tmp_path / "r.html", "t", PAIR, scores=scores, facts={}, examples=cases)
    text = text_of(tmp_path / "r.html")
    for phrase in ("one group", "no probabilities", "background 100.0 tool 75.0 25.0"):
        assert phrase in text
    for phrase in ("patients' images", "Learning", "HD95", "entropy", "nan", "among foreground"):
        assert phrase not in text


@pytest.mark.filterwarnings("error")
def test_cases_without_any_score(tmp_path):
    scores = scored([bar("a", 0, 0), bar("b", 0, 0)], PAIR)
    write_report(tmp_path / "r.html", "t", PAIR, scores=scores, facts={})
    assert "no class is both true and predicted" in text_of(tmp_path / "r.html")
    assert "nan" not in text_of(tmp_path / "r.html")


@pytest.mark.filterwarnings("error")
def test_a_run_of_one_step_without_validation_goes_to_a_bucket(bucket):
    metrics = {"loss": {1: 0.5}, "learning_rate": {1: 0.0}}
    write_report(bucket / "r.html", "caf\udce9", PAIR, scores=None, facts={}, metrics=metrics)
    text = text_of(bucket / "r.html")
    assert "no cases were validated" in text
    assert "Training loss" in text
    assert "Validation" not in text


def test_an_example_is_released_before_the_next_is_read(tmp_path):
    arrays = []

    def read(i):
        assert all(array() is None for array in arrays)
        example = dataclasses.replace(bar(str(i), 8, 4), entropy=np.ones((8, 16)))
        arrays.extend(map(weakref.ref, (example.scan.array, example.truth, example.entropy)))
        return example

    examples = map(read, range(2))
    write_report(tmp_path / "r.html", "t", PAIR, scores=None, facts={}, examples=examples)
    assert len(arrays) == 6


def test_importing_loads_neither_jax_nor_matplotlib():
    code = "import sys, raunet_jax.evaluation.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "matplotlib"} & {*loaded}


def test_in_a_browser_names_are_text_images_decode_and_nothing_is_requested(volumes, tmp_path):
    address = volumes[0].as_uri()
    with start_browser(tmp_path, "disable-gpu") as browser:
        visit(browser, address)
        run = browser.execute_script

        assert browser.title == SCRIPT
        assert run("return document.querySelectorAll('script, a, link, details[open]').length") == 0
        run("document.querySelector('summary').click()")
        for section in ("scores", "learning", "confusion", "precision", "examples", "cases"):
            text = run(f"return document.getElementById('{section}').innerText")
            names = NAMES[1:] + (CASES if section in ("examples", "cases") else ())
            assert [name for name in names if name not in text] == [], section

        widths = run("return [...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 4 + 3 * 3 * 4
        assert all(widths)

        set_screen(browser, 360, 700)
        assert run("return document.documentElement.scrollWidth") <= 360

        assert requested(browser) == {address}
        assert browser.get_log("browser") == []


@pytest.mark.parametrize("kind", ["worst", "best"])
def test_the_worst_case_shows_a_small_false_tumour_in_every_plane(tmp_path, kind):
    classes, truth = table(["background", "kidney", "tumour"]), np.zeros((30, 30, 30), np.uint8)
    truth[2:18, 2:18, 2:18] = 1
    prediction = np.roll(truth, 1, 0)  # Far more wrong voxels than the tumour has.
    prediction[24:27, 22:25, 25:28] = 2
    scan = Scan(
        np.zeros((30, 30, 30, 1), np.uint8), Geometry(truth.shape, np.diag([-1, 1, 1, 1.0]))
    )
    example = Example(kind, "the only case", scan, truth, prediction)
    scores = scored([example], classes, full=False)
    write_report(tmp_path / "r.html", "t", classes, scores=scores, facts={}, examples=[example])
    page = (tmp_path / "r.html").read_text()
    pictures = re.findall(r'base64,([^"]*)" alt="[^"]*prediction"', page)
    colour = class_colours(classes)[2]
    assert len(pictures) == 3
    for picture in pictures:
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(picture))), float)
        assert np.abs(pixels - colour).max(-1).min() < 40
    plain = draw_planes(scan, {"truth": truth, "prediction": prediction}, classes, sizes=(99, 99))
    for plane in plain:
        assert np.abs(np.float32(plane.overlays["prediction"]) - colour).max(-1).min() > 40
