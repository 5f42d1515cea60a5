"""Trains nnU-Net v2 on a CPU for a given time, and prints its Dice on the first fold's scans.

    python scripts/train_nnunet.py DATA OUTPUT --seconds 800

It needs `nnunetv2`, and not this package. nnU-Net's usual plan would take a few dozen steps in such
a time, so it is planned for a coarser grid and less memory. It does not mirror, which would swap
left and right organs. The time covers preprocessing and training, and not prediction.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="an nnU-Net folder, with splits_final.json")
    parser.add_argument("output", type=Path)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--spacing", nargs=3, default=["3"] * 3, help="in mm, across slices first")
    parser.add_argument("--memory", default="0.5", help="the GB that nnU-Net plans for")
    args = parser.parse_args()
    raw, prepared, name = args.output / "raw", args.output / "prepared", "Dataset001_Race"
    os.environ.update(nnUNet_raw=str(raw), nnUNet_preprocessed=str(prepared))
    os.environ.update(nnUNet_results=str(args.output), nnUNet_n_proc_DA="1")
    raw.mkdir(parents=True)
    (raw / name).symlink_to(args.data.resolve())

    end = time.monotonic() + args.seconds
    plan = [Path(sys.executable).with_name("nnUNetv2_plan_and_preprocess"), "-d", "1"]
    plan += ["-c", "3d_fullres", "-np", "2", "-npfp", "2", "-gpu_memory_target", args.memory]
    subprocess.run([*plan, "-overwrite_target_spacing", *args.spacing], check=True)
    shutil.copy(args.data / "splits_final.json", prepared / name)

    import torch  # nnU-Net reads its folders from the environment when it is imported.
    from nnunetv2.run.run_training import get_trainer_from_args

    trainer = get_trainer_from_args(
        name, "3d_fullres", 0, "nnUNetTrainerNoMirroring", device=torch.device("cpu")
    )
    trainer.on_train_start()
    trainer.network.train().to(memory_format=torch.channels_last_3d)
    start, steps = time.monotonic(), 0
    while (done := (time.monotonic() - start) / (end - start)) < 1:
        trainer.lr_scheduler.step(done * trainer.num_epochs)
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    trainer.on_train_end()
    trainer.perform_actual_validation()
    summary = json.loads(Path(trainer.output_folder, "validation/summary.json").read_text())
    by_class = [round(each["Dice"], 3) for each in summary["mean"].values()]
    print(f"{steps} steps; by class {by_class}; Dice {summary['foreground_mean']['Dice']:.4f}")
    print(f"The model is in {trainer.output_folder_base}")


if __name__ == "__main__":
    main()
