"""Times each row for us and for its peer, in turns, on whatever device it finds."""

import argparse
import contextlib
import os
import statistics
import tempfile
from pathlib import Path

from bench import latency
from bench.harness import Side, Timing
from raunet_jax.ops.cpu.huge_pages import HUGE_PAGES

# For each row: its title, the input that it needs, our work and its peers' work, and the repeats.
ROWS = {
    "raunet": ("RAUNet step, 960x544", None, "raunet_step", 3),
    "resunet": ("Res. U-Net step, 67^3", None, "resunet_step", 3),
    "raunet_recipe": ("RAUNet recipe, with its input", "frames", "raunet_recipe", 3),
    "resunet_recipe": ("Res. U-Net recipe, with its input", "ct", "resunet_recipe", 3),
    "augment": ("12 rotated patches of 67^3", "ct", "augment", 9),
    "ct": ("512x512x300 CT, file to file", "ct_model", "predict_ct", 3),
    "video": ("1080p video, file to masks", "video_model", "predict_video", 3),
    "cataract": ("1080p cataract video, file to masks", "cataract", "cataract", 3),
    "entropy": ("Entropy map", "kidneys", "entropy", 3),
    "scores": ("Overlap and surface scores", "kidneys", "scores", 3),
    "hippocampus": ("Time to Dice 0.881", None, "hippocampus", 0),
}
_KEEP_FREED = {
    "MALLOC_TRIM_THRESHOLD_": str(2**62),
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=[*ROWS, "latency"], help="default: all")
    parser.add_argument("--kits", metavar="FILE", help="a KiTS label map, in place of a phantom")
    parser.add_argument("--hippocampus", metavar="FOLDER", help="adds the row that needs this data")
    parser.add_argument("--cataract", metavar="RUN", help="a run of cataract_cpu, for its row")
    parser.add_argument(
        "--free-memory",
        action="store_true",
        help="both sides hand freed memory back, as our commands do: slower, with truer peaks",
    )
    parser.add_argument("--small", action="store_true", help="tiny sizes, to see that it runs")
    args = parser.parse_args()
    left_out = [row for row in ("hippocampus", "cataract") if not getattr(args, row)]
    for row in {*left_out} & {*(args.rows or ())}:
        parser.error(f"the row {row} needs --{row}")

    with tempfile.TemporaryDirectory() as scratch:
        # Both sides get huge pages and keep them between turns. Neither gets a warm cache.
        os.environ |= {
            "GLIBC_TUNABLES": HUGE_PAGES,
            **({} if args.free_memory else _KEEP_FREED),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "XDG_CACHE_HOME": f"{scratch}/cache",
            "TORCHINDUCTOR_CACHE_DIR": f"{scratch}/torch",
        }
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        args.folder = Path(scratch)
        with Side("inputs.describe", args) as side:
            args.gpu, machine = side.run().note
        left_out += [] if args.gpu else ["raunet_recipe", "resunet_recipe"]
        rows = args.rows or [row for row in [*ROWS, "latency"] if row not in left_out]
        make_inputs(args, {ROWS[row][1] for row in rows if row in ROWS})
        print(
            machine, "\n\nSeconds: median (least to most); the first call's excess; peak memory.\n"
        )
        print("| work | ours | peer | ratio |\n|---|---|---|---|", flush=True)
        for row in rows:
            if row in ROWS:
                compare(args, *ROWS[row])
        if "latency" in rows:
            for name in _KEEP_FREED:  # Commands are timed as users run them.
                os.environ.pop(name, None)
            latency.report(args)


def make_inputs(args: argparse.Namespace, names: set[str | None]) -> None:
    """Makes them side by side, before anything is timed."""
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(Side(f"inputs.{name}", args)) for name in names if name]
        for side in sides:
            side.run()


def compare(args: argparse.Namespace, title: str, _: str | None, work: str, turns: int) -> None:
    """Prints a row. Each side lives in a process of its own, and waits while the other runs."""
    with Side(f"ours.{work}", args) as ours, Side(f"peers.{work}", args) as peer:
        peer.wait()
        first, *later = [(ours.run(), peer.run()) for _ in range(1 + turns)]
    timings = list(zip(*later or [first], strict=True))
    medians = [statistics.median(t.seconds for t in each) for each in timings]
    cells = map(_cell, first, timings, medians)
    we_missed, they_missed = ("missed" in str(each.note) for each in first)
    ratio = "-" if we_missed else f"{'over ' * they_missed}{medians[1] / medians[0]:.2f}x"
    print(f"| {title} | {' | '.join(cells)} | {ratio} |", flush=True)


def _cell(first: Timing, timings: tuple[Timing, ...], median: float) -> str:
    seconds, last = [t.seconds for t in timings], timings[-1]
    spread = f" ({min(seconds):.3g} to {max(seconds):.3g}); {max(0, first.seconds - median):.0f}"
    note = f"; {last.note}" if last.note else ""
    return f"{median:.3g}{spread * (len(seconds) > 1)}; {last.peak / 2**30:.1f} GiB{note}"


if __name__ == "__main__":
    main()
