"""Each format's shapes, against the tool's own library or against geometry."""

import base64
import json

import annotation_files as files
import numpy as np
import pytest
from annotation_files import HEIGHT, TRIANGLE, WIDTH, square
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from skimage import draw

from raunet_jax.core.errors import InputError
from raunet_jax.io.annotations.files import read_annotations

SIZE = HEIGHT, WIDTH
ACCENTED = files.cvat_polygon(TRIANGLE, label="é")
Y, X = np.indices(SIZE)
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # Of pycocotools.


@pytest.fixture
def masks(tmp_path):
    """Those of the first picture of a file, from bottom to top."""

    def read(name, content):
        found = read_annotations(str(files.write(tmp_path / name, content)))
        return [shape.mask(SIZE) for shape in found.drawings[0].shapes]

    return read


def box(left, top, right, bottom):
    return np.isin(X, range(left, right + 1)) & np.isin(Y, range(top, bottom + 1))


def runs_of(flat):
    changes = np.flatnonzero(np.diff(flat, prepend=0))
    return np.diff(changes, prepend=0, append=len(flat)).tolist()


def test_coco_is_filled_as_pycocotools_fills_it(masks, tmp_path):
    rng, shapes = np.random.default_rng(0), []
    for share in (0, 0.02, 0.5, 0.98, 1):
        noise = np.asfortranarray(rng.random(SIZE) < share).astype(np.uint8)
        packed = coco_masks.encode(noise)["counts"].decode()
        shapes += [("a", {"size": SIZE, "counts": c}) for c in (packed, runs_of(noise.T.ravel()))]
        shapes += [("a", rng.uniform(-5, 37, (6, 2)).tolist())]
    content = files.coco({"a.png": shapes})
    content["annotations"][-1]["segmentation"].append([1, 1, 9, 1, 9, 7])
    ours, theirs = masks("a.json", content), COCO(tmp_path / "a.json")
    expected = [theirs.annToMask(note) for note in theirs.dataset["annotations"]]
    np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize(
    ("outline", "cause"),
    [
        ({"size": SIZE, "counts": [5, 3]}, "do not add up"),
        ({"size": SIZE, "counts": "53"}, "do not add up"),
        ({"size": SIZE, "counts": [2**40, 768 - 2**40]}, "do not add up"),
        ({"size": SIZE, "counts": "b'53'"}, "not COCO's run lengths"),
        ({"size": [10**6, 10**6], "counts": [10**12]}, "1000000x1000000 pixels"),
        ([[0, 0], [1e12, 0], [5, 5]], "far outside"),
        ([[0, 0], [float("nan"), 0], [5, 5]], "far outside"),
    ],
)
def test_a_damaged_outline_is_not_drawn(masks, outline, cause):
    with pytest.raises(ValueError, match=cause):
        masks("a.json", files.coco({"a.png": [("a", outline)]}))


# What `cv2.fillPoly` of OpenCV 5.1 gives for these, as the first and last column of each row.
OPENCV = [
    ([[3, 0], [11, 1], [6, 6]], [(3, 7), (3, 11), (4, 10), (4, 9), (5, 8), (5, 7), (6, 6)]),
    (
        [[1, 0], [3, 0], [27, 6], [25, 7]],
        [(1, 5), (3, 9), (7, 13), (10, 17), (14, 21), (17, 25), (20, 27), (24, 26)],
    ),
    (
        [[20, 0], [32, 3], [32, 7], [17, 2]],
        [(20, 21), (18, 25), (17, 29), (19, 31), (22, 31), (25, 31), (27, 31), (30, 31)],
    ),
]


@pytest.mark.parametrize(("points", "rows"), OPENCV)
def test_yolo_and_supervisely_are_filled_as_opencv_fills(masks, points, rows):
    expected = np.any([box(first, y, last, y) for y, (first, last) in enumerate(rows)], axis=0)
    np.testing.assert_array_equal(masks("a.txt", files.yolo([(0, points)])), [expected])
    if np.max(points) < WIDTH:  # Supervisely cuts a polygon at the border in its own way.
        content = files.supervisely([("a", points)])
        np.testing.assert_array_equal(masks("a.png.json", content), [expected])


def test_supervisely_has_holes_bitmaps_and_boxes(masks):
    patch = np.tril(np.ones((4, 6), bool))
    shapes = [
        files.supervisely_polygon(square(2, 2, 15), square(5, 5, 3)),
        files.supervisely_bitmap(patch, 29, 3),
        {"geometryType": "rectangle", "points": {"exterior": [[9, 8], [3, 4]]}},
        {"geometryType": "line", "points": {"exterior": TRIANGLE}},
    ]
    ring, bitmap, rectangle, line = masks("a.json", files.supervisely(("a", s) for s in shapes))
    np.testing.assert_array_equal(ring, box(2, 2, 17, 17) & ~box(5, 5, 8, 8))
    np.testing.assert_array_equal(bitmap, box(29, 3, 31, 6) & (X - 29 <= Y - 3))
    np.testing.assert_array_equal(rectangle, box(3, 4, 9, 8))
    assert not line.any()


def test_labelme_has_boxes_circles_lines_and_masks(masks):
    patch = base64.b64encode(files.png(Image.fromarray(np.eye(3, dtype=np.uint8)))).decode()
    shapes = [
        ("a", square(2, 3, 6)),
        ("a", [[9, 8], [3, 4]], {"shape_type": "rectangle"}),
        ("a", [[-1, 4], [1, 6]], {"shape_type": "mask", "mask": patch}),
        ("a", [[15, 12], [21, 20]], {"shape_type": "circle"}),
        ("a", [[4, 12], [20, 12]], {"shape_type": "line"}),
    ]
    polygon, rectangle, mask, circle, line = masks("a.json", files.labelme("a.png", shapes))
    np.testing.assert_array_equal(polygon, box(2, 3, 8, 9))
    np.testing.assert_array_equal(rectangle, box(3, 4, 9, 8))
    assert np.argwhere(mask).tolist() == [[5, 0], [6, 1]]
    distance = np.hypot(X - 15, Y - 12)
    assert distance[circle].max() < 10.6
    assert distance[~circle].min() > 10
    assert line.sum(axis=0).tolist() == [0] * 4 + [10] * 17 + [0] * 11


def test_cvat_has_turned_boxes_ellipses_and_masks_in_z_order(masks):
    body = [
        '<mask label="a" z_order="3" rle="1, 2, 2, 1" left="4" top="5" width="3" height="2"/>',
        '<box label="a" xtl="4" ytl="10" xbr="24" ybr="14" rotation="90" z_order="-1"/>',
        '<ellipse label="a" cx="15" cy="12" rx="12" ry="5" rotation="30" z_order="2"/>',
        files.cvat_polygon(square(2, 3, 6), label="a"),
        '<polyline label="a" points="1,1;9,9;1,9" z_order="9"/><tag label="sharp"/>',
    ]
    content = files.cvat(files.cvat_image("a.png", "".join(body)))
    turned, polygon, ellipse, mask, line = masks("a.xml", content)
    np.testing.assert_array_equal(turned, box(12, 2, 15, 21))
    np.testing.assert_array_equal(polygon, box(2, 3, 7, 8))
    assert np.argwhere(mask).tolist() == [[5, 5], [5, 6], [6, 6]]
    assert not line.any()
    inner, outer = np.zeros((2, *SIZE), bool)
    inner[draw.ellipse(12, 15, 4.7, 11.5, rotation=-np.pi / 6)] = True
    outer[draw.ellipse(12, 15, 6, 13, rotation=-np.pi / 6)] = True
    assert ((inner <= ellipse) & (ellipse <= outer)).all()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.JSON", json.dumps(files.labelme("a", [("é", TRIANGLE)]), indent=1, ensure_ascii=False)),
        (
            "a.XML",
            f"<annotations>{files.cvat_image('a', ACCENTED)}\n</annotations>",
        ),
        ("a.TXT", files.yolo([(0, TRIANGLE)]) + "\n"),
    ],
    ids=["json", "xml", "txt"],
)
def test_a_file_saved_on_windows_is_read_alike(masks, tmp_path, name, text, encoding):
    (tmp_path / f"w{name}").write_text(text, encoding, newline="\r\n")
    (shape,) = read_annotations(str(tmp_path / f"w{name}"), {0: "é"}).drawings[0].shapes
    assert shape.label == "é"
    np.testing.assert_array_equal([shape.mask(SIZE)], masks(name, text))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "a.xml",
            '<!DOCTYPE annotations [<!ENTITY a "b">]><annotations>&a;</annotations>',
            "DOCTYPE",
        ),
        ("a.xml", files.cvat(files.cvat_image("a", "", (10**5, 10**5))), "100000x100000 pixels"),
        ("a.xml", files.cvat("", files.cvat_task(range(10**9))), "the limit is 2,000,000"),
        ("a.xml", files.cvat(files.cvat_image("a", ""))[:-20], "truncated"),
        ("a.json", json.dumps(files.coco({"a": [("a", TRIANGLE)]}))[:-20], "truncated"),
        ("a.json", files.coco({"a": [("a", TRIANGLE)]}) | {"images": []}, "image_id 0"),
        ("a.json", files.coco({"a": [("a", TRIANGLE)]}) | {"categories": []}, "category_id 10"),
        ("a.json", files.coco({"a": [("a", TRIANGLE)], "b": []}, id=0), "the same id"),
        ("a.json", files.labelme("a", []) | {"shapes": [{}]}, "lacks the field 'label'"),
        ("a.json", files.labelme("a", [(None, TRIANGLE)]), "a class has no name"),
        ("a.json", files.supervisely([("a", {"geometryType": "blob"})]), "'blob' is not known"),
        ("a.txt", files.yolo([(0, TRIANGLE), (7, TRIANGLE)]), "line 2: has the class 7"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_refused_by_name(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_annotations(str(files.write(tmp_path / name, content)), {0: "a"})
