"""Augmentation on the device: from a box that the host cut out to a patch to train on."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from raunet_jax.config.patch_settings import AugmentSettings
from raunet_jax.core.classes import IGNORE
from raunet_jax.ops.warp import warp

Patches = tuple[jax.Array, jax.Array, jax.Array | None]
"""Images, labels, and weights if there are any."""

_AT_ONCE = 4096


@dataclass(frozen=True)
class Augmenter:
    """A pure function of a batch of boxes. All randomness comes from their `seed` and `index`.

    Attributes:
      spacing: of the boxes' voxels, so that rotations are rigid in the patient.
    """

    settings: AugmentSettings
    patch: Sequence[int]
    spacing: Sequence[float]

    @property
    def box(self) -> tuple[int, ...]:
        """The smallest box that holds the patch however it is moved."""
        s, half = self.settings, (np.array(self.patch) - 1) / 2
        if not s.spatial_share:
            return tuple(self.patch)
        turned = np.arange(len(half)) != s.rotation_axis
        sides = half * self.spacing * turned
        radius = np.linalg.norm(sides)
        angle = np.arccos(sides / radius) - np.radians(s.rotation)
        reach = np.where(turned, radius * np.cos(np.maximum(angle, 0)) / self.spacing, half)
        reach *= 1 + s.zoom
        return tuple(np.ceil(2 * (reach + s.shift * np.array(self.patch)) + 3).astype(int).tolist())

    def __call__(self, batch: Mapping[str, jax.Array]) -> Patches:
        spatial, intensity = jax.vmap(_keys)(batch["seed"], batch["index"]).T
        points = jax.vmap(self._points)(spatial, batch["centre"])
        image, labels, weights = warp(batch["image"], batch["labels"], batch.get("weights"), points)
        if self.settings.intensity_share:
            change = functools.partial(_change_intensity, s=self.settings)
            image = jnp.where(
                labels[..., None] == IGNORE, image, jax.vmap(change)(intensity, image)
            )
        return image, labels, weights

    def reach(self, seed: int, index: int) -> np.ndarray:
        """`[2, axes]`: the least and the greatest of a sample's points, from its `centre`."""
        return self._reaches(seed, index // _AT_ONCE)[index % _AT_ONCE]

    @functools.cached_property
    def _reaches(self) -> Callable[[int, int], np.ndarray]:
        """For many samples at once, since the device that draws them is busy training."""

        def of_sample(seed: jax.Array, index: jax.Array) -> jax.Array:
            matrix, shift = self._move(_keys(seed, index)[0])
            half = (jnp.abs(matrix) * (np.array(self.patch) - 1) / 2).sum(1)
            return jnp.stack([shift - half, shift + half])

        compiled, numbers = jax.jit(jax.vmap(of_sample, (None, 0))), np.arange(_AT_ONCE)
        return functools.lru_cache(4)(
            lambda seed, n: np.array(compiled(np.uint32(seed), np.uint32(n * _AT_ONCE + numbers)))
        )

    def _points(self, key: jax.Array, centre: jax.Array) -> list[jax.Array]:
        """Where in the box each pixel of the patch lies."""
        (matrix, shift), rank = self._move(key), len(self.patch)
        centre += shift
        grid = jnp.meshgrid(
            *[jnp.arange(n) - (n - 1) / 2 for n in self.patch], indexing="ij", sparse=True
        )
        return [sum((matrix[i, j] * grid[j] for j in range(rank)), centre[i]) for i in range(rank)]

    def _move(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The matrix that turns, zooms and flips a sample's patch, and then its shift."""
        s, rank = self.settings, len(self.patch)
        draw = _SpatialDraw.of(key)
        moved = jnp.abs(draw.chance) < s.spatial_share
        angle, zoom, shift = draw.angle * moved, draw.zoom * moved, draw.shift[:rank] * moved
        flip = (draw.flip[:rank] < 0) & np.isin(range(rank), s.mirror)
        turn = _rotation(angle * np.radians(s.rotation), self._axis(draw.axis))[:rank, :rank]
        aspect = np.array(self.spacing) / np.array(self.spacing)[:, None]
        matrix = turn * aspect * (1 + s.zoom) ** zoom * jnp.where(flip, -1, 1)
        return matrix, shift * s.shift * np.array(self.patch)

    def _axis(self, draws: jax.Array) -> jax.Array:
        """What a sample is turned about. Two draws in [-1, 1] place it evenly on the sphere."""
        fixed = 2 if len(self.patch) == 2 else self.settings.rotation_axis
        if fixed is not None:
            return jnp.eye(3)[fixed]
        z, turn = draws[0], jnp.pi * draws[1]
        ring = jnp.sqrt(1 - z * z)
        return jnp.array([ring * jnp.cos(turn), ring * jnp.sin(turn), z])


class _SpatialDraw(NamedTuple):
    """The random numbers that move one sample, each between -1 and 1."""

    chance: jax.Array
    angle: jax.Array
    zoom: jax.Array
    shift: jax.Array
    flip: jax.Array
    axis: jax.Array

    @classmethod
    def of(cls, key: jax.Array) -> Self:
        """The order is fixed, so that a stored run resumes with the samples it would have had."""
        numbers = jax.random.uniform(key, (11,), minval=-1)
        (chance, angle, zoom), shift, flip, axis = jnp.split(numbers, [3, 6, 9])
        return cls(chance, angle, zoom, shift, flip, axis)


def _keys(seed: jax.Array, index: jax.Array) -> jax.Array:
    return jax.random.split(jax.random.fold_in(jax.random.key(seed), index))


def _rotation(angle: jax.Array, axis: jax.Array) -> jax.Array:
    """Rodrigues's formula."""
    x, y, z = axis
    cross, cos = jnp.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]), jnp.cos(angle)
    return cos * jnp.eye(3) + jnp.sin(angle) * cross + (1 - cos) * axis * axis[:, None]


def _change_intensity(key: jax.Array, x: jax.Array, s: AugmentSettings) -> jax.Array:
    amounts, noise = jax.random.split(key)
    chance, draws = jax.random.uniform(amounts, (2, 6 + x.shape[-1]), minval=-1)
    chosen = jnp.abs(chance[:6]) < s.intensity_share
    blur, gamma, contrast, brightness, grain, saturation = draws[:6] * chosen
    tint = draws[6:] * chosen[-1]  # One for each channel, whenever the saturation changes.
    if s.blur:
        x += s.blur * jnp.abs(blur) * (_blurred(x) - x)
    if s.gamma:
        low, span = x.min(), jnp.ptp(x) + 1e-6
        x = low + span * (jnp.maximum(x - low, 0) / span) ** (1 + s.gamma) ** gamma
    if s.contrast:
        x += ((1 + s.contrast) ** contrast - 1) * (x - x.mean())
    if s.colour:
        x += ((1 + s.colour) ** (2 * saturation) - 1) * (x - x.mean(-1, keepdims=True))
        x += s.colour * tint
    if s.white_balance:
        chances, *gains = jax.random.uniform(
            jax.random.fold_in(key, 2), (1 + len(tint),), minval=-1
        )
        black = x.min(range(x.ndim - 1))
        exponents = jnp.array(gains) * (jnp.abs(chances) < s.intensity_share)
        x = black + (x - black) * (1 + s.white_balance) ** exponents
    if s.noise:
        x += s.noise * grain * jax.random.normal(noise, x.shape)
    return x + s.brightness * brightness


def _blurred(x: jax.Array) -> jax.Array:
    for axis in range(x.ndim - 1):
        rows = jnp.moveaxis(x, axis, 0)
        edged = jnp.concatenate([rows[:1], rows, rows[-1:]])
        x = jnp.moveaxis((edged[:-2] + 2 * rows + edged[2:]) / 4, 0, axis)
    return x
