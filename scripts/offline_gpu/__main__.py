"""Compiles a config's training step for an H100, and counts its memory, kernels and bytes.

It needs Linux, but no GPU. Nothing is run, so it says nothing certain of time.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import jax

from offline_gpu import h100
from offline_gpu.kernels import kernels, loops, widest_window
from offline_gpu.step import Task, input_ratio, lower
from raunet_jax.cli.options import add_overrides
from raunet_jax.config import load_config
from raunet_jax.core.errors import InputError
from raunet_jax.runtime.devices import DataParallel


def main() -> None:
    parser = argparse.ArgumentParser("scripts/gpu_plan", description=__doc__)
    parser.add_argument("config", help="a YAML file, or the name of a shipped config")
    add_overrides(parser, "train.remat=true")
    parser.add_argument("--devices", type=int, default=1, metavar="N", help="H100s (default: 1)")
    parser.add_argument("--hlo", type=Path, metavar="FILE", help="for the compiled program's text")
    args = parser.parse_args()
    if args.devices < 1:
        parser.error("--devices must be 1 or more")

    config = load_config(args.config, args.set)
    if config.budget:
        machine = ["budget.device=H100", f"budget.devices={args.devices}"]
        config = load_config(args.config, [*machine, *args.set])
    task = Task.of(config)
    devices = h100.devices(args.devices)
    compiled = lower(task, devices).compile()
    if args.hlo:
        args.hlo.write_text(compiled.as_text())
    report(task, compiled, devices)


def report(task: Task, compiled: jax.stages.Compiled, devices: Sequence[jax.Device]) -> None:
    hlo, memory = compiled.as_text(), compiled.memory_analysis()
    held = memory.argument_size_in_bytes + memory.temp_size_in_bytes
    held += memory.output_size_in_bytes - memory.alias_size_in_bytes
    ((_, batch), _), launched = compiled.args_info, kernels(hlo)
    box, patch = batch["labels"].shape, "x".join(map(str, task.patch))
    parallel = DataParallel("jit", box[0], devices)
    print(
        f"{task.config.model.name} on {len(devices)} x H100, with {box[0]} patches of {patch} "
        "a step. Compiled, not run.\n"
        f"Memory of each device: {held / 1e9:.2f} of {h100.MEMORY / 1e9:.0f} GB\n"
        f"Input: {input_ratio(task, parallel):.1f} times the patches' bytes, on large cases\n"
        f"Widest convolution window: {widest_window(hlo)}\n"
        f"Loops, whose kernels are not counted: {loops(hlo)}\n\n"
        f"{'on each device':<18}{'kernels':>8}{'GB moved':>10}"
    )
    for kind in [*sorted({each.kind for each in launched}), "all"]:
        moved = [each.moved for each in launched if kind in (each.kind, "all")]
        print(f"{kind:<18}{len(moved):>8}{sum(moved) / 1e9:>10.1f}")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
