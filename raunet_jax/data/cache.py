"""Where work done once per case is kept on disk, under a key made of all that it used."""

import hashlib
from pathlib import Path

import platformdirs

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.data.case import Case
from raunet_jax.io.paths import is_remote

_VERSION = 4  # Raise it when reading or preprocessing changes its results.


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
