"""`raunet train` in a process of its own, watched and disturbed as a plan says.

- `record`: a file that gets a hash of every sample, by its index.
- `signal`: `[step, name]`. The process sends itself that signal before it takes that step.
- `kill_saving`: it is killed once the checkpoint of that step is partly written.
- `poison`: the steps at which the images are NaN.
- `disk_full`: from that step on, no file may grow past 2 kB.
- `reader_dies`: reading the batch of that step fails.
- `bucket`: `gs://x` is the folder `/x`, seen through cached listings.
- `command`: in place of `train`.
"""

import gc
import hashlib
import json
import multiprocessing
import os
import resource
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from buckets import mount_caching_bucket
from samples import simplify_raunet

from raunet_jax.cli.main import main
from raunet_jax.config import load_config
from raunet_jax.data import sampling
from raunet_jax.runs import lock

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [__name__, "tensorboardX", "raunet_jax.evaluation.report.charts", "raunet_jax.models.raunet"]
)


class Trainer:
    """A running trainer. It is forked from a process that has done the slow imports, and no more.

    With `fresh` it is a new interpreter, which also ends as one does.
    """

    def __init__(self, plan, arguments, devices, fresh=False):
        ours, theirs = _FORKS.Pipe(duplex=False)
        job = theirs, plan, list(map(str, arguments)), devices
        self._process = _FORKS.Process(target=_in_new_interpreter if fresh else _in_fork, args=job)
        self._process.start()
        theirs.close()
        self._printed = ThreadPoolExecutor(1).submit(_read_all, ours)
        self.kill, self.is_alive = self._process.kill, self._process.is_alive

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def wait(self, timeout):
        """Its exit status, and all that it printed."""
        printed = self._printed.result(timeout)
        self._process.join()
        return self._process.exitcode, printed


def _read_all(pipe):
    with pipe, open(pipe.fileno(), closefd=False) as file:
        return file.read()


def _print_to(pipe):
    for stream in (sys.stdout, sys.stderr):
        os.dup2(pipe.fileno(), stream.fileno())


def _in_new_interpreter(pipe, *job):
    _print_to(pipe)
    os.execv(sys.executable, [sys.executable, __file__, json.dumps(job)])


def _in_fork(pipe, *job):
    _print_to(pipe)
    sys.stdout = sys.stderr = os.fdopen(1, "w", buffering=1)  # The old ones think they can seek.
    status = _train(*job)
    jax.distributed.shutdown()  # A fork skips JAX's exit handler, which does this.
    sys.exit(status)


def _train(plan, arguments, devices):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    _disturb(plan, Path(arguments[arguments.index("--workdir") + 1], "checkpoints"))
    if load_config(arguments[1]).model.name == "raunet":
        simplify_raunet(setattr)
    gc.disable()  # Tracing makes many objects, and this process is short.
    return main([plan.get("command", "train"), *arguments])


def _disturb(plan, checkpoints):
    batches, read_batch = sampling.batches, sampling.read_batch

    def kill_while_saving():
        while not any(checkpoints.glob(f"{plan['kill_saving']}/*/*")):
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGKILL)

    def failing_read(*args):
        if args[-1] + 1 == plan.get("reader_dies"):
            raise OSError("the disk has gone")
        return read_batch(*args)

    def watched(stream, size, places, steps):
        for step, batch in enumerate(batches(stream, size, places, steps), steps.start + 1):
            if "record" in plan:
                with open(plan["record"], "a") as file:
                    for i, index in enumerate(batch["index"]):
                        content = b"".join(batch[key][i].tobytes() for key in sorted(batch))
                        print(index, hashlib.sha256(content).hexdigest(), file=file)
            if step == plan.get("signal", [0])[0]:
                os.kill(os.getpid(), signal.Signals[plan["signal"][1]])
            if step in plan.get("poison", ()):
                batch["image"][0] = np.nan
            if step == plan.get("disk_full"):
                resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
            yield batch

    sampling.batches, sampling.read_batch = watched, failing_read
    if "bucket" in plan:
        os.environ["EPATH_USE_TF"], lock._LEASE_SECONDS = "false", 0.9
        mount_caching_bucket(setattr)
    if "kill_saving" in plan:
        threading.Thread(target=kill_while_saving, daemon=True).start()


if __name__ == "__main__":
    sys.exit(_train(*json.loads(sys.argv[1])))
