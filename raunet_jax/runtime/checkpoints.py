"""Checkpoints: trees of arrays saved by Orbax, numbered by step, and verified when read.

`<folder>/<step>/state` is an ordinary Orbax checkpoint. `<folder>/<step>/record.json`, which holds
its checksum, is written last and removed first: a step without one does not exist.
"""

import contextlib
import json
import tempfile
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from flax import traverse_util

from raunet_jax.core.errors import InputError, RunError
from raunet_jax.core.pytrees import PyTree, flatten
from raunet_jax.io.paths import is_remote
from raunet_jax.io.staging import local_output, utf8_alias
from raunet_jax.runtime.hosts import host_index
from raunet_jax.runtime.progress import console

_RECORD = "record.json"


class Checkpoint(NamedTuple):
    """The arrays that were saved after `step`, and the notes that were saved with them."""

    step: int
    arrays: dict[str, PyTree]
    notes: dict[str, Any]


class _DamagedError(InputError):
    def __init__(self, source: epath.Path, cause: str) -> None:
        super().__init__(f"The checkpoint {source} is damaged ({cause}). Restore it from a copy.")
        self.source, self.cause = source, cause


class Checkpoints:
    """The checkpoints in one folder, of which the newest `keep` are kept, or with 0 all."""

    def __init__(self, folder: epath.PathLike, keep: int = 1) -> None:
        self.folder, self._keep = epath.Path(folder), keep

    def steps(self) -> list[int]:
        """The complete checkpoints, oldest first."""
        found = self.folder.iterdir() if self.folder.exists() else []
        return sorted(int(p.name) for p in found if p.name.isdecimal() and (p / _RECORD).exists())

    def save(self, step: int, tree: PyTree, **notes: Any) -> None:
        """Writes NumPy arrays, and `notes` that suit JSON, then removes the surplus."""
        target, leaves = self.folder / str(step), flatten(tree)
        nested = traverse_util.unflatten_dict(jax.tree.map(np.asarray, leaves), sep="/")
        try:
            self._remove(target)
            target.mkdir(parents=True, exist_ok=True)
            with _staged(target / "state", upload=True) as local:
                _orbax().save(local, nested)
            with local_output(target / _RECORD) as draft:
                draft.write_text(json.dumps({"checksum": checksum(tree), **notes}))
            kept = [each for each in self.steps() if each <= step][-self._keep :]
            for other in list(self.folder.iterdir()):
                if other.name.isdecimal() and int(other.name) not in kept:
                    self._remove(other)
        except Exception as error:  # Orbax's storage layer reports a full disk as a ValueError.
            raise RunError(
                f"The checkpoint {target} could not be written: {_first_line(error)}. Check the "
                "free space there, and run the same command to resume."
            ) from error

    def newest(self) -> Checkpoint | None:
        """The newest checkpoint that is not damaged; `None` if there is none.

        Raises:
          InputError: if there are checkpoints, and all are damaged.
        """
        steps = self.steps()
        for step in reversed(steps):
            try:
                return self.read(step)
            except _DamagedError as error:
                console.print(f"Passing over the damaged checkpoint {error.source}: {error.cause}")
        if steps:
            raise InputError(
                f"Every checkpoint in {self.folder} is damaged. Restore it from a copy."
            )
        return None

    def read(self, step: int) -> Checkpoint:
        """The checkpoint of `step`.

        Raises:
          InputError: if it is missing or damaged.
        """
        source = self.folder / str(step)
        if not (source / _RECORD).exists():
            raise InputError(f"{source} is no checkpoint. Those there are of steps {self.steps()}.")
        record = (source / _RECORD).read_bytes()
        with _staged(source / "state", upload=False) as local:
            try:
                notes, tree = json.loads(record), _orbax().restore(local)
                if checksum(tree) != notes.pop("checksum"):
                    raise ValueError("its checksum is wrong")
            except (MemoryError, PermissionError):
                raise
            except Exception as error:  # Damage can surface from any layer under Orbax.
                raise _DamagedError(source, _first_line(error)) from error
        return Checkpoint(step, tree, notes)

    def _remove(self, step_folder: epath.Path) -> None:
        (step_folder / _RECORD).unlink(missing_ok=True)
        if step_folder.exists():
            step_folder.rmtree()


class BackgroundSaver:
    """Saves one checkpoint at a time on a thread. A failure is raised by the next call."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._pending: list[Future] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._thread.shutdown()
        if error_type is None:
            self.check()

    def save(self, checkpoints: Checkpoints, step: int, tree: PyTree, **notes: Any) -> None:
        """Starts `checkpoints.save`. It waits if two saves are under way already."""
        while len(self._pending) >= 2:
            self._pending.pop(0).result()
        self._pending.append(self._thread.submit(checkpoints.save, step, tree, **notes))

    def check(self, *, wait: bool = False) -> None:
        """Raises the error of a save that has failed. With `wait`, all of them finish first."""
        while self._pending and (wait or self._pending[0].done()):
            self._pending.pop(0).result()


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]


def checksum(tree: PyTree) -> int:
    """The CRC-32 of a tree's paths and arrays."""
    total = 0
    for name, leaf in sorted(flatten(tree).items()):
        total = zlib.crc32(np.ascontiguousarray(leaf).data, zlib.crc32(name.encode(), total))
    return total


def _orbax() -> ocp.Checkpointer:
    """Every host holds the whole state, so one reads or writes it without waiting for others.

    Orbax's `v1` functions cannot: each save waits for all hosts, whatever its options say.
    """
    host = host_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=host, active_processes={host}, barrier_sync_key_prefix=f"host{host}"
    )
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


@contextlib.contextmanager
def _staged(folder: epath.Path, upload: bool) -> Iterator[epath.Path]:
    """`folder`, or a local stand-in for one in a bucket, copied there or from there."""
    if not is_remote(folder):
        yield utf8_alias(folder.resolve())
        return
    with tempfile.TemporaryDirectory() as scratch:
        local = epath.Path(scratch) / folder.name
        if not upload and folder.exists():
            _copy_tree(folder, local)
        yield local
        if upload:
            _copy_tree(local, folder)


def _copy_tree(source: epath.Path, target: epath.Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for child in source.iterdir():
        if child.is_dir():
            _copy_tree(child, target / child.name)
        else:
            child.copy(target / child.name, overwrite=True)
