"""A synthetic frame of cataract surgery: thin metal instruments over an eye.

Each instrument is drawn in its own coordinates: `u` runs from the tip back along the shaft, and
`v` across it. Its function returns the offset from its centre line and its half-width there.
"""

import numpy as np

from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.phantoms.eye import Picture, paint_eye, paint_glare


def _cannula(u: np.ndarray, v: np.ndarray, style: float) -> tuple[np.ndarray, np.ndarray]:
    """A thin tube with a bent end."""
    return v - (style - 0.5) * 1.2 * np.maximum(0.3 - u, 0), np.interp(u, (0, 1.5), (0.04, 0.055))


def _forceps(u: np.ndarray, v: np.ndarray, style: float) -> tuple[np.ndarray, np.ndarray]:
    """Two tapered jaws that join in a shaft."""
    gap = np.interp(u, (0, 0.35, 1.0), (0.05 + 0.06 * style, 0.09 + 0.04 * style, 0.04))
    return np.abs(v) - gap, np.interp(u, (0, 0.4, 1.0), (0.025, 0.045, 0.065))


def _knife(u: np.ndarray, v: np.ndarray, style: float) -> tuple[np.ndarray, np.ndarray]:
    """A spear-shaped blade on a neck and a handle."""
    blade = 0.11 + 0.04 * style
    return v, np.interp(u, (0, 0.26, 0.42, 0.56, 0.85, 1.0), (0, blade, blade, 0.05, 0.05, 0.09))


_INSTRUMENTS = (
    (_cannula, (196, 204, 212)),
    (_forceps, (84, 102, 150)),
    (_knife, (204, 180, 104)),
)
"""Outlines and colours: steel, blue titanium and a gold coating."""

CLASS_NAMES = ("background", "cannula", "forceps", "knife")


def generate(shape: tuple[int, ...], seed: int) -> tuple[Scan, np.ndarray]:
    """A uint8 RGB frame and its labels.

    The first instrument's kind follows the seed, so that a few consecutive seeds show all kinds.
    Every tenth seed has no instrument.
    """
    rng = np.random.default_rng(seed)
    picture, labels = Picture(shape), np.zeros(shape, np.uint8)
    paint_eye(picture, rng)

    count = 0 if seed % 10 == 9 else rng.choice([1, 2], p=[0.35, 0.65])
    kind, angle = seed, rng.uniform(0, 2 * np.pi)
    for _ in range(count):
        kind %= len(_INSTRUMENTS)
        labels[_paint_instrument(picture, kind, angle, rng)] = kind + 1
        kind, angle = kind + int(rng.integers(1, 3)), angle + rng.uniform(1.3, 2 * np.pi - 1.3)

    paint_glare(picture, rng)
    return Scan(_photographed(picture, rng), Geometry(shape)), labels


def _paint_instrument(
    picture: Picture, kind: int, angle: float, rng: np.random.Generator
) -> np.ndarray:
    """Paints an instrument that enters from the direction `angle`, and returns its mask."""
    outline, colour = _INSTRUMENTS[kind]
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    u = picture.x * cos + picture.y * sin - rng.uniform(-0.1, 0.25)
    v = picture.y * cos - picture.x * sin - rng.uniform(-0.22, 0.22)
    offset, half_width = outline(u, v, rng.random())
    half_width = np.maximum(half_width * rng.uniform(0.9, 1.15), 0.75 * picture.pixel)
    distance = np.maximum(np.abs(offset) - half_width, -u)

    across = np.clip(offset / half_width, -1, 1)
    highlight = np.exp(-(((across - rng.uniform(-0.4, 0.4)) / 0.3) ** 2))
    sheen = 0.3 + 0.12 * np.sin(6 * u + rng.uniform(0, 2 * np.pi))
    picture.paint(0.35 * picture.cover(distance - 0.015, 0.08), (20, 10, 10))
    picture.paint(picture.cover(distance), colour, 0.9 - 0.4 * across**2 + sheen * highlight)
    return distance < 0


def _photographed(picture: Picture, rng: np.random.Generator) -> np.ndarray:
    """Adds exposure, vignette and sensor noise."""
    corner = picture.x.max() ** 2 + picture.y.max() ** 2
    falloff = ((picture.x**2 + picture.y**2) / corner) ** 1.3
    light = rng.uniform(0.92, 1.06) * (1 - rng.uniform(0.45, 0.65) * falloff)
    noise = 2.5 * rng.standard_normal(picture.rgb.shape, np.float32)
    return np.clip(picture.rgb * light[..., None] + noise, 0, 255).astype(np.uint8)
