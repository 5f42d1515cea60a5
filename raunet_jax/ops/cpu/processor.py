"""What this machine's processor is, as far as XLA's programs depend on it."""

import functools
import os
import pathlib
import sys

import jax


@functools.cache
def _description() -> dict[str, str]:
    """Linux's account of the first core. XLA has oneDNN on no other system."""
    if sys.platform != "linux":
        return {}
    lines = pathlib.Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    return {name.strip(): value for name, _, value in (line.partition(":") for line in lines)}


def has_bfloat16() -> bool:
    """Whether it multiplies bfloat16 itself, as AMD's do since Zen 4, and Xeons with AMX."""
    return "avx512_bf16" in _description().get("flags", "").split()


def identity() -> str:
    """The model of the processor, and all that decides how many threads XLA runs on it.

    oneDNN's scratch memory is sized for both when a program is compiled. XLA aborts if a program
    from the compilation cache has too little, so they have to be part of the cache's key.
    """
    model = [_description().get(name) for name in ("model name", "model", "cache size")]
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else None
    threads = [
        cores,
        *map(os.getenv, ("PJRT_NPROC", "NPROC")),
        len(jax.local_devices(backend="cpu")),
    ]
    return "_".join("".join(filter(str.isalnum, str(each))) for each in model + threads)
