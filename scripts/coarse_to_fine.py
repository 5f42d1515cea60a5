"""Measures coarse to fine against all windows for a run on volumes: speed, memory and Dice.

The Dice is of the run's validation cases. The first of them is enlarged for the timings, over the
same millimetres. File to file is reading, segmenting and writing it, with the model open. The whole
command adds starting Python and opening the model. Compiled programs are cached for both.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from raunet_jax import api, io
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.dataset import find_dataset
from raunet_jax.evaluation.measure import measure_cases
from raunet_jax.evaluation.scores import score
from raunet_jax.ops.resample import join, resample_linear, slabs_of
from raunet_jax.runs.loading import find_weights
from raunet_jax.runtime.progress import console

SHAPE = (512, 512, 300)
WAYS = {"all windows": "false", "coarse to fine": "true"}

# Linux starts a child's peak memory at its parent's, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def enlarged(scan: Scan) -> Scan:
    """The same anatomy on a grid of `SHAPE`."""
    grid, image = scan.geometry.canonical(), scan.geometry.to_slices(scan.array)
    source, zoom = image.shape[:-1], np.divide(grid.shape, SHAPE)
    slabs = resample_linear(slabs_of(image, source), source, SHAPE[::-1])
    array = join(slabs, np.empty((*SHAPE[::-1], image.shape[-1]), image.dtype))
    to_source = np.diag([*zoom, 1])
    to_source[:3, 3] = (zoom - 1) / 2
    return Scan(array.swapaxes(0, 2), Geometry(SHAPE, grid.affine @ to_source))


def whole_command(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak GiB of `raunet predict`."""
    command = [sys.executable, "-m", "raunet_jax", "predict", *map(str, arguments)]
    began = time.monotonic()
    peak = subprocess.check_output([sys.executable, "-c", _LAUNCHER, *command])
    return time.monotonic() - began, int(peak) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a finished run whose data is where it was in training")
    parser.add_argument("--repeats", type=int, default=3, help="of file to file, in turns")
    parser.add_argument("--set", nargs="+", default=[], help="such as predict.mirror=true")
    args = parser.parse_args()
    console.quiet = True
    weights = find_weights(args.run)
    spec, record = weights.spec, weights.record
    cases = find_dataset(record.config.data, record.split).validation
    settings = {way: [*args.set, f"predict.coarse_to_fine={on}"] for way, on in WAYS.items()}
    models = {way: api.open_model(args.run, overrides=settings[way]) for way in WAYS}
    rows: dict[str, list[float]] = {}
    for model in models.values():
        measures = measure_cases(model.segmenter, cases, spec.classes, spec.scores, full=False)
        scores = score(measures, spec.classes, spec.scores)
        for name, each in (scores.structures | {"mean": scores.mean}).items():
            rows.setdefault(name, []).append(each.dice)

    seconds: dict[str, list[float]] = {way: [] for way in WAYS}
    with tempfile.TemporaryDirectory() as scratch:
        scan, masks = Path(scratch, "scan.nii.gz"), os.path.join(scratch, "masks")
        io.write_image(scan, enlarged(cases[0].read(spec.classes)[0]))
        for way in [*WAYS] * args.repeats:
            began = time.monotonic()
            models[way].segment_files(scan, masks)
            seconds[way].append(time.monotonic() - began)
        options = ["--model", args.run, "--input", scan, "--output", masks, "--set"]
        commands, peaks = zip(*(whole_command(*options, *settings[w]) for w in WAYS), strict=True)

    print(f"Coarse to fine is {weights.run.read_trial(weights.step) or 'untried'}.\n")
    print(f"| | {' | '.join(WAYS)} | |\n|---|---|---|---|")
    medians = [statistics.median(each) for each in seconds.values()]
    for title, (slow, quick) in {"file to file": medians, "whole command": commands}.items():
        print(f"| {title} | {slow:.2f} s | {quick:.2f} s | {slow / quick:.2f} times as fast |")
    print(f"| peak memory | {peaks[0]:.2f} GiB | {peaks[1]:.2f} GiB | |")
    for name, (plain, coarse) in rows.items():
        print(f"| Dice, {name} | {plain:.4f} | {coarse:.4f} | {coarse - plain:+.4f} |")


if __name__ == "__main__":
    main()
