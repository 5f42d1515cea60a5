"""Local files for libraries that know nothing of buckets or of half-written outputs."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io import paths


@contextlib.contextmanager
def local_input(path: epath.PathLike) -> Iterator[Path]:
    """`path` itself, or a temporary copy of all its files if it is in a bucket."""
    if not epath.Path(path).exists():
        raise FileNotFoundError(path)
    if not paths.is_remote(path):
        yield Path(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        for file in paths.files_of(path):
            copy = _mirror(folder, file)
            copy.parent.mkdir(parents=True, exist_ok=True)
            file.copy(copy)
        yield _mirror(folder, path)


@contextlib.contextmanager
def local_output(path: epath.PathLike) -> Iterator[Path]:
    """A file to write, with the suffix of `path`, which becomes `path` only if all goes well."""
    target = epath.Path(path)
    remote = paths.is_remote(target)
    folder = Path(tempfile.gettempdir() if remote else target.parent)
    draft = folder / f".{uuid.uuid4().hex}{paths.suffix(target) or target.suffix}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if remote:
            epath.Path(draft).copy(target, overwrite=True)
        else:
            draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error}).") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _mirror(folder: str, path: epath.PathLike) -> Path:
    """Keeps the whole path, so that a header still finds data that it names by a relative one."""
    return Path(folder, os.path.normpath("/" + os.fspath(path).split("://")[-1]).lstrip("/"))
