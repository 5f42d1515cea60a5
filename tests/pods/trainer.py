"""`raunet train` in a process of its own, watched and disturbed as its first argument says.

- `record`: a file that gets a hash of every sample, by its index.
- `signal`: `[step, name]`. The process sends itself that signal before it takes that step.
- `kill_saving`: it is killed once the checkpoint of that step is partly written.
- `poison`: the steps at which the images are NaN.
- `disk_full`: from that step on, no file may grow past 2 kB.
- `reader_dies`: reading the batch of that step fails.
"""

import gc
import hashlib
import json
import os
import resource
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
from samples import simplify_raunet

from raunet_jax.__main__ import main
from raunet_jax.config import load_config
from raunet_jax.data import sampling
from raunet_jax.experiment import run

plan, arguments = json.loads(sys.argv[1]), sys.argv[2:]
checkpoints = Path(arguments[arguments.index("--workdir") + 1], "checkpoints")
batches, read_batch = run.batches, sampling.read_batch


def wait_for(pattern):
    while not any(checkpoints.glob(pattern)):
        time.sleep(0.001)


def kill_while_saving():
    wait_for(f"{plan['kill_saving']}/*/*")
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


run.batches, sampling.read_batch = watched, failing_read
if load_config(arguments[1]).model.name == "raunet":
    simplify_raunet(setattr)
gc.disable()  # Tracing makes many objects, and this process is short.
if "kill_saving" in plan:
    threading.Thread(target=kill_while_saving, daemon=True).start()
sys.exit(main(["train", *arguments]))
