"""Times `nnUNetv2_predict` and a converted bundle, file to file, and says how well they agree.

    python scripts/compare_nnunet.py MODEL_FOLDER SCANS --nnunet-bin VENV/bin [--no-mirror]

The scans are named as nnU-Net wants them. Each side is a fresh process, and ours has to compile.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk


def timed(command: list, **environment: str) -> tuple[float, float]:
    """The seconds that a command takes, on the clock and of all cores."""

    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    wall, cpu = time.perf_counter(), cpu_seconds()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - wall, cpu_seconds() - cpu


def print_agreement(ours: Path, theirs: Path) -> None:
    """Over the voxels of all scans together."""
    confusion = np.zeros((256, 256), np.int64)
    for path in sorted(theirs.glob("*.nii.gz")):
        a, b = (sitk.GetArrayFromImage(sitk.ReadImage(f / path.name)) for f in (ours, theirs))
        np.add.at(confusion, (a, b), 1)
    sizes = confusion.sum(0) + confusion.sum(1)
    print(f"{np.trace(confusion) / confusion.sum():.4%} of {confusion.sum():,} voxels agree.")
    for value in np.flatnonzero(sizes):
        dice = 2 * confusion[value, value] / sizes[value]
        print(f"Label {value}: a Dice of {dice:.4f} with {confusion[:, value].sum():,} voxels")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("scans", type=Path, help="a folder of NIfTI files")
    parser.add_argument(
        "--nnunet-bin", type=Path, required=True, help="where nnU-Net's commands are"
    )
    parser.add_argument("--cases", type=int, help="how many of the scans to use; default: all")
    parser.add_argument("--folds", nargs="+", default=["0"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--no-mirror", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root, raunet = Path(temporary), [sys.executable, "-m", "raunet_jax"]
        scans, bundle, ours, theirs = (root / name for name in ("in", "bundle", "ours", "theirs"))
        scans.mkdir()
        for first in sorted(args.scans.glob("*_0000.nii.gz"))[: args.cases]:
            for path in args.scans.glob(first.name.replace("_0000.", "_????.")):
                (scans / path.name).symlink_to(path.resolve())
        timed(
            [*raunet, "convert", "--nnunet", args.model, "--output", bundle, "--folds", *args.folds]
        )

        command = [*raunet, "predict", "--model", bundle, "--input", scans, "--output", ours]
        command += ["--set", "predict.mirror=false"] if args.no_mirror else []
        our_times = timed(command, XDG_CACHE_HOME=str(root / "cache"), JAX_PLATFORMS=args.device)
        command = [args.nnunet_bin / "nnUNetv2_predict_from_modelfolder", "-m", args.model]
        command += ["-i", scans, "-o", theirs, "-device", args.device, "-f", *args.folds]
        command += ["-npp", "1", "-nps", "1"] if args.device == "cpu" else []  # More only wait.
        their_times = timed([*command, "--disable_tta"] if args.no_mirror else command)

        for kind, a, b in zip(("On the clock", "CPU time"), our_times, their_times, strict=True):
            print(f"{kind}: {a:.1f} s, and nnU-Net {b:.1f} s, which is {b / a:.2f} times as long.")
        print_agreement(ours, theirs)


if __name__ == "__main__":
    main()
