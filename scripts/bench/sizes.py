"""What both sides of the benchmark work on."""

from argparse import Namespace

PAPER_WIDTHS = (32, 64, 128, 256)
CT_WIDTHS = (16, 32, 64, 96)
CT_SPACING = (0.78, 0.78, 1.0)
PLANNED_SPACING = (1.5, 1.5, 1.5)
OVERLAP = 0.25
TARGET_DICE = 0.881


class Sizes:
    """The sizes of the table, or tiny ones. A CPU steps on two samples, a GPU on the papers'."""

    def __init__(self, args: Namespace) -> None:
        small = args.small
        self.frame = (64, 96) if small else (544, 960)
        self.video = (72, 128) if small else (1080, 1920)
        self.video_frames = 120 if args.gpu else 16
        self.patch = (19,) * 3 if small else (67,) * 3
        self.ct = (96, 96, 64) if small else (512, 512, 300)
        self.window = (32,) * 3 if small else (128,) * 3
        self.kidneys = (20, 64, 64) if small else (300 if args.gpu else 104, 512, 512)
        self.frames, self.patches, self.steps = (8, 12, 60) if args.gpu else (2, 2, 1)


def outcome(dice: float, steps: int) -> str:
    """The note of a race to `TARGET_DICE`."""
    return f"{'reached' if dice >= TARGET_DICE else 'missed, with'} {dice:.4f} at step {steps}"
