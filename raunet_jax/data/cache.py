"""Where work done once per case is kept on disk, under a key made of all that it used."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from raunet_jax.core.errors import InputError
from raunet_jax.io.paths import is_remote
from raunet_jax.io.staging import local_output

_VERSION = 5  # Raise it when reading or preprocessing changes its results.


def cache_folder(setting: str | None) -> Path:
    """This user's own folder in the one that `data.cache` names, which others may share."""
    if setting and is_remote(setting):
        raise InputError("data.cache must be on a disk, not in a bucket: patches are read from it.")
    default = platformdirs.user_cache_path("raunet_jax") / "cases"
    folder = (Path(setting).expanduser() if setting else default) / f"raunet-{os.getuid()}"
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise InputError(
            f"{folder} cannot be made a private folder for copies of the scans ({error.strerror}). "
            "Set data.cache to another."
        ) from error
    return folder


def entry_key(*parts: object) -> str:
    """A file name that changes with each of `parts`."""
    return hashlib.sha256(ascii((_VERSION, *parts)).encode()).hexdigest()[:32]


@contextlib.contextmanager
def private_output(path: Path) -> Iterator[Path]:
    """Like `local_output`, but only this user can read the file."""
    with local_output(path) as draft:
        draft.touch(0o600)
        yield draft
