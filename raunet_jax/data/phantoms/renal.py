"""A synthetic arterial-phase CT of the kidneys."""

import numpy as np
from scipy import ndimage

from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.phantoms.canvas import Canvas, curve
from raunet_jax.data.phantoms.kidney import Kidney, Tissue

CLASS_NAMES = ("background", "parenchyma", "artery", "vein", "collecting_system", "mass")

_HOUNSFIELD_AND_CLASS = {
    Tissue.AIR: (-1000, 0),
    Tissue.FAT: (-100, 0),
    Tissue.MUSCLE: (40, 0),
    Tissue.BONE: (290, 0),
    Tissue.PARENCHYMA: (220, 1),
    Tissue.ARTERY: (400, 2),
    Tissue.VEIN: (140, 3),
    Tissue.URINE: (0, 4),
    Tissue.MASS: (85, 5),
}
_SCENE = np.array([136.0, 124.0, 100.0])
"""The size of the scene along R, A and S, in its own units. It is stretched to fill any grid."""


def generate(shape: tuple[int, ...], seed: int) -> tuple[Scan, np.ndarray]:
    """An int16 volume in RAS order and its labels, which hold every class."""
    rng = np.random.default_rng(seed)
    tissues = _anatomy(shape, rng)
    hounsfield, classes = np.array([_HOUNSFIELD_AND_CLASS[tissue] for tissue in Tissue]).T
    image = _scanned(tissues, hounsfield + rng.uniform(-8, 8, len(Tissue)), rng)
    return Scan(image[..., None], _geometry(shape)), classes.astype(np.uint8)[tissues]


def _geometry(shape: tuple[int, ...]) -> Geometry:
    """Cubic voxels that shrink as the grid grows: 2 mm at 64 across, 0.7 mm at 512."""
    spacing = round(16 / max(shape) ** 0.5, 2)
    affine = np.diag([spacing, spacing, spacing, 1])
    affine[:3, 3] = -spacing * (np.array(shape) - 1) / 2
    return Geometry(shape, affine)


def _anatomy(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    sides = [1, -1] if rng.random() < 0.75 else [int(rng.choice([1, -1]))]
    # A lone kidney is seen from closer by.
    centre = np.array([20 * sum(sides), 0, 0]) + rng.uniform(-2, 2, 3)
    canvas = Canvas(shape, centre, _SCENE * (1 if len(sides) == 2 else 0.88))
    _paint_body(canvas, rng)

    kidneys = [Kidney(canvas, side, rng) for side in sides]
    for kidney in kidneys:
        kidney.paint_parenchyma()
    for index in rng.integers(len(kidneys), size=rng.integers(1, 3)):
        kidneys[index].paint_mass()
    for kidney in kidneys:
        kidney.paint_collecting_system()
    # Arteries come last, so that nothing cuts them.
    for tissue, place, trunk_radius, radius, depth in (
        (Tissue.VEIN, (8, 9, 0), 6.5, 3.8, 0.48),
        (Tissue.ARTERY, (-6, 2, 0), 5.5, 3.0, 0.12),
    ):
        low, middle, high = place + np.outer([-60, 0, 60], [0, 0, 1]) + rng.uniform(-2, 2, (3, 3))
        trunk = curve(low, middle, high, 13)
        canvas.tube(tissue, trunk, (0.9 * trunk_radius, 1.1 * trunk_radius))
        for kidney in kidneys:
            kidney.paint_vessels(tissue, trunk[rng.integers(7, 9)], radius, depth)
    return canvas.voxels


def _paint_body(canvas: Canvas, rng: np.random.Generator) -> None:
    """Fat inside and outside a wall of muscle, and a spine with its muscles."""
    width, depth = rng.uniform(78, 82), rng.uniform(50, 54)
    for tissue, inset in ((Tissue.FAT, 0), (Tissue.MUSCLE, 5), (Tissue.FAT, 9)):
        canvas.column(tissue, (0, 0), (width - inset, depth - inset))
    for side in (1, -1):
        canvas.column(Tissue.MUSCLE, (side * 13, -38), (13, 7.5))
        canvas.column(Tissue.MUSCLE, (side * 14, -23), (4.5, 6))
    canvas.column(Tissue.MUSCLE, (0, -20), (10, 8.5))
    phase = rng.uniform(0, 22)

    def vertebrae(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        body = np.hypot(x / 10.5, (y + 20) / 9) < 1
        arch = np.abs(np.hypot(x, y + 32) - 5) < 1.4
        process = np.hypot(x / 1.8, (y + 41) / 5) < 1
        return (body | arch | process) & ((z + phase) % 22 < 18)

    canvas.solid(Tissue.BONE, np.array([-11, -47, -99]), np.array([11, -10, 99]), vertebrae)


def _scanned(tissues: np.ndarray, hounsfield: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Adds partial-volume blur and noise, in place, so that a large volume is never in floats."""
    image = hounsfield.astype(np.int16)[tissues]
    ndimage.gaussian_filter(image, 0.5, output=image)
    noise = rng.uniform(8, 13)
    for plane in image:
        plane += np.rint(noise * rng.standard_normal(plane.shape, np.float32)).astype(np.int16)
    return image
