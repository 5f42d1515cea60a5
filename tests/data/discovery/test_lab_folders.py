"""Folders as labs and challenges have them, from `init` to `evaluate`, against what was drawn."""

import json
import re
import shutil
from fractions import Fraction

import av
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import write_scan
from etils import epath
from PIL import Image
from ruamel.yaml import YAML
from scipy import ndimage

from raunet_jax import io
from raunet_jax.config import Config
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError
from raunet_jax.data.dataset import find_dataset
from raunet_jax.data.discovery import clusters
from raunet_jax.data.discovery.describe_folder import describe_folder
from raunet_jax.data.discovery.find_inputs import find_inputs
from raunet_jax.data.discovery.pattern_readings import pattern_readings
from raunet_jax.data.sources.folders import walk
from raunet_jax.workflows.evaluate import evaluate

COLOURS = np.array([[0, 0, 0], [48, 112, 32], [176, 112, 32]], np.uint8)


def truth(seed, rank=2):
    """Class 2 lies within class 1, and both move with `seed`."""
    labels = np.zeros((32, 48), np.uint8)
    labels[4 + seed % 8 : 20 + seed % 8, 4 + seed % 16 : 28 + seed % 16] = 1
    labels[10 + seed % 8 : 16 + seed % 8, 10 + seed % 16 : 18 + seed % 16] = 2
    return labels if rank == 2 else np.dstack([0 * labels, labels, labels, 0 * labels])


def picture(seed, rank=2):
    labels = truth(seed, rank)
    return np.uint8(60 * labels + np.random.default_rng(seed).integers(30, 70, labels.shape))


def save(path, array, spacing=(2, 2, 2), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    array = np.uint8(array)
    if ".nii" in path.name:
        nib.Nifti1Image(array, np.diag([*spacing, 1.0])).to_filename(path)
    else:
        Image.fromarray(array).save(path, **options)


def write(root, files, rank=2, cases=6):
    """`files` has a function of the labels for each path, or `None` for the image."""
    for seed in range(cases):
        fields = {"n": seed, "video": seed // 2 + 1, "frame": seed % 2, "who": "abcdefgh"[seed] * 3}
        for pattern, make in files.items():
            array = picture(seed, rank) if make is None else make(truth(seed, rank))
            if array is not None:
                save(root / pattern.format(**fields), array)


def settings_of(text, **changes):
    return DataSettings(**YAML(typ="safe").load(text)["data"] | changes)


def read_all(settings):
    dataset = find_dataset(settings)
    assert dataset.problems == ()
    cases = sorted(sum(dataset.splits.values(), ()), key=lambda case: case.name)
    return dataset, cases, [case.read(dataset.classes) for case in cases]


def perfect_scores(root, settings, dataset, cases, read, tmp_path):
    """Scores the true labels, saved as `predict` would name them."""
    inputs = find_inputs(root, settings.patterns, read[0][0].array.shape[-1])
    names = {each.paths[0]: each.name for each in inputs}
    for case, (scan, labels) in zip(cases, read, strict=True):
        image = case.images[0]
        name = names.get(image) or f"{names[image.parent]}/{image.stem}"
        ending = ".png" if scan.geometry.is_frame else ".nii.gz"
        io.write_mask(tmp_path / f"pred/{name}{ending}", labels, scan.geometry, dataset.classes)
    config = Config(data=settings, model={"name": "unet"})
    return evaluate(tmp_path / "pred", root, tmp_path / "scores", config=config), inputs


def assert_diagonal(scores, count):
    confusion = np.array(scores.confusion)
    assert len(scores.cases) == count
    assert np.trace(confusion) == confusion.sum()
    assert np.diag(confusion).all()


def same(labels):
    return labels


def organ(labels):
    return labels > 0


def lesion(labels):
    return 255 * (labels == 2)


STRUCTURES = {
    "TotalSegmentator": (3, "s{n}/ct.nii.gz", "s{n}/segmentations/NAME.nii.gz"),
    "a folder a case": (3, "images/case_{n}.nii.gz", "labels/case_{n}/NAME.nii.gz"),
    "a folder a structure": (3, "images/{who}.nii", "masks/NAME/{who}.nii"),
    "in folder and file": (3, "images/c{n}.nii", "masks/NAME/c{n}_NAME.nii"),
    "HaN-Seg": (3, "case_{n}/case_{n}_IMG_CT.nii", "case_{n}/case_{n}_NAME.seg.nii"),
    "after the case": (3, "images/case_{n}.nii", "labels/case_{n}_NAME.nii"),
    "before the case": (3, "images/case{n}.nii", "labels/NAME_case{n}.nii"),
    "after a word": (3, "images/{who}.nii", "labels/{who}_NAME.nii"),
    "beside the scan": (3, "p{n}/ct.nii.gz", "p{n}/mask_NAME.nii.gz"),
    "with no telling word": (3, "p{n}/ct.nii.gz", "p{n}/NAME.nii.gz"),
    "in one folder": (2, "v{video}_{frame}.png", "v{video}_{frame}_NAME.png"),
    "Dresden": (2, "0{video}/image0{frame}.png", "0{video}/mask0{frame}_NAME.png"),
    "EndoVis 2017": (
        2,
        "dataset_{video}/left_frames/frame00{frame}.png",
        "dataset_{video}/ground_truth/NAME_labels/frame00{frame}.png",
    ),
}


@pytest.mark.parametrize(("rank", "image", "mask"), STRUCTURES.values(), ids=STRUCTURES)
def test_a_mask_for_each_structure(tmp_path, rank, image, mask):
    root = tmp_path / "data"
    files = {mask.replace("NAME", "left_kidney"): organ, mask.replace("NAME", "cyst"): lesion}
    write(root, {image: None, **files}, rank)
    (root / list(files)[1].format(n=0, video=1, frame=0, who="aaa")).unlink()
    settings = settings_of(describe_folder(root).data_yaml)
    dataset, cases, read = read_all(settings)
    assert dataset.classes.names == ("background", "cyst", "left_kidney")
    for seed, (_, labels) in enumerate(read):
        drawn = truth(seed, rank) if seed else organ(truth(0, rank)).astype(int)
        np.testing.assert_array_equal(labels, np.array([0, 2, 1])[drawn])
    scores, inputs = perfect_scores(root, settings, dataset, cases, read, tmp_path)
    assert len(inputs) == 6
    assert_diagonal(scores, 6)


def test_structures_are_ordered_joined_and_left_out(tmp_path):
    files = {"p{n}/ct.nii": None, "p{n}/masks/kidney.nii": organ, "p{n}/masks/cyst_1.nii": lesion}
    write(tmp_path, files, 3)
    text = describe_folder(tmp_path).data_yaml

    def first(**changes):
        return read_all(settings_of(text, **changes))[2][0][1]

    with pytest.raises(InputError, match=r"(?s)masks beside it: segments overlap.*segment_order"):
        first(segment_order=[])
    drawn, only = truth(0, 3), {"background": [0, "*"], "kidney": "kidney"}
    np.testing.assert_array_equal(first(classes=only), drawn > 0)
    assert (
        first(classes={"background": 0, "both": "*"}, segment_order=[]).sum() == (drawn > 0).sum()
    )
    joined = {"background": 0, "kidney": "kidney", "mass": "cyst_*"}
    np.testing.assert_array_equal(first(classes=joined), drawn)
    np.testing.assert_array_equal(
        first(classes=joined, segment_order=["cyst_*", "kidney"]), drawn > 0
    )
    with pytest.raises(InputError, match=r'undeclared label values: "cyst_1"'):
        first(classes={"background": 0, "kidney": "kidney"})


@pytest.mark.parametrize(
    "files",
    [
        {"1. Spots/{who}_SP.png": lesion, "2. Bleeds/{who}_BL.png": lambda own: own == 1},
        {"masks/PTV/{who}.png": organ, "masks/CTV/{who}.png": lambda own: own == 1},
        {
            "masks/hook/{who}.png": lambda own: None if own[4:7].any() else organ(own),
            "masks/grasper/{who}.png": lambda own: organ(own) if own[4:7].any() else None,
        },
        {"Left_Forceps_labels/{who}.png": lesion, "Big_Forceps_labels/{who}.png": organ},
    ],
    ids=["own endings", "nested", "never together", "shared ending"],
)
def test_each_folder_is_a_structure(tmp_path, files):
    write(tmp_path, {"images/{who}.png": None} | {f"gt/{k}": make for k, make in files.items()})
    dataset, _, read = read_all(settings_of(describe_folder(tmp_path).data_yaml))
    folders = {path.split("/")[-2].removesuffix("_labels") for path in files}
    assert set(dataset.classes.names) == {"background", *folders}
    np.testing.assert_equal([own > 0 for _, own in read], [organ(truth(n)) for n in range(6)])


@pytest.mark.parametrize("zipped", [False, True])
def test_3d_ircadb(tmp_path, zipped):
    root = tmp_path / "data"
    for seed in range(3):
        drawn, top = truth(seed, 3), root / f"3Dircadb1.{seed + 1}"
        series = {"PATIENT_DICOM": picture(seed, 3), "LABELLED_DICOM": drawn}
        series |= {"MASKS_DICOM/liver": organ(drawn), "MASKS_DICOM/livertumor": lesion(drawn)}
        for name, volume in series.items():
            write_scan(top / name, volume, PatientID=f"P{seed}")
        for folder in list(top.iterdir()) if zipped else ():
            shutil.make_archive(folder, "zip", top, folder.name)
            shutil.rmtree(folder)
    settings = settings_of(describe_folder(root).data_yaml)
    dataset, cases, read = read_all(settings)
    assert dataset.classes.names == ("background", "liver", "livertumor")
    np.testing.assert_equal([labels for _, labels in read], [truth(n, 3) for n in range(3)])
    save(tmp_path / "pred/3Dircadb1.1/LABELLED_DICOM.nii.gz", truth(0, 3))
    assert_diagonal(perfect_scores(root, settings, dataset, cases, read, tmp_path)[0], 3)


def test_a_lone_structure_is_not_taken_for_a_label_map(tmp_path):
    files = {"p{n}/ct.nii": None, "p{n}/masks/kidney.nii": organ, "p{n}/masks/tumour.nii": lesion}
    write(root := tmp_path / "data", files, 3)
    config = Config(data=settings_of(describe_folder(root).data_yaml), model={"name": "unet"})
    save(tmp_path / "new/tumour.nii", lesion(truth(0, 3)))
    save(tmp_path / "pred/ct.nii", 2 * (truth(0, 3) == 2))
    scores = evaluate(tmp_path / "pred", tmp_path / "new", tmp_path / "scores", config=config)
    assert np.array(scores.confusion)[2].tolist() == [0, 0, 96]


def test_label_studios_prefixes_hide_no_video(tmp_path):
    rng = np.random.default_rng(0)
    for seed in range(12):
        name = f"{rng.bytes(4).hex()}-video0{seed // 4}_{seed:05d}.png"
        save(tmp_path / "images" / name, picture(seed))
        save(tmp_path / "masks" / name, truth(seed))
    _, cases, _ = read_all(settings_of(describe_folder(tmp_path).data_yaml))
    assert all(case.group == case.name[9:16] for case in cases)


def test_a_mask_for_each_structure_of_one_patient(tmp_path):
    save(tmp_path / "PATIENT.nii", picture(0, 3))
    for name, make in {"liver": organ, "tumour": lesion}.items():
        save(tmp_path / f"MASKS/{name}.nii", make(truth(0, 3)))
    _, cases, read = read_all(settings_of(describe_folder(tmp_path).data_yaml))
    assert [case.name for case in cases] == ["PATIENT"]
    np.testing.assert_array_equal(read[0][1], truth(0, 3))


def strokes(labels):
    return labels * (np.arange(32) % 8 < 3)[:, None]


def coloured(labels):
    return COLOURS[labels]


def shifted(labels):
    return np.roll(labels, 1, 1)


def other_eye(labels):
    return np.roll(picture(int(labels.argmax()) % 7), 5, 1)


RIVALS = {  # The first of the masks is the one that is meant. Then come how many others are listed.
    "CholecSeg8k": (2, {
        "video{video}/video{video}_080/frame_{n}_endo.png": None,
        "video{video}/video{video}_080/frame_{n}_endo_watershed_mask.png": same,
        "video{video}/video{video}_080/frame_{n}_endo_mask.png": strokes,
        "video{video}/video{video}_080/frame_{n}_endo_color_mask.png": coloured,
    }, 2),
    "EndoVis 2015": (2, {
        "OP{video}/Raw/img_0{frame}_raw.png": None,
        "OP{video}/Masks/img_0{frame}_class.png": same,
        "OP{video}/Masks/img_0{frame}_instrument.png": organ,
    }, 1),
    "EndoVis 2017": (2, {
        "dataset_{video}/images/frame00{frame}.png": None,
        "dataset_{video}/instruments_masks/frame00{frame}.png": same,
        "dataset_{video}/binary_masks/frame00{frame}.png": organ,
        "dataset_{video}/parts_masks/frame00{frame}.png": shifted,
    }, 2),
    "EndoVis 2018": (2, {
        "seq_{video}/left_frames/frame00{frame}.png": None,
        "seq_{video}/labels/frame00{frame}.png": same,
        "seq_{video}/right_frames/frame00{frame}.png": other_eye,
    }, 1),
    "stereo in one folder": (2, {
        "v{video}/{frame}_left.png": None,
        "v{video}/{frame}_mask.png": same,
        "v{video}/{frame}_right.png": other_eye,
    }, 1),
    "Cityscapes": (2, {
        "images/v{video}/v{video}_{frame}_leftImg8bit.png": None,
        "gtFine/v{video}/v{video}_{frame}_gtFine_labelIds.png": same,
        "gtFine/v{video}/v{video}_{frame}_gtFine_instanceIds.png": shifted,
        "gtFine/v{video}/v{video}_{frame}_gtFine_color.png": coloured,
    }, 2),
    "two raters": (3, {
        "p{n}/t2.nii": None, "p{n}/seg_rater1.nii": same, "p{n}/seg_rater2.nii": shifted,
    }, 1),
    "two raters by name": (3, {
        "images/{who}.nii": None, "masks_ann/{who}.nii": same, "masks_bob/{who}.nii": shifted,
    }, 1),
    "a second rater beside the scan": (3, {
        "case{n}.nii": None, "case{n}_gt.nii": same, "case{n}_gt2.nii": shifted,
    }, 1),
    "previews": (2, {
        "images/v{video}_{frame}.png": None,
        "masks/v{video}_{frame}.png": same,
        "images/v{video}_{frame}_preview.png": other_eye,
    }, 1),
    "DRIVE": (2, {
        "v{video}/images/{frame}_training.png": None,
        "v{video}/1st_manual/{frame}_manual1.png": same,
        "v{video}/mask/{frame}_training_mask.png": organ,
    }, 1),
    "strokes and their filling": (2, {
        "v{video}/{frame}.png": None,
        "v{video}/{frame}_watershed_mask.png": same,
        "v{video}/{frame}_drawn_mask.png": strokes,
    }, 1),
    "no telling word": (2, {"v{video}/A/{frame}.png": None, "v{video}/B/{frame}.png": same}, 0),
}  # fmt: skip


@pytest.mark.parametrize(("rank", "files", "others"), RIVALS.values(), ids=RIVALS)
def test_the_likeliest_reading_is_written_and_the_others_can_be_swapped_in(
    tmp_path, rank, files, others
):
    write(root := tmp_path / "data", files, rank)
    text = describe_folder(root).data_yaml
    settings = settings_of(text)
    dataset, cases, read = read_all(settings)
    assert len({case.group for case in cases}) == (3 if rank == 2 else 6)
    for seed, (scan, labels) in enumerate(read):
        np.testing.assert_array_equal(scan.array[..., 0], picture(seed, rank))
        np.testing.assert_array_equal(labels, truth(seed, rank))
    assert_diagonal(perfect_scores(root, settings, dataset, cases, read, tmp_path)[0], 6)
    blocks = text.split("  ## Another reading")[1:]
    assert len(blocks) == others
    for block in blocks:
        swapped = YAML(typ="safe").load(re.sub("(?m)^  # ", "", block.partition("\n")[2]))
        _, theirs, _ = read_all(settings_of(text, **swapped))
        assert len(theirs) == 6
        assert (theirs[0].images, theirs[0].labels) != (cases[0].images, cases[0].labels)


def test_a_cine_beside_the_cases_is_passed_over_and_counted(tmp_path):
    name = "patient00{n}/patient00{n}_"
    files = {f"{name}frame0{k}{end}.nii.gz": make for k in (1, 9) for end, make in
             (("", None), ("_gt", same))}  # fmt: skip
    write(tmp_path, files | {f"{name}4d.nii.gz": lambda own: np.stack([own] * 3, -1)}, 3)
    dataset, cases, _ = read_all(settings_of(describe_folder(tmp_path).data_yaml))
    assert (len(cases), len({case.group for case in cases})) == (12, 6)
    assert dataset.notes[0].startswith("Passed over 6 file(s)")


def test_one_missing_label_is_a_problem_and_many_are_a_partly_labelled_set(tmp_path):
    for number in range(12):
        save(tmp_path / f"v{number % 3}/images/{number}.png", picture(number))
        save(tmp_path / f"v{number % 3}/masks/{number}.png", truth(number))
    (tmp_path / "v0/masks/0.png").unlink()
    (problem,) = find_dataset(settings_of(describe_folder(tmp_path).data_yaml)).problems
    assert re.search(r"images/0.png has no label.*data.skip_unlabelled", problem)
    for number in range(1, 6):
        (tmp_path / f"v{number % 3}/masks/{number}.png").unlink()
    dataset, cases, _ = read_all(settings_of(describe_folder(tmp_path).data_yaml))
    assert len(cases) == 6
    assert dataset.notes[0].startswith("Passed over 6 file(s) that have no label")


CVAT = "# label:color_rgb:parts\nbackground:0,0,0::\nGrasper:48,112,32::\nL hook:176,112,32::\n"
NAMES = ["background", "Grasper", "L hook"]
ENDOVIS = [{"name": n, "color": COLOURS[i].tolist(), "classid": i} for i, n in enumerate(NAMES)]


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize(
    ("file", "text", "make"),
    [
        ("labelmap.txt", CVAT, coloured),
        ("labels.json", json.dumps(ENDOVIS), coloured),
        ("v1/labels.json", json.dumps({"classes": ENDOVIS}), same),
        ("class_dict.csv", "name,r,g,b\nGrasper,48,112,32\nL hook,176,112,32\n", coloured),
        (
            "classes.csv",
            'r;g;b;"Class";note\n48;112;32;Grasper;\n176;112;32.0;L hook;x\n',
            coloured,
        ),
        ("label_colors.txt", "48 112 32\tGrasper\n176 112 32\tL hook\n", coloured),
        ("class_to_color.json", '{"Grasper": [1, 1, 1], "L hook": [2, 2, 2]}', same),
        ("type_mapping.json", '{"Grasper": 1, "L hook": 2}', same),
        ("classes.txt", "Grasper\nL hook\n", same),
        ("v1/masks/0_names.txt", "background\nGrasper\nL hook\n", same),
    ],
)
def test_classes_are_named_by_the_data(tmp_path, file, text, make, windows):
    write(tmp_path, {"v{video}/images/{frame}.png": None, "v{video}/masks/{frame}.png": make})
    (tmp_path / file).write_text(text, *(("utf-8-sig", None, "\r\n") if windows else ()))
    dataset, _, read = read_all(settings_of(describe_folder(tmp_path).data_yaml))
    assert list(dataset.classes.names) == NAMES
    np.testing.assert_array_equal(read[3][1], truth(3))


def test_nnunet_rgb_pictures(tmp_path):
    write(tmp_path, {"imagesTr/c{n}_0000.png": coloured, "labelsTr/c{n}.png": same})
    labels = {"background": 0, "organ": [1, 2], "mass": 2}
    described = {"channel_names": dict(enumerate("RGB")), "regions_class_order": [1, 2]}
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels, **described}))
    dataset, cases, read = read_all(settings_of(describe_folder(tmp_path).data_yaml))
    assert (len(cases), dataset.classes.outputs) == (6, ("organ", "mass"))
    np.testing.assert_array_equal(read[2][0].array, coloured(truth(2)))


def test_jpeg_masks_are_refused_until_they_have_a_threshold(tmp_path):
    disc = np.hypot(*np.ogrid[-16:16, -24:24]) < 11
    write(tmp_path, {"v{video}/images/{frame}.png": None})
    write(tmp_path, {"v{video}/masks/{frame}.jpg": lambda _: np.dstack([255 * disc] * 3)})
    text = describe_folder(tmp_path).data_yaml
    np.testing.assert_array_equal(read_all(settings_of(text))[2][0][1], disc)
    with pytest.raises(InputError, match=r"masks/0.jpg: .*data.mask_threshold to 128"):
        read_all(settings_of(text, mask_threshold=None))


def test_jpeg_masks_of_several_classes_get_no_threshold(tmp_path):
    write(tmp_path, {"images/{n}.png": None, "masks/{n}.jpg": lambda own: 120 * shifted(own)})
    with pytest.raises(InputError, match="run of grey levels"):
        describe_folder(tmp_path)


def test_labels_without_geometry(tmp_path):
    write(tmp_path, {"images/{n}.nii": None}, 3)
    for seed in range(6):
        save(tmp_path / f"labels/{seed}.nii", truth(seed, 3), (1, 1, 1))
    text = describe_folder(tmp_path).data_yaml
    with pytest.raises(InputError, match=r"different grid.*data.labels_on_image_grid"):
        read_all(settings_of(text))
    _, _, read = read_all(settings_of(text, labels_on_image_grid=True))
    np.testing.assert_array_equal(read[4][1], truth(4, 3))
    save(tmp_path / "labels/0.nii", truth(0, 3)[1:], (1, 1, 1))
    with pytest.raises(InputError, match="different grid"):
        read_all(settings_of(text, labels_on_image_grid=True))


def test_channels_on_their_own_grids_are_resampled_as_by_itk(tmp_path):
    write(tmp_path, {"p{n}/ct.nii": None, "p{n}/seg.nii": same}, 3)
    turn = np.array([[0, -4.5, 0, 70], [4.5, 0, 0, -3], [0, 0, 3, -2], [0, 0, 0, 1]])
    pet = ndimage.gaussian_filter(np.random.default_rng(0).random((24, 18, 5), np.float32), 1)
    for seed in range(6):
        nib.Nifti1Image(pet, turn).to_filename(tmp_path / f"p{seed}/pet.nii")
    text = describe_folder(tmp_path).data_yaml
    with pytest.raises(InputError, match=r"pet.nii: is on a different.*data.resample_channels"):
        read_all(settings_of(text))
    scan = read_all(settings_of(text, resample_channels=True))[2][0][0]
    moving, fixed = (sitk.ReadImage(tmp_path / f"p0/{name}.nii") for name in ("pet", "ct"))
    expected = sitk.GetArrayFromImage(
        sitk.Resample(moving, fixed, defaultPixelValue=float(pet.min()))
    )
    np.testing.assert_allclose(scan.array[..., 1], expected.T, atol=1e-5)
    turn[0, 3] += 500
    nib.Nifti1Image(pet, turn).to_filename(tmp_path / "p0/pet.nii")
    with pytest.raises(InputError, match="hardly overlap"):
        read_all(settings_of(text, resample_channels=True))


def film(path, frames, codec="libx264rgb"):
    """Without loss, unless the codec is `libx264`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        quality = 20 if codec == "libx264" else 0
        stream = container.add_stream(codec, 25, {"x264-params": f"keyint=10:qp={quality}"})
        stream.cctx.height, stream.cctx.width = 32, 48
        stream.cctx.pix_fmt = "yuv420p" if codec == "libx264" else "rgb24"
        for number, grey in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.dstack([np.uint8(grey)] * 3), format="rgb24")
            frame.pts, frame.time_base = number, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


@pytest.mark.parametrize(
    ("video", "mask", "videos"),
    [
        ("videos/op{v}.mp4", "masks/op{v}/frame_{f:06d}.png", 3),
        ("op{v}/video.mkv", "op{v}/labels/{f}.png", 3),
        ("op{v}.mp4", "masks/op{v}_{f:04d}_mask.png", 3),
        ("surgery.mp4", "SegmentationClass/frame_{f:06d}.png", 1),
    ],
)
def test_a_video_with_a_few_labelled_frames(tmp_path, video, mask, videos):
    root, numbers = tmp_path / "data", (0, 10, 47, 69)
    for v in range(videos):
        film(root / video.format(v=v), [picture(100 * v + f) for f in range(70)])
        for f in numbers:
            save(root / mask.format(v=v, f=f), truth(100 * v + f))
    settings = settings_of(describe_folder(root).data_yaml)
    dataset, cases, read = read_all(settings)
    seeds = [100 * v + f for v in range(videos) for f in numbers]
    assert len({case.group for case in cases}) == videos
    for seed, (scan, labels) in zip(seeds, read, strict=True):
        np.testing.assert_array_equal(scan.array[..., 1], picture(seed))
        np.testing.assert_array_equal(labels, truth(seed))
    for index in (3, 0, 2, 1):  # Backwards and forwards.
        scan, _ = cases[index].read(dataset.classes)
        np.testing.assert_array_equal(scan.array[..., 1], picture(seeds[index]))
    name = find_inputs(root, settings.patterns, 3)[0].name
    save(tmp_path / f"pred/{name}/000011.png", truth(0))
    scores, inputs = perfect_scores(root, settings, dataset, cases, read, tmp_path)
    assert [each.kind for each in inputs] == ["video"] * videos
    assert_diagonal(scores, len(seeds))

    save(root / mask.format(v=0, f=70), truth(0))
    with pytest.raises(InputError, match=r"has no frame 70. Its frames are numbered from 0 to 69"):
        read_all(settings)


@pytest.mark.parametrize("codec", ["libx264rgb", "libx264"])
def test_a_mask_video(tmp_path, codec):
    root = tmp_path / "data"
    for v in range(2):
        film(root / f"op{v}.mp4", [picture(v + f) for f in range(12)])
        film(root / f"op{v}_mask.mp4", [255 * organ(truth(v + f)) for f in range(12)], codec)
    settings = settings_of(describe_folder(root).data_yaml)
    dataset, cases, read = read_all(settings)
    assert [case.group for case in cases] == ["op0"] * 12 + ["op1"] * 12
    np.testing.assert_array_equal(read[17][0].array[..., 0], picture(6))
    np.testing.assert_array_equal(read[17][1], organ(truth(6)))
    scores, inputs = perfect_scores(root, settings, dataset, cases, read, tmp_path)
    assert len(inputs) == 2
    assert_diagonal(scores, 24)
    film(root / "op1_mask.mp4", [255 * organ(truth(f)) for f in range(11)], codec)
    with pytest.raises(InputError, match=r"op1_mask.mp4: has 11 frames, and .*op1.mp4 has 12"):
        read_all(settings)


def test_a_large_folder_is_judged_by_a_sample_that_keeps_cases_whole(touch, monkeypatch):
    monkeypatch.setattr(clusters, "_SAMPLED", 30)
    places = [f"train/v{v}/{{}}/{100 * v + f}.png" for v in range(4) for f in range(50)]
    places.append("test/v9/{}/7000.png")
    root = epath.Path(
        touch(*(each.format(kind) for each in places for kind in ("images", "masks")))
    )
    reading = next(pattern_readings(root, list(walk(root)))).whole()
    assert reading.settings["labels"] == "{split}/{group}/masks/{name}.png"
    assert len(reading.listing.cases) == 201


def test_a_likelier_reading_that_fails_is_named(tmp_path):
    write(tmp_path, RIVALS["EndoVis 2015"][1])
    for path in tmp_path.glob("*/*/*_class.png"):
        path.write_bytes(b"")
    assert re.search(r"TO FILL IN: .*_class.png: cannot be", describe_folder(tmp_path).data_yaml)


def test_init_unpacks_a_zip_beside_the_config(raunet, tmp_path):
    write(
        tmp_path / "made", {"v{video}/images/{frame}.png": None, "v{video}/masks/{frame}.png": same}
    )
    shutil.make_archive("task", "zip", tmp_path / "made")
    raunet("init", "task.zip")
    settings = settings_of((tmp_path / "task.yaml").read_text())
    assert (settings.root, len(read_all(settings)[1])) == (str(tmp_path / "task"), 6)
    assert "which exists" in raunet("init", "task.zip", output="again.yaml", status=1)


def test_a_stray_annotation_is_only_another_reading(tmp_path):
    write(tmp_path, {"v{video}/images/{frame}.png": None, "v{video}/masks/{frame}.png": same})
    shape = {"label": "hook", "points": [[1, 1], [9, 1], [9, 9]], "shape_type": "polygon"}
    drawing = {"shapes": [shape], "imagePath": "0.png", "imageHeight": 32, "imageWidth": 48}
    (tmp_path / "v1/images/0.json").write_text(json.dumps(drawing))
    text = describe_folder(tmp_path).data_yaml
    assert settings_of(text).labels == "{group}/masks/{name}.png"
    assert "Another reading: LabelMe" in text
