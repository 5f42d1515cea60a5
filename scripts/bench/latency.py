"""What has no peer: how soon whole commands answer."""

import json
import shutil
import subprocess
import sys
import time
from argparse import Namespace

from bench.harness import Side

_SMALL = [
    "data={phantoms: {kind: renal, count: 12, shape: [48,48,32]}}",
    *("train.steps=120", "train.validate_every=60", "train.checkpoint_every=20"),
    *("train.log_every=10", "predict.window=null"),
]


def report(args: Namespace) -> None:
    """Prints a table of whole commands."""
    with Side("inputs.ct", args) as side:
        side.run()
    run, small = args.folder / "latency", args.folder / "small.nii.gz"
    make = "from raunet_jax import io; from raunet_jax.data.phantoms import phantom"
    _time("-c", f"{make}; io.write_image({str(small)!r}, phantom('renal', (61, 70, 43), 1)[0])")
    predict = ["predict", "--model", run, "--output", args.folder / "latency_masks", "--input"]
    commands = {
        "`--help`": ["--help"],
        "a config error": ["train", "--config", "demo_renal", "--set", "train.step=1"],
        "`train`, 120 steps": [
            "train",
            "--config",
            "demo_renal",
            "--workdir",
            run,
            "--set",
            *_SMALL,
        ],
        "`predict`, 61x70x43": [*predict, small],
        "`predict --planning`, the large CT": [
            *predict,
            args.folder / "ct/0/ct.nii.gz",
            "--planning",
        ],
        "`export`": ["export", "--model", run, "--output", args.folder / "latency_bundle"],
    }
    print("\n| command | seconds |\n|---|---|")
    for title, words in commands.items():
        seconds = _time("-m", "raunet_jax", *words, fails="error" in title)
        print(f"| {title} | {seconds:.2f} |", flush=True)
    code = f"from raunet_jax import api; api.open_model({str(run)!r}).segment({str(small)!r})"
    print(f"| the small `predict` from Python, with imports | {_time('-c', code):.2f} |")

    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    times = {row["step"]: 10 * row["seconds_per_step"] for row in rows if "loss" in row}
    for title, steps in {"nothing": (40, 100), "a checkpoint": (50, 110)}.items():
        print(f"| ten of its steps, after {title} | {sum(times[s] for s in steps) / 2:.2f} |")
    shutil.rmtree(run / "checkpoints/120")
    seconds = _time("-m", "raunet_jax", "train", "--workdir", run)
    print(f"| `train`, resumed for its last 20 steps and a validation | {seconds:.2f} |")


def _time(*words: object, fails: bool = False) -> float:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    if bool(done.returncode) != fails:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - began
