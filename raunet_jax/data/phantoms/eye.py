"""A synthetic eye as a surgical microscope shows it."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

_IRIS_COLOURS = ((112, 74, 42), (84, 112, 128), (108, 106, 66), (84, 54, 36))


class Picture:
    """Float RGB pixels. `x` and `y` start at the centre, and the shorter side is 2 long."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.pixel = 2 / min(shape)
        self.rgb = np.zeros((*shape, 3), np.float32)
        y, x = ((np.arange(n, dtype=np.float32) - (n - 1) / 2) * self.pixel for n in shape)
        self.y, self.x = y[:, None], x[None, :]

    def cover(self, distance: np.ndarray, softness: float = 0) -> np.ndarray:
        """The antialiased opacity of a shape, from a signed distance that is negative inside."""
        return np.clip(0.5 - distance / max(softness, self.pixel), 0, 1)

    def paint(
        self, opacity: np.ndarray, colour: tuple[float, ...], shade: np.ndarray | float = 1.0
    ) -> None:
        """Lays `colour`, scaled by `shade`, over the picture."""
        where = opacity > 0
        paint = np.broadcast_to(shade, self.shape)[where, None] * np.array(colour, np.float32)
        under = self.rgb[where]
        self.rgb[where] = under + opacity[where, None] * (paint - under)


def paint_eye(picture: Picture, rng: np.random.Generator) -> None:
    """Sclera with vessels, a fibrous iris, and a dilated pupil with its red reflex."""
    centre = rng.uniform(-0.12, 0.12, 2).tolist()
    x, y = picture.x - centre[0], picture.y - centre[1]
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    limbus = rng.uniform(0.68, 0.82)
    pupil = limbus * rng.uniform(0.52, 0.7)

    picture.rgb[:] = np.array([230, 208, 192]) + rng.uniform(-8, 8, 3)
    picture.paint(np.clip(0.2 + 0.12 * _clouds(picture, 7, rng), 0, 1), (214, 112, 100))
    picture.paint(0.7 * _vessels(picture, rng), (176, 44, 44))

    polar = ndimage.gaussian_filter(rng.standard_normal((12, 220)), (1.5, 0.8), mode="wrap")
    fibres = ndimage.map_coordinates(
        polar / polar.std(), [radius * 14, angle * 220 / (2 * np.pi)], order=1, mode="grid-wrap"
    )
    rim = np.clip((limbus - radius) / 0.12, 0, 1)
    iris = _IRIS_COLOURS[rng.integers(len(_IRIS_COLOURS))]
    picture.paint(picture.cover(radius - limbus - 0.03, 0.16) * 0.7, (140, 136, 146))
    picture.paint(picture.cover(radius - limbus, 0.07), iris, 0.7 + rim * (0.35 + 0.15 * fibres))

    picture.paint(picture.cover(radius - pupil - 0.02, 0.03), (44, 22, 16))
    glow = 1 - 0.5 * (np.hypot(x - 0.08, y + 0.06) / pupil) ** 2 + 0.04 * _clouds(picture, 12, rng)
    reflex = (rng.uniform(190, 230), rng.uniform(62, 98), 34)
    picture.paint(picture.cover(radius - pupil, 0.02), reflex, glow)


def paint_glare(picture: Picture, rng: np.random.Generator) -> None:
    """The lamps' reflections on the cornea, and smaller ones on the wet sclera."""
    lamps = rng.uniform(-0.25, 0.25, 2) + np.array([[0, 0], [0.12, 0.03]])
    spots = np.concatenate([lamps, rng.uniform(-0.95, 0.95, (rng.integers(1, 5), 2))])
    sizes = [0.045, 0.03, *rng.uniform(0.012, 0.03, len(spots) - 2).tolist()]
    glare = np.zeros(picture.shape, np.float32)
    for (x, y), size in zip(spots.tolist(), sizes, strict=True):
        glare += np.exp(-(((picture.x - x) / size) ** 2)) * np.exp(-(((picture.y - y) / size) ** 2))
    picture.paint(np.clip(1.8 * glare - 0.01, 0, 1), (285, 285, 280))


def _clouds(picture: Picture, cells: int, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of about unit variance."""
    coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((picture.shape[1], picture.shape[0]), Image.Resampling.BICUBIC))


def _vessels(picture: Picture, rng: np.random.Generator) -> np.ndarray:
    """The opacity of vessels that wander in from the edge, thinning and forking."""
    height, width = picture.shape
    zoom = -(-600 // min(height, width))
    layer = Image.new("L", (width * zoom, height * zoom))
    draw, scale = ImageDraw.Draw(layer), zoom / picture.pixel
    middle = complex(*layer.size) / 2
    for angle in rng.uniform(0, 2 * np.pi, 26):
        start, heading = rng.uniform(1.3, 2) * np.exp(1j * angle), angle + np.pi
        for steps, thickness in ((36, 0.016), (20, 0.009), (12, 0.006)):
            headings = heading + rng.normal(0, 0.12, steps).cumsum() + rng.normal(0, 0.4, steps)
            path = start + 0.03 * np.exp(1j * headings).cumsum()
            points = [(point.real, point.imag) for point in middle + scale * path]
            draw.line(points, int(rng.integers(130, 256)), round(thickness * scale), "curve")
            start, heading = path[rng.integers(steps // 3, steps)], heading + rng.uniform(-1, 1)
    return np.asarray(layer.reduce(zoom), np.float32) / 255
