"""Where outputs wait until all of an input's are written, and how they then take their places."""

import contextlib
import os
import shutil
import socket
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock
from etils import epath

from raunet_jax.io.paths import is_remote
from raunet_jax.runtime.threads import map_ahead

Move = tuple[epath.Path, epath.Path]

_LOCK, _DRAFTS = ".raunet_lock", ".raunet_drafts"
_IDLE_SECONDS = 24 * 3600


def locked(folder: epath.Path) -> contextlib.AbstractContextManager[object]:
    """Keeps other processes from changing the outputs in `folder`. A bucket has no locks."""
    if is_remote(folder):
        return contextlib.nullcontext()
    return filelock.FileLock(folder / _LOCK, poll_interval=0.005)


@contextlib.contextmanager
def draft_folder(output: epath.Path) -> Iterator[epath.Path]:
    """A hidden folder for this process, on the disk of `output`. Those of killed ones go first."""
    if is_remote(output):
        with tempfile.TemporaryDirectory() as local:
            yield epath.Path(local)
        return
    output.mkdir(parents=True, exist_ok=True)
    ours = f"{_DRAFTS}.{socket.gethostname()}@"
    folder = Path(output, ours + uuid.uuid4().hex)
    with contextlib.ExitStack() as stack:
        with locked(output):
            for other in Path(output).glob(f"{_DRAFTS}.*"):
                with contextlib.suppress(OSError):  # As `filelock.Timeout` is.
                    # On some shared disks, a lock is seen only by the host that holds it.
                    if other.name.startswith(ours) or _is_idle(other):
                        with filelock.FileLock(other / _LOCK, blocking=False):
                            shutil.rmtree(other, ignore_errors=True)
            folder.mkdir()
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.enter_context(filelock.FileLock(folder / _LOCK))
        yield epath.Path(folder)


def _is_idle(folder: Path) -> bool:
    changed = max(path.stat().st_mtime for path in [folder, *folder.glob("*"), *folder.glob("*/*")])
    return time.time() - changed > _IDLE_SECONDS


def move_together(*steps: Sequence[Move]) -> None:
    """Makes the moves of each step in turn. If one fails, all are undone.

    Nothing may be where a file is moved to.
    """
    done: list[Move] = []

    def move(pair: Move) -> None:
        _move(*pair)
        done.append(pair)

    try:
        for moves in steps:
            for folder in {target.parent for _, target in moves}:
                folder.mkdir(parents=True, exist_ok=True)
            remote = bool(moves) and any(map(is_remote, moves[0]))
            list((map_ahead if remote else map)(move, moves))
    except BaseException:
        # If undoing fails too it stops there, so that old files never join new ones.
        for source, target in reversed(done):
            _move(target, source)
        raise


def _move(source: epath.Path, target: epath.Path) -> None:
    if is_remote(source) or is_remote(target):
        source.copy(target, overwrite=True)
        source.unlink()
    else:
        shutil.move(os.fspath(source), os.fspath(target))
