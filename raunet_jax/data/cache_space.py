"""The disk space of the case cache: whether there is enough, and freeing what no run is using."""

import contextlib
import re
import shutil
import time
import uuid
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path

import filelock
from rich.filesize import decimal

from raunet_jax.core.errors import InputError
from raunet_jax.data.cache import private_output

_DAY = 24 * 60 * 60
_ARRAY = re.compile(r"[0-9a-f]{32}\.(image|labels|centres|weights)\.npy")


def check_space(cache: Path, sizes: Mapping[Path, int]) -> None:
    """Raises `InputError` unless the disk has room for those of the files that it lacks."""
    needed = sum(size for path, size in sizes.items() if not path.exists())
    if needed > (free := shutil.disk_usage(cache).free):
        raise InputError(
            f"The preprocessed cases need {decimal(needed)} more in {cache}, but {decimal(free)} "
            "is free. Set data.cache to a larger disk, free some with `raunet cache --prune`, or "
            "choose a coarser preprocess.spacing or preprocess.size."
        )


class Claim:
    """Keeps `prune` off some files for as long as this object, and its process, lives."""

    def __init__(self, cache: Path, files: Iterable[Path]) -> None:
        listing = cache / f"{uuid.uuid4().hex}.claim"
        lock = _lock_of(listing)
        lock.acquire()
        weakref.finalize(self, _end_claim, listing, lock)
        with private_output(listing) as draft:
            draft.write_text("\n".join(path.name for path in files))


def size_of(cache: Path) -> int:
    """The bytes in the cache."""
    return sum(size for size, _ in _entries(cache).values())


def prune(cache: Path, days: float = 0) -> int:
    """Deletes what has not been used for `days` and no run claims. Returns the bytes freed."""
    entries, claimed, freed = _entries(cache), _claimed(cache), 0
    for path, (size, idle) in entries.items():
        is_draft = path.name.startswith(".")  # Someone may be writing it.
        if path.name not in claimed and idle >= (_DAY / 24 if is_draft else days * _DAY):
            path.unlink(missing_ok=True)
            freed += size
    return freed


def _entries(cache: Path) -> dict[Path, tuple[int, float]]:
    """Each file's size, and the seconds since it was used."""
    own = [path for path in cache.iterdir() if path.suffix in (".npy", ".json")]
    # The first release kept its arrays one level up, among whatever else the folder held.
    earlier = [path for path in cache.parent.iterdir() if _ARRAY.fullmatch(path.name)]
    entries = {}
    for path in own + earlier:
        with contextlib.suppress(FileNotFoundError):
            if (status := path.stat()).st_uid == cache.stat().st_uid:
                entries[path] = status.st_size, max(0, time.time() - status.st_mtime)
    return entries


def _claimed(cache: Path) -> set[str]:
    """The names of the files in use. The claims of runs that were killed are cleared."""
    names: set[str] = set()
    for listing in cache.glob("*.claim"):
        lock = _lock_of(listing)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            with contextlib.suppress(FileNotFoundError):
                names.update(listing.read_text().splitlines())
        else:
            _end_claim(listing, lock)
    return names


def _lock_of(listing: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(listing.with_suffix(".lock"), mode=0o600, thread_local=False)


def _end_claim(listing: Path, lock: filelock.BaseFileLock) -> None:
    listing.unlink(missing_ok=True)
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)
