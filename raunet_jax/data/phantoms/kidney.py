"""The anatomy of one synthetic kidney: a bean, its masses, and the three trees in its hilum."""

from enum import IntEnum

import numpy as np
from scipy.spatial.transform import Rotation

from raunet_jax.data.phantoms.canvas import Canvas, curve

_BEND = 0.45
"""How far the poles curl towards the hilum."""


class Tissue(IntEnum):
    """What a voxel is made of."""

    AIR = 0
    FAT = 1
    MUSCLE = 2
    BONE = 3
    PARENCHYMA = 4
    ARTERY = 5
    VEIN = 6
    URINE = 7
    MASS = 8


class Kidney:
    """A kidney in a random pose, on the right if `side` is 1 and on the left if it is -1.

    In its own coordinates it fills about the unit ball, and the axes point away from the hilum,
    forwards and upwards.
    """

    def __init__(self, canvas: Canvas, side: int, rng: np.random.Generator) -> None:
        self._canvas, self._side, self._rng = canvas, side, rng
        self._centre = np.array([side * 38, -3, 1 - 2 * side]) + rng.uniform(-1, 1, 3) * (2, 2, 4)
        tilt = np.array([3, -10 * side, -12 * side]) + rng.uniform(-7, 7, 3)
        radii = np.array([side * 16, 16, 34]) * rng.uniform(0.88, 1.08) * rng.uniform(0.95, 1.05, 3)
        self._axes = Rotation.from_euler("xyz", tilt, degrees=True).as_matrix() * radii

    def _at(self, *local: float) -> np.ndarray:
        return self._centre + self._axes @ local

    def _towards(self, angle: float, reach: float, depth: float) -> np.ndarray:
        """A point of the fan that opens from the hilum; angle 0 is the far side, ±π/2 a pole."""
        height = reach * np.sin(angle)
        return self._at(reach * np.cos(angle) - _BEND * height**2, depth, height)

    def paint_parenchyma(self) -> None:
        """The bean, with the fat of the sinus cut out of its inner side."""
        to_local, centre = np.linalg.inv(self._axes).tolist(), self._centre.tolist()

        def inside(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
            x, y, z = x - centre[0], y - centre[1], z - centre[2]
            u, v, w = (a * x + b * y + c * z for a, b, c in to_local)
            bean = (u + _BEND * w**2) ** 2 + v**2 + np.abs(w) ** 2.6 < 1
            return bean & ((u + 0.8) ** 2 / 0.45 + v**2 / 0.4 + w**2 / 0.11 > 1)

        reach = np.abs(self._axes) @ (1.2, 1, 1)
        self._canvas.solid(Tissue.PARENCHYMA, self._centre - reach, self._centre + reach, inside)

    def paint_mass(self) -> None:
        """A lobed mass that bulges from the outer side."""
        rng = self._rng
        angle = rng.choice([-1, 1]) * rng.uniform(0.5, 1.1)
        centre = self._towards(angle, rng.uniform(0.98, 1.08), rng.uniform(-0.2, 0.3))
        radius = rng.uniform(7.5, 10.5)
        for offset in rng.uniform(-0.25, 0.25, (3, 3)):
            self._canvas.ball(Tissue.MASS, centre + radius * offset, radius)

    def paint_collecting_system(self) -> None:
        """Calyces that drain into a pelvis, and the ureter that leaves it downwards."""
        canvas, rng = self._canvas, self._rng
        pelvis = self._at(-0.75, -0.15, -0.12)
        for angle in np.linspace(-1.35, 1.35, 4) + rng.uniform(-0.12, 0.12, 4):
            calyx = self._towards(angle, rng.uniform(0.45, 0.58), rng.uniform(-0.25, 0))
            canvas.tube(Tissue.URINE, curve(pelvis, self._at(-0.2, -0.15, 0), calyx), (4, 2))
            canvas.ball(Tissue.URINE, calyx, rng.uniform(3, 3.8))
        outlet = np.array([self._side * rng.uniform(15, 20), rng.uniform(-4, 2), -60])
        bend = np.array([self._side * 14, pelvis[1], pelvis[2] - 8])
        canvas.tube(Tissue.URINE, curve(pelvis, bend, outlet, 8), (3.6, 2.2))

    def paint_vessels(self, tissue: Tissue, trunk: np.ndarray, radius: float, depth: float) -> None:
        """A tree that leaves the point `trunk`, forks at the hilum and forks again inside.

        Args:
          depth: how far in front of the kidney's middle plane the tree lies.
        """
        canvas, rng = self._canvas, self._rng
        hilum = self._at(-1.05, depth * 1.3, 0.12)
        reach = 0.74 - 0.45 * depth
        bow = (trunk + hilum) / 2 + rng.uniform(-2, 2, 3)
        canvas.tube(tissue, curve(trunk, bow, hilum), (radius, 0.85 * radius))
        for angle in np.array([-1.1, 0, 1.1]) + rng.uniform(-0.15, 0.15, 3):
            fork = self._towards(angle, 0.36 * abs(angle), depth)
            branch = curve(hilum, self._at(-0.5, depth, 0.1 * angle), fork, 4)
            canvas.tube(tissue, branch, (0.75 * radius, 0.6 * radius))
            for turn in (-0.3, 0.3):
                tip = self._towards(angle + turn, reach, depth + rng.uniform(-0.06, 0.06))
                canvas.tube(tissue, np.array([fork, tip]), (0.5 * radius, 0.5 * radius))
