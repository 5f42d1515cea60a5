"""Arrays in `.npy` files, mapped afresh for each read so that their pages do not pile up.

A file ends with a CRC-32 of all before it, which NumPy passes over.
"""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from raunet_jax.data.cache import private_output

_CHUNK = 2**22
_CRC_BYTES = 4


@dataclass(frozen=True)
class StoredArray:
    """A file that has been found whole."""

    path: Path
    dtype: np.dtype
    offset: int
    shape: tuple[int, ...]

    def open(self) -> np.ndarray:
        """Maps the file. Its pages leave the process when the array is dropped."""
        return np.memmap(self.path, self.dtype, "r", self.offset, self.shape)


def find(path: Path) -> StoredArray | None:
    """The array at `path`, unless it is missing or damaged. It is marked as used now."""
    try:
        with path.open("rb") as file:
            if _crc(file, os.fstat(file.fileno()).st_size - _CRC_BYTES) != file.read():
                return None
        array = np.load(path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):
        return None
    path.touch()
    return StoredArray(path, array.dtype, array.offset, array.shape)


def store(path: Path, array: np.ndarray) -> StoredArray:
    """Writes `array`. The file appears whole or not at all."""
    with private_output(path) as draft, draft.open("r+b") as file:
        np.save(file, np.ascontiguousarray(array))
        size = file.tell()
        file.seek(0)
        file.write(_crc(file, size))
    return StoredArray(path, array.dtype, size - array.nbytes, array.shape)


def _crc(file: BinaryIO, size: int) -> bytes:
    crc = 0
    for start in range(0, size, _CHUNK):
        crc = zlib.crc32(file.read(min(_CHUNK, size - start)), crc)
    return crc.to_bytes(_CRC_BYTES)
