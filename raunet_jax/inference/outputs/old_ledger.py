"""Output folders from before there were receipts, which have `.raunet_written.*` files.

Those tell an untouched output by its name, size and time, but not what it was made from.
"""

import hashlib

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.core.errors import InputError


class OldLedger:
    """The ledger of a folder. It is false if the folder has none."""

    def __init__(self, folder: epath.Path) -> None:
        files = folder.iterdir() if folder.is_dir() else ()
        texts = [file.read_text() for file in files if file.name.startswith(".raunet_written")]
        self._marks = {entry.partition(":")[0] for text in texts for entry in text.split()}

    def __bool__(self) -> bool:
        return bool(self._marks)

    def wrote(self, path: epath.Path) -> bool:
        """Whether `path` is an untouched output."""
        if not (self and path.is_file()):
            return False
        mark = ascii((path.name, io.stamp(path).split()[-2:]))
        return hashlib.sha256(mark.encode()).hexdigest()[:16] in self._marks


def same_mask(old: epath.Path, new: epath.Path) -> bool:
    """Whether two files hold the same values on the same grid, however they are compressed."""
    try:
        a, b = io.read_values(old), io.read_values(new)
    except InputError:
        return False
    return a.geometry.same_grid(b.geometry) and np.array_equal(a.codes, b.codes)
