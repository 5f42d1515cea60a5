"""Pictures of label maps laid over their images."""

import colorsys
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from raunet_jax.classes import IGNORE, ClassTable
from raunet_jax.geometry import Scan

_FIRST_COLOURS = ((40, 200, 90), (240, 50, 50), (50, 120, 255), (255, 220, 40), (180, 80, 240))
_GREY, _PAPER, _INK = (150, 150, 150), (22, 24, 28), (226, 228, 232)
_OPACITY = 0.5
_PANEL_SIZES = (208, 420)
"""The least and the most pixels along a panel's longer side."""
_SHEET_WIDTH, _MARGIN, _GAP, _LINE = 1320, 16, 4, 20

_View = tuple[np.ndarray, list[np.ndarray], tuple[float, ...]]
"""A plane of an image, the same plane of each label map, and its true height and width."""


def class_colours(classes: ClassTable) -> np.ndarray:
    """uint8 `[classes, 3]`: black for background, then green, red, blue, yellow, purple, ..."""
    # Steps of the golden angle keep any number of hues apart.
    further = (
        255 * np.array(colorsys.hsv_to_rgb(0.5 + 0.381966 * i, *shade))
        for i, shade in enumerate(itertools.cycle([(0.9, 0.95), (0.45, 1.0), (0.9, 0.6)]))
    )
    colours = np.zeros((len(classes), 3), np.uint8)
    for number, colour in zip(
        classes.foreground, itertools.chain(_FIRST_COLOURS, further), strict=False
    ):
        colours[number] = colour
    return colours


def blend(frame: np.ndarray, labels: np.ndarray, classes: ClassTable) -> np.ndarray:
    """A copy of the uint8 RGB `frame` with each class tinted and outlined, and `IGNORE` hatched."""
    if frame.dtype != np.uint8 or frame.shape != (*labels.shape, 3):
        raise ValueError(
            f"frame must be uint8 of shape {(*labels.shape, 3)} to match the labels, "
            f"not {frame.dtype} of shape {frame.shape}"
        )
    thickness = max(1, min(labels.shape) // 400)
    edge = np.zeros(labels.shape, bool)
    for values, marks in ((labels, edge), (labels.T, edge.T)):
        differs = values[thickness:] != values[:-thickness]
        marks[thickness:] |= differs
        marks[:-thickness] |= differs

    where = np.flatnonzero(labels >= classes.foreground.start)
    numbers, solid = labels.ravel()[where], edge.ravel()[where]
    ignored = numbers == IGNORE
    solid[ignored] = sum(np.divmod(where[ignored], labels.shape[1])) // thickness % 6 == 0
    palette = np.full((IGNORE + 1, 3), _GREY, np.uint16)
    palette[: len(classes)] = class_colours(classes)

    result = frame.copy()
    pixels = result.reshape(-1, 3)
    weight = np.where(solid, np.uint16(256), np.uint16(256 * _OPACITY))[:, None]
    mixed = pixels.take(where, axis=0) * (256 - weight) + palette.take(numbers, axis=0) * weight
    pixels[where] = mixed >> 8
    return result


def overlay_sheet(
    rows: Iterable[tuple[str, Scan, Mapping[str, np.ndarray]]], classes: ClassTable
) -> Image.Image:
    """A legend, and for each `(title, scan, label maps by name)` the image and its overlays.

    A volume shows the axial, coronal and sagittal slices that hold the most classes, as a
    radiologist reads them: the patient's right, or front, is on the left. Only its first channel
    is shown. `rows` is read one at a time, and no scan is kept.
    """
    tiles = list(itertools.starmap(functools.partial(_tile, classes=classes), rows))
    body = _pack(tiles, _SHEET_WIDTH - 2 * _MARGIN, _MARGIN)
    colours = class_colours(classes)
    keys = [_text(classes.names[i], swatch=tuple(colours[i].tolist())) for i in classes.foreground]
    legend = _pack(keys, max(body.width, _PANEL_SIZES[1]), _GAP)
    return _pack([legend, body], 0, _MARGIN // 2, border=_MARGIN)


def _tile(
    title: str, scan: Scan, maps: Mapping[str, np.ndarray], classes: ClassTable
) -> Image.Image:
    """One case: a column for the image and for each label map, and a line for each view."""
    for name, labels in maps.items():
        if labels.shape != scan.geometry.shape:
            raise ValueError(f"{title}: {name} has shape {labels.shape}, not {scan.geometry.shape}")
    views = _views(scan, list(maps.values()), classes)
    side = np.clip(max(max(image.shape[:2]) for image, _, _ in views), *_PANEL_SIZES)
    scale = side / max(max(extent) for _, _, extent in views)

    columns = [[_text(name, ink=_GREY, limit=side)] for name in ("image", *maps)]
    for rgb, (_, planes, extent) in zip(_to_rgb(views, classes), views, strict=True):
        height, width = (max(1, round(length * scale)) for length in extent)
        panel = Image.fromarray(rgb).resize((width, height), Image.Resampling.BICUBIC)
        columns[0].append(panel)
        for column, plane in zip(columns[1:], planes, strict=True):
            shown = Image.fromarray(plane.astype(np.uint8))
            shown = shown.resize(panel.size, Image.Resampling.NEAREST)
            column.append(Image.fromarray(blend(np.asarray(panel), np.asarray(shown), classes)))
    grid = _pack([_pack(column, 0, _GAP) for column in columns], np.inf, _GAP)
    return _pack([_text(title, limit=grid.width), grid], 0, 0)


def _views(scan: Scan, maps: list[np.ndarray], classes: ClassTable) -> list[_View]:
    if len(scan.geometry.shape) == 2:
        return [(scan.array, maps, scan.geometry.shape)]
    grid = scan.geometry.canonical()
    volumes = [scan.geometry.to_canonical(array) for array in (scan.array[..., 0], *maps)]
    views: list[_View] = []
    for axis in (2, 1, 0):
        image, *labels = stacks = [np.moveaxis(volume, axis, 0) for volume in volumes]
        index = _richest_slice(labels, classes, default=len(image) // 2)
        plane, *planes = (stack[index].T[::-1, ::-1] for stack in stacks)
        extent = np.delete(np.multiply(grid.shape, grid.spacing), axis)[::-1]
        views.append((plane[..., None], planes, tuple(extent)))
    return views


def _richest_slice(maps: list[np.ndarray], classes: ClassTable, default: int) -> int:
    """The slice with the most classes, then the most of each, in the first map that has any."""
    for labels in maps:
        counts = np.array([np.bincount(s.ravel("K"), minlength=IGNORE + 1) for s in labels])
        counts = counts[:, classes.foreground]
        if counts.any():
            return int(np.lexsort([np.log1p(counts).sum(1), (counts > 0).sum(1)])[-1])
    return default


def _to_rgb(views: list[_View], classes: ClassTable) -> list[np.ndarray]:
    """Colour frames as they are; anything else in one window, set around the foreground."""
    images = [image if image.shape[-1] == 3 else image[..., [0, 0, 0]] for image, _, _ in views]
    if views[0][0].shape[-1] == 3 and images[0].dtype == np.uint8:
        return images
    near = [
        image[ndimage.maximum_filter(np.isin(plane, classes.foreground), 9)].ravel()
        for image, (_, planes, _) in zip(images, views, strict=True)
        for plane in planes
    ]
    low, high = 0.0, 1.0
    for samples in (near, [image.ravel() for image in images]):
        values = np.concatenate([np.empty(0), *samples])
        values = values[np.isfinite(values)]
        if values.size and (window := np.percentile(values, (2, 99.5)))[0] < window[1]:
            low, high = window[0] - 0.1 * np.ptp(window), window[1]
            break
    return [np.interp(np.nan_to_num(i), (low, high), (0, 255)).astype(np.uint8) for i in images]


def _text(
    text: str,
    *,
    ink: tuple[int, ...] = _INK,
    swatch: tuple[int, ...] | None = None,
    limit: float = np.inf,
) -> Image.Image:
    """A line of text, after a square of colour if given, that keeps its end if it is too long."""
    font, indent = ImageFont.load_default(14), _LINE if swatch else 0
    while len(text) > 4 and font.getlength(text) > limit:
        text = "..." + text[4:]
    image = Image.new("RGB", (int(font.getlength(text)) + 2 * indent + 1, _LINE), _PAPER)
    draw = ImageDraw.Draw(image)
    if swatch:
        draw.rectangle((0, 3, 13, 16), swatch)
    draw.text((indent, 1), text, ink, font)
    return image


def _pack(images: Sequence[Image.Image], width: float, gap: int, border: int = 0) -> Image.Image:
    """Sets images left to right, on a new line whenever `width` would be passed."""
    places, x, y, right, bottom = [], 0, 0, 1, 1
    for image in images:
        if x and x + image.width > width:
            x, y = 0, bottom + gap
        places.append((x + border, y + border))
        right, bottom = max(right, x + image.width), max(bottom, y + image.height)
        x += image.width + gap
    sheet = Image.new("RGB", (right + 2 * border, bottom + 2 * border), _PAPER)
    for image, place in zip(images, places, strict=True):
        sheet.paste(image, place)
    return sheet
