"""16-bit pictures as 8-bit ones. Cameras often fill only the lower 10, 12 or 14 of those bits."""

import numpy as np

from raunet_jax.core.errors import InputError


def to_eight_bits(pixels: np.ndarray, name: str, bits: int | None = None) -> np.ndarray:
    """uint16 `pixels` as uint8, such that the largest value of `bits` bits becomes 255."""
    brightest = int(pixels.max())
    bits = bits or _bits_in_use(pixels, brightest, name)
    if brightest >= 2**bits:
        raise InputError(
            f"{name}: holds values up to {brightest}, which do not fit in {bits} bits. Set "
            f"data.frame_bits to the camera's depth, {brightest.bit_length()} or more."
        )
    levels = np.rint(np.arange(2**bits) * (255 / (2**bits - 1))).astype(np.uint8)
    return levels[pixels]


def _bits_in_use(pixels: np.ndarray, brightest: int, name: str) -> int:
    """The depth that the values show, since no header states it.

    12 and 16 bits are the usual depths. A picture that fills less than a quarter of either may be
    a dark one or come from another camera, unless it is clipped at that camera's white.
    """
    is_widened_from_eight = not (pixels % 257).any() or not (pixels % 256).any()
    if brightest >= 2**14 or is_widened_from_eight:
        return 16
    if 2**10 <= brightest < 2**12:
        return 12
    fewest = max(8, brightest.bit_length() + brightest.bit_length() % 2)
    if brightest == 2**fewest - 1:
        return fewest
    raise InputError(
        f"{name}: is a 16-bit picture whose brightest value is {brightest}, so it may be a bright "
        f"one of {fewest} bits or a dark one of more. Give the camera's depth, as in "
        f"--set data.frame_bits={fewest}."
    )
