"""Many cases and a legend in one picture."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.geometry import Scan
from raunet_jax.overlay.colours import class_colours
from raunet_jax.overlay.planes import draw_planes

_GREY, _PAPER, _INK = (150, 150, 150), (22, 24, 28), (226, 228, 232)
_PANEL_SIZES = (208, 420)
"""The least and the most pixels along a panel's longer side."""
_SHEET_WIDTH, _MARGIN, _GAP, _LINE = 1320, 16, 4, 20


def overlay_sheet(
    rows: Iterable[tuple[str, Scan, Mapping[str, np.ndarray]]], classes: ClassTable
) -> Image.Image:
    """A legend, and for each `(title, scan, label maps by name)` the image and its overlays.

    See `draw_planes` for what is shown. `rows` is read one at a time, and no scan is kept.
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
    """One case: a column for the image and for each label map, and a line for each plane."""
    try:
        planes = draw_planes(scan, maps, classes, sizes=_PANEL_SIZES)
    except ValueError as error:
        raise ValueError(f"{title}: {error}") from error
    side = max(max(plane.image.size) for plane in planes)
    headings = [_text(name, ink=_GREY, limit=side) for name in ("image", *maps)]
    columns = zip(headings, *([p.image, *p.overlays.values()] for p in planes), strict=True)
    grid = _pack([_pack(column, 0, _GAP) for column in columns], np.inf, _GAP)
    return _pack([_text(title, limit=grid.width), grid], 0, 0)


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
