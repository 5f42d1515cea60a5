"""Turning what a command raises into one message and an exit status."""

import argparse
import logging
import os
import sys
import traceback
from collections.abc import Callable

from raunet_jax.core.errors import InputError, RunError, Stopped
from raunet_jax.ops.cpu.huge_pages import restart_with_huge_pages

_OUT_OF_MEMORY = (
    "error: out of memory. To train, set train.remat=true, or start a new run with a lower "
    "train.batch_size or patches.size. To validate or predict, lower predict.window."
)


def execute(run: Callable[[argparse.Namespace], None], args: argparse.Namespace) -> int:
    """Runs a command, and returns its exit status."""
    restart_with_huge_pages()
    _mute_unfinished_transfers()
    try:
        run(args)
    except Stopped as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.number
    except KeyboardInterrupt:
        status = 130
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        status = 1
    except Exception as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            print(_OUT_OF_MEMORY, file=sys.stderr)
        else:
            traceback.print_exc()
        status = 1
    else:
        return 0
    if getattr(args, "distributed", False):  # An orderly exit would wait for the other hosts.
        sys.stderr.flush()
        os._exit(status)
    return status


def _mute_unfinished_transfers() -> None:
    """When a checkpoint fails, each of Orbax's other transfers would print a traceback."""

    def report(event: "sys.UnraisableHookArgs") -> None:
        if str(event.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(event)

    sys.unraisablehook = report
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
