"""`coarse_to_fine.json`: what a validation found of skipping windows, and what it decided."""

from pydantic import BaseModel

TRIAL_FILE = "coarse_to_fine.json"


class CoarseToFineTrial(BaseModel):
    """Coarse to fine against all windows, on the validation cases.

    Attributes:
      windows: all the sliding windows of those cases.
      windows_run: those that coarse to fine ran.
      dice_lost: the most by which the Dice of a class or region fell.
      pieces_lost: the true connected pieces that all windows found, and it did not.
      chosen: whether these weights predict coarse to fine, unless they are told otherwise.
    """

    windows: int
    windows_run: int
    dice_lost: float
    pieces_lost: int
    chosen: bool

    def __str__(self) -> str:
        return (
            f"{'on' if self.chosen else 'off'}: in validation it ran {self.windows_run:,} of "
            f"{self.windows:,} windows, and lost {self.pieces_lost} true pieces and at most "
            f"{self.dice_lost:.4f} of a class's Dice"
        )
