"""Handing back the memory that the compiler has finished with.

glibc keeps it, and a large step's gigabyte of it would add to the peak of the whole run.
"""

import ctypes
import functools
import os
import platform

import jax

_LONG_SECONDS = 2


@functools.cache
def trim_after_compiling() -> None:
    """From now on, does so after each long compilation, unless glibc was told what to keep."""

    def trim(event: str, duration_secs: float, **_: str | int) -> None:
        if event.endswith("/backend_compile_duration") and duration_secs > _LONG_SECONDS:
            ctypes.CDLL(None).malloc_trim(0)

    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        jax.monitoring.register_event_duration_secs_listener(trim)
