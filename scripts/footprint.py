"""Measures the time and peak memory of check, caching and predict on full-size synthetic CT.

Each command runs in a process of its own. Caching is measured as a run of one step.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from raunet_jax import io
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.phantoms import phantom


def write_scans(folder: Path) -> None:
    """A labelled scan of 512x512x300, and an image of 512x512x1000, at the paper's spacing."""
    scan, labels = phantom("renal", (512, 512, 300), 0)
    affine = np.diag([0.757, 0.757, 0.906, 1])
    long = np.concatenate([scan.array] * 3 + [scan.array[:, :, :100]], 2)
    for name, array in {"300": scan.array, "labels": labels[..., None], "1000": long}.items():
        io.write_image(folder / f"{name}.nii.gz", Scan(array, Geometry(array.shape[:3], affine)))


def measure(title: str, *arguments: object) -> None:
    """Prints the wall time and the peak resident memory of one command."""
    began = time.monotonic()
    command = [sys.executable, "-m", "raunet_jax", *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    seconds = time.monotonic() - began
    print(f"| {title} | {seconds:.0f} s | {usage.ru_maxrss / 2**20:.2f} GiB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, nargs="+", default=[2, 20], help="data set sizes")
    parser.add_argument("--slices", nargs="*", choices=["300", "1000"], default=["300", "1000"])
    parser.add_argument("--set", nargs="+", default=[], help="changes to resunet_renal")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # Linux starts a child's peak at its parent's, so this process has to stay small.
        if not (writer := os.fork()):
            write_scans(folder)
            os._exit(0)
        os.waitpid(writer, 0)
        for count in args.scans:
            root = folder / f"data{count}"
            for i in range(count):
                (root / str(i)).mkdir(parents=True)
                os.link(folder / "300.nii.gz", root / f"{i}/ct.nii.gz")
                os.link(folder / "labels.nii.gz", root / f"{i}/labels.nii.gz")
            settings = [
                *("--config", "resunet_renal", "--set", f"data.root={root}"),
                *("data.images={name}/ct.nii.gz", "data.labels={name}/labels.nii.gz"),
                *(f"data.cache={root}.cache", "data.split.validation=[]"),
                *("train.steps=1", "train.batch_size=2", *args.set),
            ]
            measure(f"check, {count} scans", "check", "--sheet", folder / "sheet.png", *settings)
            run = folder / f"run{count}"
            measure(f"caching, {count} scans", "train", "--workdir", run, *settings)
        for slices in args.slices:
            files = "--input", folder / f"{slices}.nii.gz", "--output", folder / "masks"
            measure(f"predict, 512x512x{slices}", "predict", "--model", run, *files)


if __name__ == "__main__":
    main()
