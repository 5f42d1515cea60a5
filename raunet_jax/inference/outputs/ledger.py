"""Keeping `predict` from overwriting anything but its own untouched output for the same input."""

import contextlib
import hashlib
import time
from collections.abc import Iterator

import jax
from etils import epath

from raunet_jax import io
from raunet_jax.core.errors import InputError
from raunet_jax.io.paths import is_remote, resolved

_FILE = ".raunet_written"


class Ledger:
    """What was written to a folder: a hash of each file's name, size and time, and of its source.

    Each host keeps a file of its own. In a bucket, which cannot append, it is written whole, at
    most once a second and on closing.
    """

    def __init__(self, folder: epath.Path, overwrite: bool) -> None:
        self._path, self.overwrite = folder / f"{_FILE}.{jax.process_index()}", overwrite
        files = folder.iterdir() if folder.is_dir() else ()
        ledgers = [file for file in files if file.name.startswith(_FILE)]
        self._entries = {entry for file in ledgers for entry in file.read_text().split()}
        self._files = {entry.partition(":")[0] for entry in self._entries}
        self._uploaded = 0.0

    def wrote(self, path: epath.Path, source: epath.Path | None = None) -> bool:
        """Whether `path` is an untouched output of `predict`, for `source` if that is given."""
        if not (self._entries and path.exists()):
            return False
        return _entry(path, source) in self._entries if source else _mark(path) in self._files

    def check(self, path: epath.Path, source: epath.Path) -> None:
        """Raises `InputError` if writing the result for `source` to `path` would lose something."""
        if self.overwrite or not path.exists() or self.wrote(path, source):
            return
        cause = "was made or changed by something other than predict"
        cause = "is the result of another input" if self.wrote(path) else cause
        raise InputError(
            f"{path} exists, and {cause}. Choose another --output; --overwrite would lose it."
        )

    @contextlib.contextmanager
    def writing(self, path: epath.Path, source: epath.Path) -> Iterator[epath.Path]:
        """Checks `path` before the block writes it, and notes it after."""
        self.check(path, source)
        yield path
        self._entries.add(entry := _entry(path, source))
        if not is_remote(self._path):
            with self._path.open("a") as file:
                file.write(f"\n{entry}")
        elif time.monotonic() > self._uploaded + 1:
            self._uploaded = time.monotonic()
            self.close()

    def close(self) -> None:
        """Brings the copy in a bucket up to date."""
        if is_remote(self._path) and self._entries:
            self._path.write_text("\n".join(self._entries.copy()))


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _mark(path: epath.Path) -> str:
    return _hash((path.name, io.stamp(path).split()[-2:]))


def _entry(path: epath.Path, source: epath.Path) -> str:
    return f"{_mark(path)}:{_hash(str(resolved(source)))}"
