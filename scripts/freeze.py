"""Makes the small runs and bundles that every later release is tested to open.

Usage: python scripts/freeze.py tests/runs/frozen/format1

Run it with the release itself installed. It uses only what the manual shows, and the phantoms.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
from flax import traverse_util

from raunet_jax import api, io, models
from raunet_jax.data.phantoms import phantom

SHARED = {
    "optimiser": {"learning_rate": 3e-2, "warmup_steps": 3},
    "train": {"steps": 80, "batch_size": 4, "log_every": 5, "validate_every": 40},
}
VOLUMES = SHARED | {
    "data": {
        "root": "data",
        "images": "{group}/ct.nii.gz",
        "labels": "{group}/seg.nii.gz",
        "classes": {"background": 0, "kidney": 10, "vessel": [20, 30, 40], "mass": 50},
        "split": {"validation": ["case3"]},
    },
    "model": {"name": "resunet", "widths": [4, 6], "depth": 1},
    "preprocess": {"spacing": [7, 7, 9]},
    "patches": {"size": [12, 12, 9], "sampling": "classes"},
    "augment": {"intensity_share": 0},
    "loss": {"entropy": {"sigmas": [1, 2]}},
    "optimiser": SHARED["optimiser"] | {"average": 0.9, "clip_norm": 2},
    "predict": {"overlap": 0.25, "min_size": 1000},
    "scores": {"regions": {"organ": ["kidney", "mass"]}, "tolerance": 5},
}
FRAMES = SHARED | {
    "data": {
        "root": "data",
        "images": "{group}/images/{name}.png",
        "labels": "{group}/masks/{name}.png",
        "classes": {"background": 0, "instrument": 255},
        "split": {"validation": ["case3"]},
    },
    "model": {
        "name": "unet",
        "widths": [4, 8],
        "depth": 1,
        "strided": True,
        "deep_supervision": True,
    },
    "preprocess": {"size": [24, 32]},
    "augment": {"mirror": [0, 1], "spatial_share": 0},
    "predict": {"mirror": True},
}
NETWORKS = {
    "raunet": (models.RAUNet(11), 2),
    "raunet_project": (models.RAUNet(11, project=True), 2),
    "raunet_gau": (models.RAUNet(11, attention="gau"), 2),
    "raunet_none": (models.RAUNet(11, attention="none"), 2),
    "ternausnet": (models.TernausNet(11), 2),
    "unet": (models.UNet(11, widths=(8, 16)), 2),
    "resunet_aam": (models.ResUNet(11, widths=(8, 16), attention="aam"), 3),
}


def write_cases(task: str) -> Path:
    """Writes four labelled phantoms under `data`, and returns the image that is validated on."""
    for number in range(4):
        folder = Path("data", f"case{number}")
        if task == "volumes":
            scan, labels = phantom("renal", (20, 20, 16), number)
            image, label, values = folder / "ct.nii.gz", folder / "seg.nii.gz", 10 * labels
        else:
            scan, labels = phantom("instruments", (30, 44), number)
            image, label = folder / "images/0.png", folder / "masks/0.png"
            values = np.uint8(255 * (labels > 0))
        io.write_image(image, scan)
        io.write_image(label, type(scan)(values[..., None], scan.geometry))
    return image


def train_until_stopped(run: Path) -> None:
    """Sends SIGTERM to a trainer once it has validated for the first time."""
    command = ["-m", "raunet_jax.train", "--config", "config.yaml", "--workdir", run]
    trainer, metrics = subprocess.Popen([sys.executable, *command]), run / "metrics.jsonl"
    while not (metrics.exists() and "validation" in metrics.read_text()):
        time.sleep(0.001)
    trainer.send_signal(signal.SIGTERM)
    if trainer.wait() != 128 + signal.SIGTERM:
        sys.exit("The run finished before it was stopped. Try again.")


def remove_traces_of_this_machine(run: Path) -> None:
    """Makes paths relative, and drops the host's name, the lock and the large report."""
    record = json.loads((run / "run.json").read_text())
    record["config"]["data"]["root"] = "data"
    (run / "run.json").write_text(json.dumps(record, indent=1))
    (events,) = (run / "tensorboard").iterdir()
    events.rename(events.with_name("events.out.tfevents.0"))
    for note in run.rglob("commit_success.txt"):
        note.write_text(note.read_text().replace(f"{Path.cwd()}/", ""))
    for name in (".lock", "report.html"):
        (run / name).unlink(missing_ok=True)


def freeze(task: str, config: dict) -> None:
    """Fills the working directory with data, two runs, a bundle and what each predicts."""
    image = write_cases(task)
    Path("config.yaml").write_text(json.dumps(config, indent=1))
    api.train("config.yaml", "finished")
    train_until_stopped(Path("interrupted"))
    api.export("finished", "bundle")
    expected = {}
    for name in ("finished", "interrupted", "bundle"):
        model = api.open_model(name)
        expected[f"{name}/mask"] = model.segment(image).mask
        expected[f"{name}/probabilities"] = model.segment(image, probabilities=True).probabilities
    np.savez_compressed("expected.npz", **expected)
    for run in ("finished", "interrupted"):
        remove_traces_of_this_machine(Path(run))


def variable_shapes(network: nn.Module, rank: int) -> dict[str, str]:
    """The shape of each variable, by its path."""
    images = np.zeros((1, *[32] * rank, 3), np.float32)
    variables = jax.eval_shape(network.init, jax.random.key(0), images)
    leaves = traverse_util.flatten_dict(variables, sep="/")
    return {name: "x".join(map(str, leaf.shape)) for name, leaf in sorted(leaves.items())}


if __name__ == "__main__":
    output = Path(sys.argv[1]).resolve()
    output.mkdir(parents=True)
    for task, config in {"volumes": VOLUMES, "frames": FRAMES}.items():
        (output / task).mkdir()
        os.chdir(output / task)
        freeze(task, config)
    shapes = {name: variable_shapes(*each) for name, each in NETWORKS.items()}
    (output / "variables.json").write_text(json.dumps(shapes, indent=0))
