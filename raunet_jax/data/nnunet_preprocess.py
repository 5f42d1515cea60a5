"""nnU-Net's way from a scan to the network's grid: crop, scale, resample. And its way back."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import ndimage, sparse

from raunet_jax.core.geometry import Geometry, Scan, reverse_axes, slice_shape
from raunet_jax.data.plan import IntensityWindow, Plan
from raunet_jax.ops.boxes import bounding_box
from raunet_jax.ops.resample import Decode, join, resample_by, resample_nearest, slab_rows, slabs_of
from raunet_jax.ops.splines import resample_spline, spline_matrix

_LEAST_SCALE = 1e-8


class NnunetGrid:
    """The grid on which a converted model sees one scan.

    Attributes:
      turned: the scan's own grid, with the network's axes.
      box: the part of that which is not 0. The network sees nothing else.
      shape: of that part, once it is resampled.
    """

    def __init__(self, scan: Scan, plan: Plan) -> None:
        assert plan.nnunet is not None
        assert plan.spacing is not None
        self._scan, self._plan, self._steps = scan, plan, plan.nnunet
        axes = self._steps.axes
        self.turned = scan.geometry.with_axes(axes) if axes else scan.geometry
        channels = np.moveaxis(self._turn(scan.array), -1, 0)
        self.box = bounding_box(*channels)
        if not channels[0][self.box].size:
            self.box = tuple(slice(0, n) for n in self.turned.shape)
        self._cropped = channels[0][self.box].shape
        self._spacing = _spacing_as_read(self.turned, scan.geometry)
        self._target = list(plan.spacing)
        if (axis := self._steps.slice_axis) is not None:
            self._target[axis] = self._spacing[axis]
        plan.shape(self._cropped, self._spacing)  # It refuses a grid that is absurd.
        lengths = zip(self._spacing, self._target, self._cropped, strict=True)
        self.shape = tuple(max(1, round(old / new * n)) for old, new, n in lengths)

    def image(self) -> np.ndarray:
        """Float16 `[*shape, channels]`."""
        plan, orders, pixels = self._plan, self._steps.image, self._turn(self._scan.array)[self.box]
        inside = None
        if "non_zero" in plan.schemes:
            inside = ndimage.binary_fill_holes(pixels.any(-1))
        thick = orders.thick_axis(self._spacing, self._target)
        image = np.empty((*self.shape, plan.channels), np.float16, "F")
        for c, (scheme, window) in enumerate(itertools.zip_longest(plan.schemes, plan.windows)):
            channel = _scaled(pixels[..., c].astype(np.float32), scheme, window, inside)
            fine = [axis for axis in range(3) if axis != thick]
            channel = resample_spline(channel, self.shape, orders.order, fine)
            if thick is not None:
                channel = resample_spline(channel, self.shape, orders.order_z, [thick])
            image[..., c] = channel
        return image

    def labels(self, labels: np.ndarray) -> np.ndarray:
        """The scan's labels, on the grid of `image`."""
        return resample_nearest(self._turn(labels)[self.box], self.shape)

    def restore(
        self, slabs: Iterable[np.ndarray], decode: Decode | None = None
    ) -> Iterator[np.ndarray]:
        """Slabs of logits on the scan's grid, or of class numbers if there is a way to `decode`.

        The scan's slices need not be the network's, so all logits are held at once.
        """
        slabs = iter(slabs)
        first = next(slabs)
        logits = np.empty((*slice_shape(self.shape), outputs := first.shape[-1]), np.float32)
        logits = self.turned.to_slices(
            reverse_axes(join(itertools.chain([first], slabs), logits), 3)
        )
        orders = self._steps.logits
        thick, matrices, box = orders.thick_axis(self._target, self._spacing), [], []
        for axis, is_flipped in reversed(self.turned.canonical_axes()):
            order = orders.order_z if axis == thick else orders.order
            matrix = spline_matrix(self.shape[axis], self._cropped[axis], order)
            matrices.append(sparse.csr_array(np.flip(matrix) if is_flipped else matrix))
            span, length = self.box[axis], self.turned.shape[axis]
            box.append(slice(length - span.stop, length - span.start) if is_flipped else span)
        inside = resample_by(slabs_of(logits, logits.shape[:-1], outputs), matrices, decode)
        # These logits are certain of the background, both to a softmax and to sigmoids.
        outside = np.array([-50, *[-100] * (outputs - 1)], np.float32)
        shape = slice_shape(self.turned.canonical().shape)
        return _uncropped(inside, box, shape, np.zeros((), np.uint8) if decode else outside)

    def _turn(self, array: np.ndarray) -> np.ndarray:
        return self.turned.from_canonical(self._scan.geometry.to_canonical(array))


def _spacing_as_read(turned: Geometry, stored: Geometry) -> list[float]:
    """nnU-Net takes a NIfTI header's own spacing, and the last digit can decide a rounded size."""
    stated = stored.nifti_header.get_zooms()[:3] if stored.nifti_header is not None else ()
    return [
        next((float(s) for s in stated if np.isclose(s, measured, rtol=1e-6)), measured)
        for measured in turned.spacing
    ]


def _scaled(
    channel: np.ndarray, scheme: str, window: IntensityWindow | None, inside: np.ndarray | None
) -> np.ndarray:
    """Scales a channel in place."""
    if window:
        offset, scale = window.mean, window.std
        channel.clip(window.low, window.high, out=channel)
    elif scheme == "range":
        offset, scale = channel.min(), np.ptp(channel)
    elif scheme in ("case", "non_zero"):
        values = channel[inside] if scheme == "non_zero" and np.any(inside) else channel
        offset, scale = float(values.mean(dtype=np.float64)), float(values.std())
    else:
        offset, scale = 0, 255 if scheme == "bytes" else 1
    channel -= offset
    channel /= max(scale, _LEAST_SCALE)
    if scheme == "non_zero":
        channel *= inside
    return channel


def _uncropped(
    slabs: Iterable[np.ndarray], box: Sequence[slice], shape: Sequence[int], fill: np.ndarray
) -> Iterator[np.ndarray]:
    """Slabs of a grid of `shape`, from those of its `box`."""

    def filled(rows: int) -> np.ndarray:
        return np.full((rows, *shape[1:], *fill.shape), fill)

    def margin(rows: int) -> Iterator[np.ndarray]:
        step = slab_rows(shape, fill.size)
        return (filled(min(step, rows - start)) for start in range(0, rows, step))

    yield from margin(box[0].start)
    for slab in slabs:
        whole = filled(len(slab))
        whole[:, *box[1:]] = slab
        yield whole
    yield from margin(shape[0] - box[0].stop)
