"""Work done once per case, in parallel, and kept on disk under a key made of all that it used."""

import hashlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import grain
import platformdirs

from raunet_jax.classes import ClassTable
from raunet_jax.data.case import Case
from raunet_jax.errors import InputError
from raunet_jax.io.paths import is_remote
from raunet_jax.progress import progress_bar

T = TypeVar("T")
R = TypeVar("R")

_VERSION = 3  # Raise it when reading or preprocessing changes its results.


def cache_folder(setting: str | None) -> Path:
    """The folder that `data.cache` names. It holds copies of scans, so a new one is private."""
    if setting and is_remote(setting):
        raise InputError("data.cache must be on a disk, not in a bucket: patches are read from it.")
    default = platformdirs.user_cache_path("raunet_jax") / "cases"
    folder = Path(setting).expanduser() if setting else default
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def entry_key(case: Case, classes: ClassTable, *settings: object) -> str:
    """Changes with the case's files, the meaning of their labels, and `settings`."""
    parts = (_VERSION, case.stamp(), classes.values, classes.ignore, classes.segment_order)
    return hashlib.sha256(ascii((*parts, classes.background, settings)).encode()).hexdigest()[:32]


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def map_cases(work: Callable[[T], R], cases: Sequence[T], title: str, threads: int = 8) -> list[R]:
    """`work` of each case, in order, with a progress bar. Each thread may hold a whole scan."""
    if not cases:
        return []
    threads = min(threads, usable_cores())
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    results = []
    with progress_bar(title, len(cases)) as advance:
        work_all = grain.MapDataset.source(cases).map(work)
        for result in work_all.to_iter_dataset(options, allow_nones=True):
            results.append(result)
            advance()
    return results
