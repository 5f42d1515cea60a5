"""Arrays in `.npy` files, mapped afresh for each read so that their pages do not pile up."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raunet_jax.io.staging import local_output


@dataclass(frozen=True)
class StoredArray:
    """A file whose header has been read."""

    path: Path
    dtype: np.dtype
    offset: int
    shape: tuple[int, ...]

    def open(self) -> np.ndarray:
        """Maps the file. Its pages leave the process when the array is dropped."""
        return np.memmap(self.path, self.dtype, "r", self.offset, self.shape)


def find(path: Path) -> StoredArray | None:
    """The array at `path`, unless it is missing or cut short."""
    try:
        array = np.load(path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):
        return None
    return StoredArray(path, array.dtype, array.offset, array.shape)


def store(path: Path, array: np.ndarray) -> StoredArray:
    """Writes `array`. The file appears whole or not at all."""
    with local_output(path) as draft:
        np.save(draft, np.ascontiguousarray(array))
    return StoredArray(path, array.dtype, path.stat().st_size - array.nbytes, array.shape)
