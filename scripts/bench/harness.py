"""One side of a comparison, in a process of its own."""

import importlib
import multiprocessing
import resource
import sys
import time
from argparse import Namespace
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Self


class Timing(NamedTuple):
    """One call. `peak` is the process's, in bytes: on the GPU if it used one."""

    seconds: float
    peak: int
    note: Any


class Side:
    """`work` names a generator function. It sets up, yields, and then yields after each call.

    What it yields after a call is a note for the table.
    """

    def __init__(self, work: str, args: Namespace) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(work, args, theirs))
        self._process.start()
        theirs.close()
        self._ready = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pipe.close()
        self._process.join()

    def wait(self) -> None:
        """Returns once it has set up."""
        if not self._ready:
            self._pipe.recv()
            self._ready = True

    def run(self) -> Timing:
        """Times one call."""
        self.wait()
        self._pipe.send(None)
        return self._pipe.recv()


def _serve(work: str, args: Namespace, pipe: Connection) -> None:
    module, name = work.split(".")
    calls = getattr(importlib.import_module(f"bench.{module}"), name)(args)
    pipe.send(next(calls))
    while True:
        try:
            pipe.recv()
        except EOFError:
            return
        began = time.perf_counter()
        note = next(calls)
        pipe.send(Timing(time.perf_counter() - began, _peak(module), note))


def _peak(module: str) -> int:
    on_device = 0
    if module == "ours" and "jax" in sys.modules:
        stats = sys.modules["jax"].local_devices()[0].memory_stats() or {}
        on_device = stats.get("peak_bytes_in_use", 0)
    elif module == "peers" and sys.modules["torch"].cuda.is_initialized():
        on_device = sys.modules["torch"].cuda.max_memory_allocated()
    on_host = max(resource.getrusage(who).ru_maxrss for who in (0, resource.RUSAGE_CHILDREN))
    return on_device or on_host * (1 if sys.platform == "darwin" else 1024)
