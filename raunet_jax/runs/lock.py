"""Keeping a second trainer out of a run folder."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io.paths import is_remote
from raunet_jax.runs.listings import forget_listings

FILE = ".lock"

_LEASE_SECONDS = 90.0


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    """Holds `folder`. A lock on a disk ends with its process; one in a bucket soon after."""
    busy = f"{folder} is in use by another trainer. Wait for it, or choose another --workdir."
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        if is_remote(folder):
            stack.enter_context(_lease(folder / FILE, busy))
        else:
            try:
                stack.enter_context(filelock.FileLock(folder / FILE, blocking=False))
            except filelock.Timeout as error:
                raise InputError(busy) from error
        yield


@contextlib.contextmanager
def _lease(path: epath.Path, busy: str) -> Iterator[None]:
    """A bucket has no locks. The holder keeps rewriting a file, and a newcomer watches it."""

    def read() -> str:
        forget_listings(path)
        return path.read_text() if path.exists() else ""

    if seen := read():
        for _ in range(9):
            time.sleep(_LEASE_SECONDS / 9)
            if read() not in (seen, ""):
                raise InputError(busy)
    path.write_text(token := uuid.uuid4().hex)
    time.sleep(_LEASE_SECONDS / 30)  # Of two that came at once, the later write wins.
    if read() != token:
        raise InputError(busy)
    released = threading.Event()

    def renew() -> None:
        while not released.wait(_LEASE_SECONDS / 6):
            with contextlib.suppress(OSError):
                path.write_text(uuid.uuid4().hex)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        path.unlink(missing_ok=True)
