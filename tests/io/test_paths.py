import os
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from raunet_jax import io
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.io import paths, staging

VOXELS = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
FRAME = Scan(VOXELS[..., :3], Geometry((2, 3)))


@pytest.mark.parametrize(
    ("name", "kind", "stem"),
    [
        ("a.b.NII.GZ", "volume", "a.b"),
        ("x.seg.nrrd", "volume", "x"),
        ("œil 1.JPEG", "frame", "œil 1"),
        ("op.MP4", "video", "op"),
        *((f"op.{ending}", "video", "op") for ending in ("ts", "M2TS", "mxf", "flv", "vob")),
        ("a.zraw", None, "a.zraw"),
        ("._x.nii.gz", None, "._x"),
        ("Thumbs.db", None, "Thumbs.db"),
    ],
)
def test_kind_and_stem(tmp_path, name, kind, stem):
    assert (io.kind(tmp_path / name), io.stem(tmp_path / name)) == (kind, stem)


def test_clutter_and_plain_folders(tmp_path):
    assert all(map(io.is_clutter, ["a/.DS_Store", "Thumbs.db", "__MACOSX", "._x.png"]))
    assert not any(map(io.is_clutter, ["..", ".", "a.png"]))
    (tmp_path / "scan.nii").mkdir()
    (tmp_path / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    assert io.kind(tmp_path) is None
    assert io.kind(tmp_path / "scan.nii") is None


@pytest.mark.parametrize("name", ["a b.mhd", "a b.nhdr"])
def test_the_stamp_covers_detached_data(tmp_path, name):
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS), tmp_path / name)
    before = io.stamp(tmp_path / name)
    data = tmp_path / "a b.raw"
    os.utime(data, ns=(0, 12_000_000_001))
    assert before != io.stamp(tmp_path / name)
    assert io.stamp(tmp_path / name).endswith(" 24 12000000001")
    data.unlink()
    with pytest.raises(InputError, match=r"a b\.raw: no such file"):
        io.stamp(tmp_path / name)
    with pytest.raises(InputError, match=name):
        io.read_image(tmp_path / name)


def test_the_stamp_notices_a_file_replaced_with_the_same_size_and_time(tmp_path):
    for name in ("a.png", "b.png"):
        (tmp_path / name).write_text(name)
        os.utime(tmp_path / name, ns=(0, 10**9))
    before = io.stamp(tmp_path / "a.png")
    assert io.stamp(tmp_path / "a.png") == before
    (tmp_path / "b.png").replace(tmp_path / "a.png")
    assert io.stamp(tmp_path / "a.png") != before


@pytest.mark.parametrize(
    ("scheme", "words"),
    [("s3", "pip install s3fs"), ("az", "pip install adlfs"), ("https", "https:// is not supp")],
)
def test_a_scheme_that_cannot_be_read_is_refused_by_name(scheme, words, monkeypatch, bucket):
    for package in ("s3fs", "adlfs"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=words):
        paths.resolved(f"{scheme}://in-memory/data")
    assert paths.resolved(str(bucket)) == bucket


@pytest.mark.parametrize("field", ["LIST\ns01.raw\ns02.raw\n", "s%02d.raw 1 2 1\n"])
def test_data_in_several_files(tmp_path, field):
    (tmp_path / "a.mhd").write_text(f"NDims = 3\nElementDataFile = {field}")
    assert [p.name for p in paths.files_of(tmp_path / "a.mhd")] == ["a.mhd", "s01.raw", "s02.raw"]


def test_remote_files_pass_through_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "is_remote", lambda path: True)
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS), tmp_path / "a.mhd")
    with staging.local_input(tmp_path / "a.mhd") as local:
        assert local.parent != tmp_path
    assert not local.exists()
    assert np.array_equal(io.read_image(tmp_path / "a.mhd").array[..., 0], VOXELS.T)
    assert f"{tmp_path}/a.raw 24 " in io.stamp(tmp_path / "a.mhd")
    io.write_image(tmp_path / "out/a.png", FRAME)
    with Image.open(tmp_path / "out/a.png") as image:
        assert np.array_equal(image, FRAME.array)


@pytest.mark.parametrize("ending", [".nrrd", ".mha", ".mhd", ".nhdr", ".nii.gz"])
def test_latin_1_names(tmp_path, ending):
    name = os.fsdecode(b"M\xfcller")
    with staging.local_output(tmp_path / name / "a.nrrd") as draft:
        sitk.WriteImage(sitk.GetImageFromArray(VOXELS), draft)
    (tmp_path / "plain").mkdir()
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS), tmp_path / f"plain/a{ending}")
    folder = (tmp_path / "plain").rename(tmp_path / name / name)
    scan = (folder / f"a{ending}").rename(folder / f"{name}{ending}")
    for path in (scan, tmp_path / name / "a.nrrd"):
        assert np.array_equal(io.read_image(path).array[..., 0], VOXELS.T)


def test_a_failed_write_leaves_the_old_file_alone(tmp_path, monkeypatch):
    def fill_the_disk(image, file):
        file.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "a.png").write_bytes(b"old")
    monkeypatch.setattr(Image.Image, "save", fill_the_disk)
    with pytest.raises(InputError, match=r"a\.png: cannot be written \(No space"):
        io.write_image(tmp_path / "a.png", FRAME)
    assert [p.read_bytes() for p in tmp_path.iterdir()] == [b"old"]


def test_heavy_libraries_are_not_loaded_for_nifti(tmp_path):
    path = tmp_path / "a.nii.gz"
    io.write_image(path, Scan(VOXELS[..., None], Geometry(VOXELS.shape, np.eye(4))))
    script = (
        "import sys; from raunet_jax import io; io.read_image(sys.argv[1]);"
        "assert not {'jax', 'av', 'SimpleITK'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
