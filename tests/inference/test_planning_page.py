import base64
import csv
import gzip
import io
import json
import os
import re

import numpy as np
import pytest
from browser import requested, set_screen, start_browser, visit
from etils import epath
from lesion_shapes import GRIDS, drawn, ellipsoid, tube
from PIL import Image

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Geometry
from raunet_jax.inference.outputs.lesion_report import LesionReportWriter
from raunet_jax.inference.outputs.planning_page import slice_stack, surfaces
from raunet_jax.inference.outputs.writer import Destination
from raunet_jax.inference.segmenter import Segmentation

NAMES = ("kidney", "tumour", "artery")
HOSTILE = (
    "kidney</script><script>document.title='x'</script>",
    '=tumour"><img src=x onerror=alert(1)>',
    "<a href='x'>artery</a> {{ 7 * 7 }} ${x} <!-- 腎",
)
TITLE = "</title><b>p0/ct"
SHAPES = [
    (1, ellipsoid(0, np.array([20, 18, 30]))),
    (2, ellipsoid((-16, 8, 12), np.full(3, 10))),  # On the patient's left, in front, and high.
    (2, ellipsoid((6, -4, -14), np.full(3, 5))),
    (3, tube((30, 0, 0), (0, 0, 1), 4)),
]
GREEN, RED = (90, 210, 70), (220, 40, 40)


def scan(grid="slices first", names=NAMES, scales=(1,)):
    labels, affine = drawn(GRIDS[grid], (-40, -30, -36), (40, 30, 36), SHAPES)
    image = np.float32([-100, 100, 200, 0])[labels][..., None] * np.float32(scales)
    classes = ClassTable(("background", *names), tuple((n,) for n in range(4)))
    return Segmentation(labels, None, Geometry(labels.shape, affine), classes, image)


def write(folder, result, name="ct"):
    """The page's path, its text, its data and the table's rows."""
    destination = Destination(epath.Path(folder) / "ct", (), name=name)
    LesionReportWriter().write(result, destination)
    page = (path := folder / "ct.html").read_text("utf-8")
    data = json.loads(re.search(r'"application/json">(.*?)</script>', page)[1])
    with open(folder / "ct.lesions.csv", encoding="utf-8") as file:
        return path, page[: page.index("<script")], data, list(csv.DictReader(file))


def unpacked(text, kind=np.uint8):
    return np.frombuffer(gzip.decompress(base64.b64decode(text)), kind)


def volumes_of(data, channel=0):
    slices = [Image.open(io.BytesIO(base64.b64decode(f))) for f in data["channels"][channel]]
    return unpacked(data["labels"]).reshape(data["size"][::-1]), np.stack(slices)


@pytest.mark.parametrize(
    ("grid", "most_voxels"), [*((grid, 10**7) for grid in GRIDS), ("1 mm", 10**5)]
)
def test_slices_and_meshes_lie_alike_on_the_patients_axes(tmp_path, monkeypatch, grid, most_voxels):
    monkeypatch.setattr(slice_stack, "_MOST_VOXELS", most_voxels)
    _, _, data, _ = write(tmp_path, scan(grid))
    (labels, grey), steps = volumes_of(data), np.array(data["steps"])
    assert labels.size < 1.1 * most_voxels
    big, small = np.array(data["lesions"]) * steps
    assert (abs(big - small - (22, -12, -26)) < 2 * steps.max()).all()  # Left, back, feet.
    for number, level in [(1, 166), (2, 230)]:  # In a window from -160 to 240.
        assert np.median(grey[labels == number]) == pytest.approx(level, abs=4)
    tumours = np.argwhere(labels == 2)[:, ::-1] * steps
    bright = np.argwhere(grey > 200)[:, ::-1] * steps
    np.testing.assert_allclose(bright.mean(0), tumours.mean(0), atol=2)
    mesh = data["structures"][1]
    vertices = unpacked(mesh["vertices"], "<u2").reshape(3, -1).T * mesh["step"] + mesh["low"]
    half_a_voxel = np.abs(GRIDS[grid]).sum(1) / 2
    for end in (np.min, np.max):
        assert (abs(end(vertices, 0) - end(tumours, 0)) < steps + half_a_voxel).all()


def test_the_table_has_the_measures_and_keeps_names_as_text(tmp_path):
    result = scan(names=HOSTILE)
    big, small = write(tmp_path, result)[3]
    assert (big["lesion"], big["class"]) == ("1", f"'{HOSTILE[1]}")
    assert float(big["millilitres"]) == pytest.approx(4.19, rel=0.03)
    assert float(big["longest_diameter_mm"]) == pytest.approx(20, abs=1.5)
    assert 45 < float(big["percent_outside_kidney"]) < 65
    assert float(small["percent_outside_kidney"]) == 0
    assert float(small[f"distance_mm_to_{HOSTILE[2]}"]) == pytest.approx(15.3, abs=1)
    assert result.labels[*(int(small[f"voxel_{axis}"]) for axis in "ijk")] == 2


@pytest.mark.parametrize(
    ("names", "erased", "lesions", "says"),
    [
        (NAMES, [2], 0, "outlined no lesion"),
        (NAMES, [1, 2, 3], 0, "Not found"),
        (NAMES, [1, 3], 2, "unknown"),
        (("kidney", "stone", "artery"), [], 0, "no lesion class"),
        (("liver", "tumour", "artery"), [], 2, "no kidney class"),
        (("kidney", "tumour", "bone"), [], 2, "no vessel class"),
    ],
)
def test_the_page_says_what_is_missing(tmp_path, names, erased, lesions, says):
    result = scan(names=names)
    result.labels[np.isin(result.labels, erased)] = 0
    _, text, _, rows = write(tmp_path, result)
    assert says in text
    assert "research software" in text
    assert not re.search(r"\bnan\b", text + str(rows))
    assert len(rows) == lesions


def test_each_channel_of_an_mri_gets_a_window_of_its_own(tmp_path):
    result = scan(scales=(0.001, 5000))
    result.image[:] -= result.image.min((0, 1, 2))
    data = write(tmp_path, result)[2]
    (labels, first), (_, second) = volumes_of(data, 0), volumes_of(data, 1)
    assert np.abs(np.float32(first) - second).mean() < 1
    assert np.diff([np.median(first[labels == n]) for n in (0, 1, 2)]).min() > 50


def test_hundreds_of_specks_are_listed_and_survive_the_reduction(tmp_path, monkeypatch):
    monkeypatch.setattr(surfaces, "_TRIANGLES", 15_000)
    result = scan("1 mm")
    result.labels[2::6, 2::6, [1, -2]] = 2
    result.labels[result.labels == 3] = 0
    specks = np.count_nonzero(result.labels[..., [1, -2]] == 2)
    _, _, data, rows = write(tmp_path, result)
    assert len(rows) == len(data["lesions"]) == 2 + specks > 200
    assert data["numbered"] == 2
    assert sum(unpacked(each["faces"], "<u4").size / 3 for each in data["structures"]) <= 15_001
    mesh = data["structures"][1]
    depths = unpacked(mesh["vertices"], "<u2").reshape(3, -1)[2] * mesh["step"]
    assert np.count_nonzero((depths < 2) | (depths > depths.max() - 2)) >= 4 * specks


def test_noise_cannot_make_the_slices_large(tmp_path, monkeypatch):
    monkeypatch.setattr(slice_stack, "_JPEG_BYTES", 40_000)
    result = scan()
    result.image[:] += np.random.default_rng(0).normal(0, 80, result.image.shape)
    assert sum(len(base64.b64decode(f)) for f in write(tmp_path, result)[2]["channels"][0]) < 40_000


def test_a_name_that_is_not_utf_8_is_shown(tmp_path):
    assert "<h1>Müller</h1>" in write(tmp_path, scan(), os.fsdecode(b"M\xfcller"))[1]


@pytest.mark.slow
def test_predict_shows_the_scan_and_takes_roles_from_a_setting(raunet, volumes, tmp_path):
    options = {"model": volumes / "run", "input": volumes / "data/p0/ct.nii.gz", "output": "out"}
    raunet("predict", "--planning", **options, set="predict.roles={kidney: lesion, mass: vessel}")
    page = (tmp_path / "out/ct.html").read_text()
    assert "<h1>ct</h1>" in page
    assert '"channels": [["/9j/' in page
    assert str(volumes) not in page
    header, first, *_ = (tmp_path / "out/ct.lesions.csv").read_text().splitlines()
    assert "distance_mm_to_mass" in header
    assert first.startswith("1,kidney,")
    assert "'vein'" in raunet("predict", **options, set="predict.roles.vein=vessel", status=1)


def wait_for(browser, condition):
    from selenium.webdriver.support.wait import WebDriverWait

    WebDriverWait(browser, 120, 0.1).until(lambda _: condition())


def open_page(browser, path):
    set_screen(browser, 1000, 640)
    visit(browser, path.as_uri())
    wait_for(browser, lambda: browser.execute_script("return document.body.dataset.ready"))
    return lambda selector: browser.find_element("css selector", selector)


def painted(element, colour):
    """The columns and rows at which an element shows the hue of `colour`, in any light."""
    pixels = np.float32(Image.open(io.BytesIO(element.screenshot_as_png)).convert("RGB"))
    lengths = np.linalg.norm(pixels, axis=-1)
    alike = pixels @ colour > 0.98 * lengths * np.linalg.norm(colour)
    return np.argwhere(alike & (lengths > 90))[:, ::-1]


def test_in_a_browser_the_slices_are_as_a_radiologist_reads_them_without_webgl(tmp_path):
    path, _, data, _ = write(tmp_path, scan(scales=(1, -1)))
    with start_browser(tmp_path / "profile", "disable-3d-apis") as browser:
        find = open_page(browser, path)
        assert "needs WebGL" in find("#status").text
        # The lesion is on the left, in front and high: which way is that on each screen?
        for plane, sides in {"axial": (1, -1), "coronal": (1, -1), "sagittal": (-1, -1)}.items():
            canvas = find(f"#{plane} canvas")
            outline = painted(canvas, GREEN)
            middle = np.array([canvas.size["width"], canvas.size["height"]]) / 2
            assert tuple(np.sign(outline.mean(0) - middle)) == sides, plane
            assert np.divide(*np.ptp(outline, axis=0)) == pytest.approx(1, abs=0.15), plane
        assert [find(f"#{plane} .right").text for plane in ("axial", "sagittal")] == ["L", "P"]

        find("#lesions li:nth-child(2)").click()
        depth = data["lesions"][1][2]
        assert find("#axial output").text.startswith(f"{depth + 1} /")
        wheel = "arguments[0].dispatchEvent(new WheelEvent('wheel', {deltaY: 100}))"
        browser.execute_script(wheel, find("#axial canvas"))
        assert find("#axial output").text.startswith(f"{depth + 2} /")
        before = find("#axial canvas").screenshot_as_png
        find("#channel option:nth-child(2)").click()
        wait_for(browser, lambda: find("#axial canvas").screenshot_as_png != before)

        set_screen(browser, 360, 700)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
        assert browser.get_log("browser") == []


def test_in_a_browser_a_structure_hides_names_are_text_and_nothing_is_requested(tmp_path):
    path = write(tmp_path, scan(names=HOSTILE), TITLE)[0]
    assert path.stat().st_size < 3e6
    software_webgl = "use-angle=swiftshader", "enable-unsafe-swiftshader"
    with start_browser(tmp_path / "profile", *software_webgl) as browser:
        find = open_page(browser, path)
        assert browser.title == find("h1").text == TITLE
        assert [name for name in HOSTILE if name not in find("#structures").text] == []
        assert [name for name in HOSTILE[1:] if name not in find("#lesions").text] == []
        assert browser.find_elements("css selector", "img, a") == []

        scene, axial = find("#scene"), find("#axial canvas")
        wait_for(browser, lambda: len(painted(scene, RED)) > 100)
        artery, tumours = painted(scene, RED), painted(scene, GREEN)
        assert artery[:, 0].max() < np.median(tumours[:, 0])  # Seen from the front.
        assert len(painted(axial, RED))
        find("#structures input[value='3']").click()
        wait_for(browser, lambda: not len(painted(scene, RED)))
        assert not len(painted(axial, RED))
        np.testing.assert_allclose(painted(scene, GREEN).mean(0), tumours.mean(0), atol=2)

        assert requested(browser) == {path.as_uri()}
        assert [each for each in browser.get_log("browser") if each["level"] == "SEVERE"] == []
