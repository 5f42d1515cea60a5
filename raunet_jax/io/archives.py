"""Zip files from other people, which may be damaged or made to do harm."""

import contextlib
import os
import re
import shutil
import stat
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io.checks import decoding

MAX_FILES = 500_000
MAX_FILE_BYTES = 2**32
MAX_BYTES = 2**35
"""The limits on what a zip holds once it is unpacked."""

_BY_HAND = "If you trust it, unpack it yourself and give the folder."


class Archive:
    """An open zip that has passed the checks. `open_zip` makes one.

    Attributes:
      sizes: the bytes of each file, by its path inside the zip, with `/`.
    """

    def __init__(self, name: str, file: zipfile.ZipFile) -> None:
        self._name, self._file = name, file
        self._members = _checked(name, file.infolist())
        self.sizes = {path: member.file_size for path, member in self._members.items()}

    def open(self, path: str) -> IO[bytes]:
        """The content of a file.

        It never runs past the size that was checked: `zipfile` stops there, and the checksum of
        a file that claims less than it holds then fails.
        """
        member = self._members[path]
        if member.flag_bits & 1:
            raise InputError(
                f"{self._name}: is encrypted. Unpack it with its password, and give the folder."
            )
        # Of other methods, `zipfile` lacks some and expands the rest in memory without a limit.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            method = zipfile.compressor_names.get(member.compress_type, "an unknown method")  # type: ignore[attr-defined]
            raise InputError(
                f"{self._name}: is compressed with {method}, and only deflate is read. {_BY_HAND}"
            )
        return self._file.open(member)


@contextlib.contextmanager
def open_zip(path: epath.PathLike) -> Iterator[Archive]:
    """Opens a zip on a disk or in a bucket, to read its files without unpacking them.

    Raises:
      InputError: if it is damaged, is past the limits, or has a link or a path that leads outside.
    """
    name = os.fspath(path)
    with contextlib.ExitStack() as stack:
        with decoding(name):
            stream = stack.enter_context(epath.Path(path).open("rb"))
            archive = Archive(name, stack.enter_context(zipfile.ZipFile(stream)))
        yield archive


def unpack(path: epath.PathLike, folder: Path) -> None:
    """Unpacks a zip into `folder`, which must be new. If that fails, `folder` is removed again."""
    with open_zip(path) as archive:
        folder.mkdir(mode=0o700, parents=True)
        try:
            for name in archive.sizes:
                with decoding(f"{path}/{name}"), archive.open(name) as source:
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / name).open("xb") as target:
                        shutil.copyfileobj(source, target)
        except BaseException:
            shutil.rmtree(folder)
            raise


def _checked(name: str, members: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    sizes = [member.file_size for member in members]
    if len(sizes) > MAX_FILES or sum(sizes) > MAX_BYTES or max(sizes, default=0) > MAX_FILE_BYTES:
        raise InputError(
            f"{name}: would unpack to {len(sizes):,} files and {sum(sizes) / 2**30:,.1f} GiB, "
            f"above the limit of {MAX_FILES:,} files, {MAX_FILE_BYTES >> 30} GiB in one and "
            f"{MAX_BYTES >> 30} GiB in all. {_BY_HAND}"
        )
    files: dict[str, zipfile.ZipInfo] = {}
    for member in members:
        path = member.filename.replace("\\", "/")
        if stat.S_ISLNK(member.external_attr >> 16):
            raise InputError(f"{name}: holds a link, {path!r}, which is unsafe. {_BY_HAND}")
        if re.match(r"/|[a-zA-Z]:", path) or ".." in path.split("/"):
            raise InputError(
                f"{name}: holds {path!r}, which is unsafe: it leads outside the zip. {_BY_HAND}"
            )
        if not path.endswith("/"):
            path = "/".join(part for part in path.split("/") if part not in ("", "."))
            if files.setdefault(path, member) is not member:
                raise InputError(f"{name}: holds two files called {path!r}. Zip them again.")
    return files
