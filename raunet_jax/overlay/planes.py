"""The planes that show a case best, upright and to scale."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Scan
from raunet_jax.overlay.colours import blend, heat
from raunet_jax.overlay.grey_levels import grey_window, to_grey
from raunet_jax.overlay.slices import richest_slices, worst_slices


@dataclass(frozen=True)
class Plane:
    """Pictures of one size.

    Attributes:
      name: `axial`, `coronal` or `sagittal`; empty for a frame.
      overlays: the image under each label map, by the map's name.
      weights: the weight map in the colours of `HEAT`, if there is one.
      peak: the weight of the last colour, which is the largest in any of the case's planes.
    """

    name: str
    image: Image.Image
    overlays: dict[str, Image.Image]
    weights: Image.Image | None
    peak: float


class _Cut(NamedTuple):
    """One plane of each array, and its true height and width."""

    name: str
    extent: tuple[float, ...]
    image: np.ndarray
    labels: list[np.ndarray]
    weights: np.ndarray | None


def draw_planes(
    scan: Scan,
    maps: Mapping[str, np.ndarray],
    classes: ClassTable,
    *,
    sizes: tuple[int, int],
    weights: np.ndarray | None = None,
    errors: bool = False,
) -> list[Plane]:
    """A frame, or the axial, coronal and sagittal slices that hold the most classes.

    A volume is shown as a radiologist reads it: the patient's right, or front, is on the left.
    Only its first channel is shown. The result keeps none of the arrays.

    Args:
      maps: label maps on the scan's grid, by name. The first with any foreground picks the slices.
      sizes: the least and the most pixels along the longest side of any picture.
      weights: a map on the scan's grid that is nowhere negative.
      errors: choose the slices in which the first two maps, a truth and a prediction, differ most.
    """
    for name, array in [*maps.items(), ("the weight map", weights)]:
        if array is not None and array.shape != scan.geometry.shape:
            raise ValueError(f"{name} has shape {array.shape}, not {scan.geometry.shape}")
    cuts = _cuts(scan, list(maps.values()), weights, classes, errors)
    side = np.clip(max(max(cut.image.shape[:2]) for cut in cuts), *sizes)
    scale = side / max(max(cut.extent) for cut in cuts)
    shown = [np.nan_to_num(cut.weights, posinf=0) for cut in cuts if cut.weights is not None]
    peak = float(max((each.max() for each in shown), default=0))

    planes = []
    for i, (cut, rgb) in enumerate(zip(cuts, _to_rgb(cuts, classes), strict=True)):
        height, width = (max(1, round(length * scale)) for length in cut.extent)
        image = Image.fromarray(rgb).resize((width, height), Image.Resampling.BICUBIC)
        overlays = {
            name: Image.fromarray(
                blend(np.asarray(image), np.asarray(_blocks(plane, image.size)), classes)
            )
            for name, plane in zip(maps, cut.labels, strict=True)
        }
        weighted = _blocks(heat(shown[i], peak), image.size) if shown else None
        planes.append(Plane(cut.name, image, overlays, weighted, peak))
    return planes


def _blocks(array: np.ndarray, size: tuple[int, int]) -> Image.Image:
    return Image.fromarray(array.astype(np.uint8)).resize(size, Image.Resampling.NEAREST)


def _cuts(
    scan: Scan,
    maps: list[np.ndarray],
    weights: np.ndarray | None,
    classes: ClassTable,
    errors: bool,
) -> list[_Cut]:
    if len(scan.geometry.shape) == 2:
        return [_Cut("", scan.geometry.shape, scan.array, maps, weights)]
    grid, turn = scan.geometry.canonical(), scan.geometry.to_canonical
    maps = [turn(labels) for labels in maps]
    indices = (
        (worst_slices(maps[0], maps[1], classes) if errors else [])
        or richest_slices(maps, classes)
        or [length // 2 for length in grid.shape]
    )

    def cut(name: str, axis: int) -> _Cut:
        def plane(volume: np.ndarray) -> np.ndarray:
            return np.moveaxis(volume, axis, 0)[indices[axis]].T[::-1, ::-1]

        return _Cut(
            name,
            tuple(np.delete(np.multiply(grid.shape, grid.spacing), axis)[::-1]),
            plane(turn(scan.array[..., 0]))[..., None],
            [plane(labels) for labels in maps],
            None if weights is None else plane(turn(weights)),
        )

    return [cut("axial", 2), cut("coronal", 1), cut("sagittal", 0)]


def _to_rgb(cuts: list[_Cut], classes: ClassTable) -> list[np.ndarray]:
    """Colour frames as they are; anything else in one window, set around the foreground."""
    images = [c.image if c.image.shape[-1] == 3 else c.image[..., [0, 0, 0]] for c in cuts]
    if cuts[0].image.shape[-1] == 3 and images[0].dtype == np.uint8:
        return images
    near = [
        image[ndimage.maximum_filter(np.isin(plane, classes.foreground), 9)].ravel()
        for image, cut in zip(images, cuts, strict=True)
        for plane in cut.labels
    ]
    window = grey_window(near, [image.ravel() for image in images])
    return [to_grey(image, window) for image in images]
