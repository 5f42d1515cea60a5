"""From an annotation tool's folder to cases: pictures, classes, empty pictures and splits."""

import base64
import pickle
import re
import shutil
from pathlib import Path

import annotation_files as files
import numpy as np
import pytest
import videos
from annotation_files import HEIGHT, TRIANGLE, WIDTH, picture, square, write
from etils import epath
from ruamel.yaml import YAML

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.dataset import find_dataset
from raunet_jax.data.discovery.annotation_readings import annotation_readings
from raunet_jax.data.sources.annotation_export import list_annotations
from raunet_jax.data.sources.annotation_truths import annotation_truths

FORMATS = ["coco", "cvat", "labelme", "supervisely", "yolo"]
HOOK = [("Hook", TRIANGLE)]


def listed(root, **settings):
    return list_annotations(epath.Path(root), DataSettings(annotations=settings))


def names(listing):
    return [case.name for case in listing.cases]


def drawn(root, **settings):
    """The name of the class of each pixel, for each case."""
    settings = {"annotations": {}, "split": {"validation": []}} | settings
    data = find_dataset(DataSettings(root=str(root), **settings))
    assert not data.problems
    table = np.array([*data.classes.names, *["ignored"] * 256])
    return {case.name: table[case.read(data.classes)[1]] for case in data.train}


@pytest.mark.parametrize("format", FORMATS)
def test_each_frame_gets_its_own_videos_shapes(tmp_path, format):
    cases = drawn(files.write_export(tmp_path, format))
    assert len(cases) == 6
    for name, mask in cases.items():
        assert np.argwhere(mask == "Hook")[0].tolist() == [6, 1 + 3 * int(name[5])]
        assert (mask[3, 3], mask[0, 0]) == ("Iris", "background")
    (reading,) = annotation_readings(epath.Path(tmp_path), [])
    assert reading.settings == {"annotations": {"format": format}}
    data = find_dataset(DataSettings(root=str(tmp_path), split={"folds": 3}, **reading.settings))
    assert (len(data.validation), len({case.name[:6] for case in data.validation})) == (2, 1)
    again = pickle.loads(pickle.dumps(case := data.train[0]))
    assert again.stamp() == case.stamp()
    np.testing.assert_array_equal(again.read(data.classes)[1], case.read(data.classes)[1])


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_is_read_from_a_bucket(tmp_path, bucket, format):
    for file in files.write_export(tmp_path, format, ["video1"], 1).rglob("*.*"):
        (copy := bucket / str(file.relative_to(tmp_path))).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
    np.testing.assert_equal(drawn(bucket), drawn(tmp_path))


def test_the_order_of_overlap_is_the_tools_unless_it_is_set(tmp_path):
    shapes = [("Pupil", square(8, 8, 4)), ("Cornea", square(2, 2, 18))]
    for root in ("sly", "yolo"):
        picture(tmp_path / root / "img/a.png")
    write(tmp_path / "sly/ann/a.png.json", files.supervisely(shapes))
    write(tmp_path / "yolo/img/a.txt", files.yolo(enumerate(points for _, points in shapes)))
    assert drawn(tmp_path / "sly")["img/a"][10, 10] == "Cornea"
    assert drawn(tmp_path / "sly", segment_order=["Cornea"])["img/a"][10, 10] == "Pupil"
    assert drawn(tmp_path / "yolo")["img/a"][10, 10] == "class_0"
    (reading,) = annotation_readings(epath.Path(tmp_path / "sly"), [])
    assert "lie on all of Pupil" in reading.listing.notes[0]


def test_labelmes_special_names_and_its_picture_inside(tmp_path):
    shapes = [
        ("0", square(1, 1, 20)),
        ("_background_", square(4, 4, 3)),
        ("__ignore__", square(16, 16, 4)),
    ]
    inside = base64.b64encode(picture(tmp_path / "gone.png").read_bytes()).decode()
    write(tmp_path / "data/a.json", files.labelme("C:\\old\\b.png", shapes, imageData=inside))
    (mask,) = drawn(tmp_path / "data").values()
    assert [mask[n, n] for n in (0, 2, 5, 18)] == ["background", "0", "background", "ignored"]


def test_a_renamed_labelme_file_keeps_the_picture_renamed_with_it(tmp_path):
    write(tmp_path / "1.json", files.labelme("2.png", HOOK))
    write(tmp_path / "notes.json", files.labelme("3.png", HOOK))
    for n in (1, 2, 3):
        picture(tmp_path / f"{n}.png")
    listing = listed(tmp_path)
    assert names(listing) == ["1", "3"]
    assert listing.notes == ["Passed over 1 picture(s) that have no annotation, such as 2.png."]


def test_a_stamp_changes_with_its_own_shapes_alone(tmp_path):
    def stamps(second):
        write(tmp_path / "a.json", files.coco({"a.png": HOOK, "b.png": [("Hook", second)]}))
        return [case.stamp() for case in listed(tmp_path).cases]

    picture(tmp_path / "a.png"), picture(tmp_path / "b.png")
    assert np.equal(stamps(TRIANGLE), stamps(square(1, 1, 4))).tolist() == [True, False]


def test_a_stamp_changes_with_yolos_names(tmp_path):
    before = listed(files.write_export(tmp_path, "yolo")).cases[0].stamp()
    write(tmp_path / "classes.txt", "Hook\nIris\n")
    assert listed(tmp_path).cases[0].stamp() != before


@pytest.mark.parametrize(
    ("drawn_on", "setting", "kept", "note"),
    [
        ("x-xx", None, 4, "Took 1 picture"),
        ("x---", None, 1, "Passed over 3 picture"),
        ("x" * 12 + "-" * 10, None, 12, "Passed over 10 picture"),
        ("x-xx", "skip", 3, "Passed over 1 picture"),
        ("x---", "background", 4, "Took 3 picture"),
    ],
)
@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_an_empty_picture_is_background_unless_work_is_unfinished(
    tmp_path, format, drawn_on, setting, kept, note
):
    shapes = {f"{n:02d}.png": HOOK * (mark == "x") for n, mark in enumerate(drawn_on)}
    for n, (name, own) in enumerate(shapes.items()):
        picture(tmp_path / "images" / name)
        if format == "yolo" and (own or n % 2 == 0):  # The other files are missing.
            write(tmp_path / f"labels/{name[:2]}.txt", files.yolo([(0, TRIANGLE)] * len(own)))
    if format == "coco":
        write(tmp_path / "a.json", files.coco(shapes))
    listing = listed(tmp_path, unannotated=setting)
    assert len(listing.cases) == kept
    assert [each[: len(note)] for each in listing.notes] == [note]
    assert sum(case.label_values().codes.any() for case in listing.cases) == drawn_on.count("x")


def test_an_object_with_only_a_box_never_becomes_background(tmp_path):
    shapes = {"a.png": [*HOOK, ("Hook", None)], "b.png": [*HOOK, ("Text", None)]}
    write(tmp_path / "a.json", files.coco(shapes))
    picture(tmp_path / "a.png"), picture(tmp_path / "b.png")
    listing = listed(tmp_path)
    assert (names(listing), listing.classes.names) == (["b"], ("background", "Hook"))
    assert "lacks its outline" in listing.notes[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels/a.txt", "0 0.5 0.5 0.2 0.1\n"),
        ("a.json", files.coco({"a.png": [("Hook", None)]})),
        ("a.json", files.labelme("a.png", [("Hook", TRIANGLE[:2], {"shape_type": "rectangle"})])),
    ],
    ids=["yolo", "coco", "labelme"],
)
def test_boxes_alone_are_no_reading(tmp_path, name, content):
    picture(tmp_path / "images/a.png"), write(tmp_path / name, content)
    assert annotation_readings(epath.Path(tmp_path), faults=(faults := [])) == []
    assert "only boxes" in faults[0]


def test_files_that_only_look_like_annotations_are_passed_over(tmp_path):
    picture(tmp_path / "a.png")
    for name, content in {
        "a.json": {"size": {"width": 3}, "objects": [{"id": 1}], "images": [], "shapes": 2},
        "captions.json": {"images": [{"id": 1}], "annotations": [{"caption": "an eye"}]},
        "meta.json": {"classes": [{"title": "Hook"}], "tags": []},
        "broken.json": '{"a": ',
        "a.xml": "<annotation><object/></annotation>",
        "train.txt": "a.png\n",
        "calibration.txt": "1 0 960.5 540.5 0.1\n",
        "phases.txt": "0\t1\t0\t0\t1\t0\t0\t0\n25\t1\t0\t0\t0\t0\t0\t0\n",
        "empty.txt": "",
    }.items():
        write(tmp_path / name, content)
    assert annotation_readings(epath.Path(tmp_path), faults=(faults := [])) == []
    assert faults == []


def test_a_path_does_not_lead_out_of_the_root(tmp_path):
    outside = picture(tmp_path / "a.png")
    write(tmp_path / "data/a.json", files.coco({"../a.png": HOOK, str(outside): HOOK}))
    listing = listed(tmp_path / "data")
    assert not listing.cases
    assert "a.json annotates what is not among the pictures" in listing.problems[0]


def test_a_missing_frame_is_not_taken_from_another_video(tmp_path):
    files.write_export(tmp_path, "coco", ["video1", "video2"])
    (tmp_path / "video2/images/frame_001.png").unlink()
    (problem,) = listed(tmp_path).problems
    assert "video2.json annotates" in problem
    assert "frame_001.png" in problem


def test_a_video_that_is_not_there_lends_no_shapes_to_another(tmp_path):
    files.write_export(tmp_path, "coco", ["video1", "video2"])
    shutil.rmtree(tmp_path / "video1")
    (reading,) = annotation_readings(epath.Path(tmp_path), [])
    assert reading.settings["annotations"]["files"] == ["annotations/video2.json"]
    assert "Left out annotations/video1.json" in reading.listing.notes[0]


def test_masks_do_not_stand_in_for_missing_pictures(tmp_path):
    write(tmp_path / "ann/a.png.json", files.supervisely(HOOK))
    picture(tmp_path / "masks_machine/a.png")
    assert not listed(tmp_path).cases


def test_pictures_are_told_from_masks_and_else_asked_for(tmp_path):
    write(tmp_path / "a.json", files.coco({"D:\\export\\A%20B.PNG": HOOK}))
    picture(tmp_path / "left/a b.png"), picture(tmp_path / "masks/a b.png")
    assert names(listed(tmp_path)) == ["left/a b"]
    picture(tmp_path / "right/a b.png")
    assert "data.annotations.images" in listed(tmp_path).problems[0]
    assert names(listed(tmp_path, images="right")) == ["right/a b"]


def test_a_picture_of_another_size_is_refused(tmp_path):
    write(tmp_path / "a.json", files.coco({"a.png": HOOK}))
    picture(tmp_path / "a.png", (12, 16))
    with pytest.raises(InputError, match=r"a.json \(a.png\).*32x24 pixels.*16x12 pixels"):
        drawn(tmp_path)


def test_a_turned_picture_is_drawn_on_as_its_tool_shows_it_or_asked_about(tmp_path):
    corner = [("Hook", square(0, 0, 3))]
    write(tmp_path / "half/a.json", files.coco({"a.jpg": corner}))
    write(tmp_path / "labelme/a.json", files.labelme("a.jpg", corner))
    write(tmp_path / "quarter/a.json", files.coco({"a.jpg": corner}))
    for root, turn in {"half": 3, "labelme": 3, "quarter": 6}.items():
        picture(tmp_path / root / "a.jpg", turn=turn)
    assert drawn(tmp_path / "labelme")["a"][0, 0] == "Hook"
    assert drawn(tmp_path / "half", masks_drawn_on="stored")["a"][-1, -1] == "Hook"
    with pytest.raises(InputError, match="masks_drawn_on"):
        drawn(tmp_path / "half")
    mask = drawn(tmp_path / "quarter")["a"]
    assert (mask.shape, mask[0, -1]) == ((WIDTH, HEIGHT), "Hook")


def test_files_for_each_split_are_chosen_before_the_whole(tmp_path):
    sides = {"instances_train": ["v1_1.png", "v2_1.png"], "instances_val": ["v3_1.png"]}
    for name, own in {**sides, "all": [n for each in sides.values() for n in each]}.items():
        write(tmp_path / f"annotations/{name}.json", files.coco(dict.fromkeys(own, HOOK)))
        for each in own:
            picture(tmp_path / "images" / each)
    first, second = annotation_readings(epath.Path(tmp_path), [])
    assert list(first.listing.splits.values()) == ["train", "train", "validation"]
    assert second.settings["annotations"]["files"] == ["annotations/all.json"]
    assert listed(tmp_path, **first.settings["annotations"]).splits == first.listing.splits
    assert "annotated more than once" in listed(tmp_path).problems[0]


@pytest.mark.parametrize("layout", ["{kind}/{split}", "{split}/{kind}"])
def test_yolos_description_gives_names_and_splits(tmp_path, layout):
    for n, split in enumerate(["day", "night"]):
        picture(tmp_path / layout.format(kind="images", split=split) / f"v{n}_1.jpg")
        labels = tmp_path / layout.format(kind="labels", split=split)
        write(labels / f"v{n}_1.txt", files.yolo([(1, TRIANGLE)]))
    train, val = (layout.format(kind="images", split=split) for split in ("day", "night"))
    write(tmp_path / "data.yaml", f"train: ../{train}\nval: C:/x/{val}\nnames: {{0: a, 1: Hook}}")
    listing = listed(tmp_path)
    assert (listing.classes.names, list(listing.splits.values())) == (
        ("background", "Hook"),
        ["train", "val"],
    )


@pytest.mark.parametrize(("held_out", "is_kept"), [("liver_mp4-3", True), ("eye1_mp4-3", False)])
def test_roboflows_split_counts_only_if_it_keeps_videos_apart(tmp_path, held_out, is_kept):
    train = [f"eye{v}_mp4-{n}" for v in (1, 2) for n in (0, 0, 1)]
    for split, own in {"train": train, "valid": [held_out]}.items():
        own = [f"{name}_jpg.rf.{n}f3a{n}.jpg" for n, name in enumerate(own)]
        write(tmp_path / split / "_annotations.coco.json", files.coco(dict.fromkeys(own, HOOK)))
        for name in own:
            picture(tmp_path / split / name)
    (reading,) = annotation_readings(epath.Path(tmp_path), [])
    assert reading.settings["annotations"].get("own_split", True) == is_kept
    data = find_dataset(DataSettings(root=str(tmp_path), split={"folds": 2}, **reading.settings))
    sides = [{c.name.split("/")[1][:4] for c in side} for side in (data.train, data.validation)]
    assert not sides[0] & sides[1]
    assert len(data.train) + len(data.validation) == 7


def track(frames, **fields):
    """A frame that is negative is one at which the object is outside."""
    steps = (
        files.cvat_polygon(square(abs(n), 2, 5), frame=abs(n), outside=int(n < 0)) for n in frames
    )
    more = "".join(f' {key}="{value}"' for key, value in fields.items())
    return f'<track label="Hook"{more}>{"".join(steps)}</track>'


def test_cvats_tracks_lie_on_the_frames_of_the_video(tmp_path):
    videos.record(tmp_path / "op.mp4", 12)
    task = files.cvat_task(range(12), "op.mp4", (videos.HEIGHT, videos.WIDTH))
    # The second has no outline between its two key frames.
    write(tmp_path / "a.xml", files.cvat(track([2, 3, -4]) + track([8, 10, -11]), task))
    listing = listed(tmp_path)
    assert names(listing) == [f"op/{n:06d}" for n in (2, 3, 8, 10)]
    for case in listing.cases:
        scan, labels = case.read(listing.classes)
        assert (scan.array[0, :, 0] > 128).sum() - 1 == labels[3].argmax() == int(case.name[-6:])
    everything = drawn(tmp_path, annotations={"unannotated": "background"})
    assert (len(everything), set(everything["op/000004"].flat)) == (11, {"background"})


def test_a_cvat_project_numbers_its_videos_one_after_another(tmp_path):
    tasks = "".join(files.cvat_task(range(0, 4, 2), f"{n}.mp4", id=n, subset="") for n in (7, 8))
    body = track([0, 2], task_id=7) + track([4, -6], task_id=8)
    write(
        tmp_path / "annotations.xml", files.cvat(body, f"<project><tasks>{tasks}</tasks></project>")
    )
    for n in range(0, 8, 2):
        picture(tmp_path / f"images/default/frame_{n:06d}.PNG")
    data = find_dataset(DataSettings(root=str(tmp_path), annotations={}, split={"validation": []}))
    assert [case.group for case in data.train] == ["7", "7", "8", "8"]
    shutil.rmtree(tmp_path / "images")
    (tmp_path / "7.mp4").touch(), (tmp_path / "8.mp4").touch()
    assert names(listed(tmp_path)) == ["7/000000", "7/000002", "8/000000", "8/000002"]


def test_a_supervisely_video_project(tmp_path):
    (tmp_path / "ds0/video").mkdir(parents=True)
    videos.record(tmp_path / "ds0/video/op.mp4", 9)
    figure = {"objectKey": "k", "geometryType": "polygon"}
    figure["geometry"] = files.supervisely_polygon(square(2, 2, 5))
    content = {"size": {"height": videos.HEIGHT, "width": videos.WIDTH}, "framesCount": 9}
    content["objects"] = [{"key": "j", "classTitle": "Iris"}, {"key": "k", "classTitle": "Hook"}]
    write(
        tmp_path / "ds0/ann/op.mp4.json", content | {"frames": [{"index": 6, "figures": [figure]}]}
    )
    ((name, mask),) = drawn(tmp_path).items()
    assert (name, (mask == "Hook").sum()) == ("ds0/video/op/000006", 36)
    assert "Passed over 8 picture" in listed(tmp_path).notes[0]


def test_the_config_in_the_manual(tmp_path):
    page = (Path(__file__).parents[3] / "docs/how-to/annotations.md").read_text()
    data = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", page, re.S)[1])["data"]
    picture(tmp_path / "a.png")
    shapes = [("Forceps 2", square(4, 4, 4)), ("Iris", square(2, 2, 18))]
    write(tmp_path / "a.json", files.coco({"a.png": shapes}))
    mask = drawn(**data | {"root": tmp_path})["a"]
    assert (mask[5, 5], mask[3, 3]) == ("instrument", "iris")


def test_a_shape_that_the_config_leaves_out_hides_no_other(tmp_path):
    picture(tmp_path / "img/a.png")
    shapes = [("Hook", square(8, 8, 4)), ("Cornea", square(2, 2, 18))]
    write(tmp_path / "ann/a.png.json", files.supervisely(shapes))
    classes = {"background": [0, "*"], "hook": "Hook"}
    settings = {"annotations": {}, "classes": classes, "split": {"validation": []}}
    dataset = find_dataset(DataSettings(root=str(tmp_path), **settings))
    assert dataset.train[0].read(dataset.classes)[1][[10, 3], [10, 3]].tolist() == [1, 0]


def test_an_empty_file_among_annotations_is_named(tmp_path):
    files.write_export(tmp_path, "coco")
    (tmp_path / "instances_default.json").write_bytes(b"")
    assert "instances_default.json: is empty" in listed(tmp_path).problems[0]


def test_a_folder_of_yolos_labels_has_the_names_of_its_export(tmp_path):
    write(tmp_path / "labels/val/a.txt", files.yolo([(1, TRIANGLE)]))
    write(tmp_path / "data.yaml", "names: [Knife, Hook]")
    (truth,) = annotation_truths(epath.Path(tmp_path / "labels/val"), DataSettings())
    assert (truth.image, list(truth.labels.values().segments.values())) == ("a", ["Hook"])
