"""Telling a frame's JPEG copy from another picture of the same scene."""

import numpy as np
from scipy import fft

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_STEPS = np.arange(1, 256, dtype=np.float32)
_SAMPLED_BLOCKS = 256
_UNEXPLAINED = 0.25
_ROUNDING = 0.1  # About the squared error that rounding pixels to whole levels leaves.


def is_jpeg_copy(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether either of two RGB frames of one size is the other, saved as JPEG.

    JPEG rounds each frequency of each 8x8 block to a multiple of that frequency's step. Some steps
    therefore turn an original into its copy, but none turns one picture's noise into another's.
    """
    a, b = _frequencies(one), _frequencies(other)
    allowed = _UNEXPLAINED * np.square(a - b).mean() + _ROUNDING
    return bool(_error_after_rounding(a, b) < allowed or _error_after_rounding(b, a) < allowed)


def _frequencies(frame: np.ndarray) -> np.ndarray:
    """The cosine transform of each whole block, as `[blocks, 64]`."""
    rows, columns = frame.shape[0] // 8, frame.shape[1] // 8
    luma = frame[: 8 * rows, : 8 * columns, :3] @ _LUMA - 128
    blocks = luma.reshape(rows, 8, columns, 8).swapaxes(1, 2)
    return fft.dctn(blocks, axes=(2, 3), norm="ortho").reshape(-1, 64)


def _error_after_rounding(original: np.ndarray, copy: np.ndarray) -> float:
    """The mean squared error over all blocks, with the steps that suit a sample of them best."""

    def errors(blocks: np.ndarray | slice, steps: np.ndarray | np.float32) -> np.ndarray:
        # An encoder rounds its input first, so a value near the middle may go either way.
        exact, slack = original[blocks] / steps, np.minimum(0.8 / steps, 0.15)
        either = [np.rint(exact + shift) * steps - copy[blocks] for shift in (-slack, slack)]
        return np.square(either).min(0).mean(0)

    sample = np.random.default_rng(0).permutation(len(original))[:_SAMPLED_BLOCKS]
    best = _STEPS[np.stack([errors(sample, step) for step in _STEPS]).argmin(0)]
    return float(errors(slice(None), best).mean())
