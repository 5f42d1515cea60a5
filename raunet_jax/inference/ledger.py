"""Keeping `predict` from overwriting anything but its own, untouched, outputs."""

import contextlib
import hashlib
from collections.abc import Iterator

import jax
from etils import epath

from raunet_jax import io
from raunet_jax.errors import InputError
from raunet_jax.io.staging import local_output

_FILE = ".raunet_written"


class Ledger:
    """The files that were written to a folder, each as a hash of its name, size and time."""

    def __init__(self, folder: epath.Path, overwrite: bool) -> None:
        self._path, self._overwrite = folder / f"{_FILE}.{jax.process_index()}", overwrite
        files = folder.iterdir() if folder.is_dir() else ()
        ledgers = [file for file in files if file.name.startswith(_FILE)]  # One per host.
        self._known = {mark for file in ledgers for mark in file.read_text().split()}
        self._changed = False

    def check(self, path: epath.Path) -> None:
        """Raises `InputError` if writing `path` would lose someone's work."""
        if not self._overwrite and path.exists() and _mark(path) not in self._known:
            raise InputError(
                f"{path} exists, and was made or changed by something other than predict. "
                "Choose another --output, or give --overwrite."
            )

    @contextlib.contextmanager
    def writing(self, path: epath.Path) -> Iterator[epath.Path]:
        """Checks `path` before the block writes it, and notes it after."""
        self.check(path)
        yield path
        self._known.add(_mark(path))
        self._changed = True

    def close(self) -> None:
        """Saves the ledger."""
        if self._changed:
            with local_output(self._path) as draft:
                draft.write_text("\n".join(sorted(self._known)))


def _mark(path: epath.Path) -> str:
    return hashlib.sha256(ascii((path.name, io.stamp(path).split()[-2:])).encode()).hexdigest()[:16]
