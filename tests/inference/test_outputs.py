import csv
import itertools
import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
from etils import epath
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from raunet_jax import io
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Geometry
from raunet_jax.inference import meshing
from raunet_jax.inference.outputs import writers_of
from raunet_jax.inference.outputs.writer import Destination
from raunet_jax.inference.segmenter import Segmentation

TURN = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix()
AFFINES = {
    "plain": np.eye(4),
    "thick": np.diag([0.7, 0.7, 5, 1]),
    "oblique": from_matvec(TURN * (0.8, 1.1, 2.5), (-120, 40, 900)),
    "left-handed": from_matvec(TURN * (0.8, -1.1, 5), (30, -70, -400)),
    "tilted gantry": from_matvec(np.array([[0.8, 0, 0], [0, 0.8, 1], [0, 0, 3]]), (5, 6, 7)),
}
GRID = np.moveaxis(np.indices((24, 26, 20)), 0, -1)
BALL = np.linalg.norm(GRID - (11, 13, 9.3), axis=-1) < 8
ALWAYS = {"seg.nrrd", "volumes.csv", "lesions.csv", "html"}
SHAPES = {
    "ball": BALL,
    "hollow": BALL & ~ndimage.binary_erosion(BALL, iterations=3),
    "cut by the edge": BALL[10:, 11:],
    "full": np.ones((5, 6, 7), bool),
    "one slice": BALL[:, :, 9:10],
    "one voxel": (GRID == 4).all(-1),
    "straight vessel": (GRID[..., :2] == 4).all(-1),
    "vessel joined at edges": (GRID[..., 0] == GRID[..., 1]) & (GRID[..., 2] == 4),
    "vessel joined at corners": np.ptp(GRID, axis=-1) == 0,
}


def surface(mask, affine=AFFINES["plain"]):
    return trimesh.Trimesh(*meshing.smooth_mesh(mask, Geometry(mask.shape, affine)))


def winding(mesh, points):
    """1 for points inside a surface whose normals point out, and 0 for those outside."""
    a, b, c = np.moveaxis(mesh.triangles - points[:, None, None], 2, 0)
    a, b, c = (v / np.linalg.norm(v, axis=-1, keepdims=True) for v in (a, b, c))
    cosines = 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a)
    return np.rint(np.arctan2(np.vecdot(a, np.cross(b, c)), cosines).sum(1) / (2 * np.pi))


def assert_fits(mesh, mask, affine):
    assert mesh.is_watertight
    assert mesh.is_winding_consistent
    assert mesh.volume == pytest.approx(mask.sum() * abs(np.linalg.det(affine)), rel=0.005)
    centre = apply_affine(np.linalg.inv(affine), mesh.center_mass)
    np.testing.assert_allclose(centre, np.argwhere(mask).mean(0), atol=0.2)
    points = apply_affine(np.linalg.inv(affine), mesh.vertices)
    padded = np.pad(mask, 1)
    rim = np.argwhere(padded & ~ndimage.binary_erosion(padded)) - 1
    assert KDTree(rim).query(points, p=np.inf)[0].max() < 1.1
    assert KDTree(points).query(rim, p=np.inf)[0].max() < 1.1


def table(*names):
    return ClassTable(("background", *names), tuple((n,) for n in range(len(names) + 1)))


def write(folder, labels, classes, affine=AFFINES["plain"], colours=()):
    """The files that were written, each of which must appear inside `writing`."""
    base = epath.Path(folder) / "case.1.2"
    result = Segmentation(labels.astype(np.uint8), None, Geometry(labels.shape, affine), classes)
    destination, declared = Destination(base, (base,), dict(colours)), set()
    for writer in writers_of(["planning"]):
        writer.write(result, destination)
        declared.update(map(destination.path, writer.endings(result)))
    written = set(map(destination.path, destination.written()))
    assert set(base.parent.iterdir()) == written <= declared
    return {path.name.removeprefix("case.1.2."): str(path) for path in written}


@pytest.mark.parametrize("affine", AFFINES)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_mesh_is_closed_and_lies_on_its_mask(shape, affine):
    mesh = surface(SHAPES[shape], AFFINES[affine])
    assert_fits(mesh, SHAPES[shape], AFFINES[affine])
    assert mesh.body_count == 1 + (shape == "hollow")


def test_a_ball_is_smooth():
    mesh = surface(BALL)
    assert mesh.area == pytest.approx(np.cbrt(36 * np.pi * BALL.sum() ** 2), rel=0.01)
    assert np.degrees(mesh.face_adjacency_angles).max() < 20


@pytest.mark.parametrize("step", [(1, 0, 0), (1, 1, 0), (1, 1, 1), (1, -1, 1), (1, 0.4, 0.7)])
def test_a_thin_vessel_stays_open_and_joined_to_its_organ(step):
    mask = np.pad(BALL, 16)
    line = np.rint((27, 29, 25) + np.arange(22)[:, None] * step).astype(int)
    mask[*line.T] = True
    mesh = surface(mask)
    assert mesh.body_count == 1
    assert (winding(mesh, np.concatenate([line, (line[1:] + line[:-1]) / 2])) == 1).all()
    assert KDTree(mesh.vertices).query(line[10:])[0].min() > 0.35


@pytest.mark.parametrize("width", [(1, 2), (2, 2), (2, 3), (3, 3), (2, 6)])
def test_a_narrow_branch_of_an_organ_keeps_its_voxels(width):
    mask = np.pad(BALL, 16)
    mask[27:50, 29 : 29 + width[0], 25 : 25 + width[1]] = True
    assert (winding(surface(mask), np.argwhere(mask[38:48]) + np.array([38, 0, 0])) == 1).all()


def test_a_vessel_that_climbs_in_steps_keeps_its_voxels():
    mask = np.pad(BALL, 16)
    line = np.tile(np.eye(3, dtype=int), (18, 1)).cumsum(0) + np.array([27, 29, 25])
    mask[*line.T] = True
    assert (winding(surface(mask), line) == 1).all()


def test_every_cube_is_closed_and_joins_all_its_voxels():
    cubes = np.reshape(list(itertools.product([False, True], repeat=8)), (256, 2, 2, 2))
    mask = np.concatenate(np.pad(cubes, [(0, 0), (0, 2), (0, 0), (0, 0)]))
    mesh = surface(mask)
    assert_fits(mesh, mask, np.eye(4))
    assert mesh.body_count == 255


@pytest.mark.parametrize("density", [0.05, 0.3, 0.6, 0.9])
def test_noise_is_closed_whatever_the_slabs_and_the_memory_order(density, monkeypatch):
    mask = np.random.default_rng(0).random((14, 15, 16)) < density
    whole = surface(mask)
    monkeypatch.setattr(meshing, "_SLAB", 1)
    np.testing.assert_allclose(surface(mask).vertices, whole.vertices, atol=1e-6)
    for mesh in (whole, surface(np.asfortranarray(mask))):
        assert mesh.is_volume
        assert mesh.volume == pytest.approx(mask.sum(), rel=0.01)


def test_a_kits_kidney(real_data):
    image = nibabel.load(real_data / "kidney_labels" / "case_00061.nii.gz")
    mask = np.asarray(image.dataobj) == 1
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    affine = AFFINES["oblique"].copy()
    affine[:3, :3] = TURN @ image.affine[:3, :3]
    assert_fits(surface(mask[box], affine), mask[box], affine)


@pytest.mark.parametrize("name", ["oblique", "left-handed", "tilted gantry"])
def test_the_files_agree_with_each_other_in_the_patient(tmp_path, name):
    labels, affine = BALL * (1 + 2 * (GRID[..., 0] > 13)), AFFINES[name]
    files = write(
        tmp_path, labels, table("kidney", "cyst", "tumour"), affine, {"tumour": "#3278ff"}
    )
    assert set(files) == {*ALWAYS, "glb", "kidney.stl", "tumour.stl"}

    image = sitk.ReadImage(files["seg.nrrd"])
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image).T, labels)
    assert image.GetMetaData("Segment1_Name") == "cyst"
    with open(files["volumes.csv"]) as file:
        rows = {row["class"]: row for row in csv.DictReader(file)}
    assert float(rows["cyst"]["millilitres"]) == 0
    scene = trimesh.load(files["glb"])
    assert set(scene.graph.nodes_geometry) == {"kidney", "tumour"}

    for number, structure, colour in [
        (1, "kidney", (205, 145, 110)),
        (3, "tumour", (50, 120, 255)),
    ]:
        voxels = np.argwhere(labels == number)
        lps = image.TransformContinuousIndexToPhysicalPoint(voxels.mean(0).tolist())
        np.testing.assert_allclose(lps, apply_affine(affine, voxels.mean(0)) * (-1, -1, 1))
        stl = trimesh.load(files[f"{structure}.stl"])
        assert b"SPACE=LPS" in epath.Path(files[f"{structure}.stl"]).read_bytes()[:80]
        assert stl.is_volume
        np.testing.assert_allclose(stl.center_mass, lps, atol=0.2)
        assert int(rows[structure]["voxels"]) == len(voxels)
        assert float(rows[structure]["millilitres"]) == pytest.approx(stl.volume / 1e3, rel=1e-3)

        node, (left, posterior, superior) = scene.geometry[structure], lps
        assert node.volume == pytest.approx(stl.volume / 1e9, rel=1e-3)
        np.testing.assert_allclose(node.center_mass * 1e3, (left, superior, -posterior), atol=0.2)
        shown = 255 * (node.visual.material.baseColorFactor[:3] / 255) ** (1 / 2.2)
        np.testing.assert_allclose(shown, colour, atol=6)
        levels = image.GetMetaData(f"Segment{number - 1}_Color").split()
        np.testing.assert_allclose(255 * np.array(levels, float), colour, atol=0.01)


def test_awkward_names_survive_and_get_files_of_their_own(tmp_path):
    names = ["Niere ü", "腎臓", "a\nb", "a|b", "A:=b", "../a/b", "a\\nb", "?", "!", "腎" * 200]
    names += ["patient", "world", " padded ", "a_b-4"]
    labels = np.arange(len(names) + 1).repeat(4).reshape(-1, 2, 2)
    files = write(tmp_path, labels, table(*names))
    assert len({name.casefold() for name in files}) == len(ALWAYS) + 1 + len(names)
    assert {"niere_ü.stl", "腎臓.stl", "a_b.stl", "a_b-4.stl", "class.stl"} <= set(files)
    by_name = ClassTable(("background", *names), ((0,), *((name,) for name in names)))
    np.testing.assert_array_equal(io.read_labels(files["seg.nrrd"], by_name)[0], labels)
    glb = epath.Path(files["glb"]).read_bytes()
    nodes = json.loads(glb[20 : 20 + int.from_bytes(glb[12:16], "little")])["nodes"]
    assert [node["name"] for node in nodes if "mesh" in node] == names


def test_segments_keep_their_names_from_training_and_class_0_may_be_one(tmp_path):
    classes = ClassTable(("rest", "kidney"), (("Body",), (7, "Kidney L")), background=False)
    files = write(tmp_path, BALL, classes, AFFINES["left-handed"])
    like = Geometry(BALL.shape, AFFINES["left-handed"])
    np.testing.assert_array_equal(io.read_labels(files["seg.nrrd"], classes, like)[0], BALL)
    assert {"rest.stl", "kidney.stl"} <= set(files)


def test_an_empty_mask_has_no_meshes(tmp_path):
    empty = np.zeros((4, 5, 6), bool)
    assert not len(surface(empty).faces)
    files = write(tmp_path, empty, table("kidney"))
    assert set(files) == ALWAYS
    assert io.read_values(files["seg.nrrd"]).counts() == {0: 120}


def test_a_bucket_gets_every_file(bucket):
    assert len(write(bucket, BALL, table("kidney"))) == len(ALWAYS) + 2


def test_a_frame_is_refused(tmp_path):
    with pytest.raises(ValueError, match="must be a volume"):
        write(tmp_path, BALL[0], table("kidney"), None)
