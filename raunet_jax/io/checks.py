"""The refusals that all formats share. `name` is always the file as the user knows it."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from raunet_jax.core.errors import InputError

MAX_VOXELS = 2**31
"""The most values, over all channels, that a scan may hold: 8192 slices of 512x512."""


@contextlib.contextmanager
def decoding(name: str) -> Iterator[None]:
    """Turns whatever a decoder raises into an `InputError`; decoders share no base error."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{name}: no such file or folder.") from error
    except Exception as error:
        lines = str(error).strip().splitlines() or [type(error).__name__]
        detail = lines[-1].strip(" -.")
        raise InputError(
            f"{name}: cannot be read; it may be truncated or damaged ({detail}). "
            "Copy or export it again."
        ) from error


def not_one_scan(name: str, evidence: str) -> InputError:
    """The refusal of a series over time, echoes or gradients."""
    return InputError(
        f"{name}: is a 4D series ({evidence}), not a single scan. Save each volume to a file of "
        "its own; if they are channels of one scan, give `data.images` one pattern per channel."
    )


def volume_shape(name: str, sizes: Sequence[int], channels: int) -> tuple[int, ...]:
    """The three spatial axes of a header's `sizes`, once they are known to be safe to allocate."""
    text = "x".join(map(str, sizes))
    if math.prod(sizes[3:]) > 1:
        raise not_one_scan(name, text)
    if min(sizes) < 1:
        raise InputError(f"{name}: holds no voxels ({text}). Export it again.")
    if math.prod(sizes) * channels > MAX_VOXELS:
        raise InputError(
            f"{name}: its header claims {text} voxels in {channels} channel(s), above the limit "
            f"of {MAX_VOXELS:,}. The header is damaged, or the scan must be cropped."
        )
    return (*sizes, 1, 1)[:3]


def compact_dtype(name: str, stored: np.dtype) -> np.dtype:
    """The type in which voxels are held: integers as stored, in native order; else float32."""
    if stored.kind not in "iuf":
        raise InputError(f"{name}: holds {stored.name} voxels. Export it with real numbers.")
    return np.dtype(np.float32) if stored.kind == "f" else stored.newbyteorder("=")


def check_finite(name: str, array: np.ndarray) -> None:
    """Refuses NaN and infinite values."""
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        count = array.size - np.count_nonzero(np.isfinite(array))
        raise InputError(
            f"{name}: {count:,} voxels are NaN or infinite. Replace them with the background value."
        )


def check_affine(name: str, affine: np.ndarray) -> None:
    """Refuses a matrix that does not place every voxel at a position of its own."""
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(
            f"{name}: its header has no usable spacing and orientation "
            f"({affine[:3].round(3).tolist()}). Export it again."
        )
