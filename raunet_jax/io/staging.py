"""Local files for libraries that know nothing of buckets or of half-written outputs."""

import atexit
import contextlib
import functools
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io import paths

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
"""What Python puts in a name for a byte that is not UTF-8, as accents in Latin-1 are not."""


@contextlib.contextmanager
def local_input(path: epath.PathLike) -> Iterator[Path]:
    """`path` itself, or a stand-in for all its files if it is in a bucket or ITK cannot name it."""
    if not paths.user_path(path).exists():
        raise FileNotFoundError(path)
    remote, unnameable = paths.is_remote(path), _aborts_itk(path)
    if not (remote or unnameable):
        yield Path(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        for file in paths.files_of(path):
            copy = _mirror(folder, file)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if remote:
                file.copy(copy)
            else:
                copy.symlink_to(os.path.abspath(file))
        local = _mirror(folder, path)
        if unnameable:
            renamed = local.rename(local.with_name(uuid.uuid4().hex + paths.suffix(path)))
            local = Path(utf8_alias(renamed))
        yield local


@contextlib.contextmanager
def local_output(path: epath.PathLike) -> Iterator[Path]:
    """A file to write, with the suffix of `path`, which becomes `path` only if all goes well."""
    # A video comes here for every frame, and `epath` is slow, so local paths are plain ones.
    name = os.fspath(path)
    remote = paths.is_remote(name)
    target = paths.user_path(name) if remote else Path(name).expanduser()
    folder = Path(tempfile.gettempdir()) if remote else target.parent
    draft = folder / f".{uuid.uuid4().hex}{paths.suffix(name) or target.suffix}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield Path(utf8_alias(draft)) if _aborts_itk(draft) else draft
        if remote:
            epath.Path(draft).copy(target, overwrite=True)
        else:
            draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error}).") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def utf8_alias(path: epath.PathLike) -> epath.Path:
    """`path`, through a link if a folder's name is not UTF-8, which C++ libraries insist on."""
    if paths.is_remote(path):
        return epath.Path(path)
    parts = Path(path).absolute().parts
    ends = [i + 1 for i, part in enumerate(parts) if _ESCAPED_BYTE.search(part)]
    if not ends:
        return epath.Path(path)
    return epath.Path(_link(Path(*parts[: ends[-1]])), *parts[ends[-1] :])


@functools.cache
def _link(target: Path) -> Path:
    """A link that lasts as long as the process."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (link := Path(folder, "link")).symlink_to(target)
    return link


def _aborts_itk(path: epath.PathLike) -> bool:
    """SimpleITK ends the process when it is given a name that is not UTF-8."""
    name = os.fspath(path)
    return bool(_ESCAPED_BYTE.search(name)) and paths.suffix(name) in paths.NRRD + paths.METAIMAGE


def _mirror(folder: str, path: epath.PathLike) -> Path:
    """Keeps the whole path, so that a header still finds data that it names by a relative one."""
    whole = os.fspath(paths.resolved(path))
    return Path(folder, os.path.normpath("/" + whole.split("://")[-1]).lstrip("/"))
