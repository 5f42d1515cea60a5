import stat
import struct
import zipfile

import pytest

from raunet_jax.core.errors import InputError
from raunet_jax.io import archives


def write_zip(path, *members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return path


def patch(path, offset, layout, value):
    """Changes a field of the last file's entry in the zip's directory."""
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.rindex(b"PK\1\2") + offset, value)
    path.write_bytes(data)


def assert_is_refused(path, cause):
    with pytest.raises(InputError, match=rf"a\.zip.*{cause}"):
        archives.unpack(path, path.parent / "out")
    assert [each.name for each in path.parent.iterdir()] == ["a.zip"]


def test_a_zip_is_unpacked_with_its_folders(tmp_path):
    path = write_zip(tmp_path / "a.zip", ("d/", ""), ("d\\é.txt", "1"), ("./b", "2"))
    archives.unpack(path, tmp_path / "out")
    files = {p.relative_to(tmp_path).as_posix(): p for p in tmp_path.glob("out/**/*")}
    assert sorted(files) == ["out/b", "out/d", "out/d/é.txt"]
    assert files["out/d/é.txt"].read_text() == "1"


@pytest.mark.parametrize("name", ["../x", "d/../../x", "..\\x", "{}/x", "C:\\x"])
def test_nothing_is_unpacked_outside(tmp_path, name):
    path = write_zip(tmp_path / "a.zip", ("b", ""), (name.format(tmp_path), "x"))
    assert_is_refused(path, "leads outside")


def test_links_are_refused(tmp_path):
    link = zipfile.ZipInfo("up")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    assert_is_refused(write_zip(tmp_path / "a.zip", (link, ".."), ("up/x", "x")), "a link")


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_FILE_BYTES", "MAX_BYTES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(archives, limit, 2)
    path = write_zip(tmp_path / "a.zip", ("a", "123"), ("b", ""), ("c", ""))
    assert_is_refused(path, "above the limit")


def test_a_file_that_is_larger_than_it_says_is_cut_off_and_refused(tmp_path):
    path = write_zip(tmp_path / "a.zip", ("a", ""), ("b", bytes(10**7)))
    patch(path, 24, "<I", 100)
    with archives.open_zip(path) as archive, pytest.raises(zipfile.BadZipFile):
        archive.open("b").read(101)
    assert_is_refused(path, "damaged")


def test_zips_that_cannot_be_read(tmp_path):
    path = write_zip(tmp_path / "a.zip", ("a", "x"))
    patch(path, 8, "<H", 1)
    assert_is_refused(path, "encrypted")
    assert_is_refused(write_zip(path, ("a", "x"), method=zipfile.ZIP_BZIP2), "bzip2")
    assert_is_refused(write_zip(path, ("a", "x"), ("./a", "y")), "two files")
    path.write_bytes(path.read_bytes()[:50])
    assert_is_refused(path, "damaged")
