"""Segmenting on accelerators: a scan's own pixels go in, and only bytes of its mask come back.

It gives what `WindowedNetwork` gives on the host, which a CPU and the very largest scans use. A
volume's windows are dealt out to all devices of this host. Everything is in the axis order of
`Geometry.to_slices`, and padded to standard sizes, so that few programs are compiled.
"""

import contextlib
import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from raunet_jax.core.geometry import Scan, slice_shape
from raunet_jax.core.label_encoding import LabelEncoding
from raunet_jax.data.preprocess import check_fit, intensity_scale, planned_shape
from raunet_jax.inference.coarse_to_fine import (
    CELL,
    Coverage,
    Finding,
    cell_maxima,
    finding,
    occupied_cells,
    search,
)
from raunet_jax.inference.sliding_window import Window, sliding_windows
from raunet_jax.inference.windowed_network import (
    WindowedNetwork,
    diverged,
    one_ahead,
    weighted_logits,
)
from raunet_jax.ops.boxes import standard_size
from raunet_jax.ops.compiler import arithmetic_in, jit
from raunet_jax.ops.device_resample import Taps, linear_taps, resample_with

_SLAB_VALUES = 2**27
_WHOLE, _EACH = PartitionSpec(), PartitionSpec("device")
# Two volumes at once might not fit, and their exchanges between devices could wait on each other.
_ONE_VOLUME_AT_A_TIME = threading.Lock()


class _Grid(NamedTuple):
    """A network's grid for a scan. It lies at `offset` in an array of the shape `padded`."""

    shape: tuple[int, ...]
    offset: tuple[int, ...]
    padded: tuple[int, ...]

    @classmethod
    def of(cls, network: WindowedNetwork, scan: Scan) -> "_Grid":
        shape = slice_shape(planned_shape(scan.geometry, network.plan))
        sizes = list(zip(shape, slice_shape(network.window), strict=True))
        offset = tuple(max(0, width - n) // 2 for n, width in sizes)
        return cls(shape, offset, tuple(w if n <= w else standard_size(n) for n, w in sizes))


def device_memory() -> int:
    """The bytes that JAX may use on each accelerator, and 0 on a CPU."""
    device = jax.local_devices()[0]
    return 0 if device.platform == "cpu" else (device.memory_stats() or {}).get("bytes_limit", 0)


def fits(networks: Sequence[WindowedNetwork], scan: Scan, outputs: int) -> bool:
    """Whether the scan and all its logits leave half of an accelerator to the network."""
    if not (memory := device_memory()) or scan.geometry.rank != networks[0].plan.rank:
        return False
    if any(network.plan.nnunet for network in networks):  # Only the host has their resampling.
        return False
    pixels = math.prod(map(standard_size, scan.geometry.shape)) * scan.array.shape[-1]
    logits = sum(math.prod(_Grid.of(each, scan).padded) for each in networks) * outputs
    return 4 * (3 * pixels + 2 * logits + 3 * _SLAB_VALUES) < memory / 2


def segment(
    networks: Sequence[WindowedNetwork],
    scan: Scan,
    encoding: LabelEncoding,
    labels: np.ndarray,
    maps: np.ndarray | None,
) -> None:
    """Fills in `labels`, and any probability `maps`. Both lie on the scan's grid."""
    for network in networks:
        check_fit(scan, network.plan)
    scales = [intensity_scale(scan, network.plan) for network in networks]
    grids, geometry = [_Grid.of(network, scan) for network in networks], scan.geometry
    image = geometry.to_slices(scan.array)
    shape, pixels = image.shape[:-1], _padded(image)
    # A frame is quicker than the host can read the next, so more devices would gain nothing.
    mesh = Mesh(np.array(jax.local_devices()[: 1 if geometry.is_frame else None]), ("device",))
    with contextlib.nullcontext() if geometry.is_frame else _ONE_VOLUME_AT_A_TIME:
        on_device = jax.device_put(pixels, NamedSharding(mesh, _WHOLE))
        logits, finite = zip(
            *(
                _blended(network, grid, _prepared(on_device, scale, shape, grid), mesh)
                for network, grid, scale in zip(networks, grids, scales, strict=True)
            ),
            strict=True,
        )
        del on_device
        results = [geometry.to_slices(each) for each in (labels, maps) if each is not None]
        for start, slabs in one_ahead(_restored(logits, grids, shape, encoding, maps is not None)):
            for result, slab in zip(results, slabs, strict=True):
                rows = result[start : start + len(slab)]
                rows[...] = np.asarray(slab)[*map(slice, rows.shape)]
    if not all(finite):
        raise diverged()


def _padded(image: np.ndarray) -> np.ndarray:
    *shape, channels = image.shape
    dtype = jax.dtypes.canonicalize_dtype(image.dtype.newbyteorder("="))
    padded = np.zeros((*map(standard_size, shape), channels), dtype)
    padded[*map(slice, shape)] = image
    return padded


def _prepared(pixels: jax.Array, scale: np.ndarray, shape: Sequence[int], grid: _Grid) -> jax.Array:
    """As `preprocess_image`, with zeros all around."""
    axes = zip(shape, *grid, strict=True)
    return _prepare(pixels, scale, [linear_taps(n, m).part(-at, size) for n, m, at, size in axes])


@jax.jit
def _prepare(pixels: jax.Array, scale: jax.Array, taps: Sequence[Taps]) -> jax.Array:
    low, high, mean, std = scale
    scaled = (pixels.astype(jnp.float32).clip(low, high) - mean) / std
    return resample_with(scaled, taps).astype(jnp.float16)


def _blended(
    network: WindowedNetwork, grid: _Grid, image: jax.Array, mesh: Mesh
) -> tuple[jax.Array, jax.Array]:
    """The windows' blended logits, and whether they are finite, on the first device."""
    size, programs = slice_shape(network.window), _programs(mesh)
    forward = network.forward_on(NamedSharding(mesh, _WHOLE))
    windows = sliding_windows(grid.shape, size, network.overlap)
    encoding, total = network.coarse_to_fine if len(windows) > 1 else None, None

    def run(chosen: Sequence[Window]) -> list[Finding]:
        nonlocal total
        findings = []
        for batch in itertools.batched(chosen, mesh.size):
            idle = (0, mesh.size - len(batch)), (0, 0)  # They get a window of no weight.
            corners = np.pad(np.int32([[part.start for part in w.covers] for w in batch]), idle)
            weights = [np.pad(axis, idle) for axis in zip(*(w.weights for w in batch), strict=True)]
            pixels = programs.cut(image, corners, size)
            logits = programs.run(forward, network.mirror, pixels, weights)
            if total is None:
                total = programs.zeros((mesh.size, *grid.padded, logits.shape[-1]))
            total = programs.add(total, logits, corners)
            if encoding:
                findings.append(programs.find(encoding, logits, weights))
        if network.log:
            network.log.count += len(chosen)
        rows = (row for each in jax.device_get(findings) for row in zip(*each, strict=True))
        return list(itertools.starmap(Finding, rows))[: len(chosen)]

    coverage = None
    if encoding:
        coverage = search(windows, _occupied(image, grid), run)
    else:
        run(windows)
    blended, finite = (each.addressable_data(0) for each in programs.finish(total))
    return _mean(_padded_coverage(coverage, grid), blended) if coverage else blended, finite


def _occupied(image: jax.Array, grid: _Grid) -> np.ndarray:
    """The `occupied_cells` of the grid itself, whose padding is no part of the scan."""
    rows = [at + np.minimum(np.arange(size), n - 1) for n, at, size in zip(*grid, strict=True)]
    maxima, darkest = jax.device_get(_extremes(image.addressable_data(0), rows))
    return occupied_cells(maxima[*(slice(math.ceil(n / CELL)) for n in grid.shape)], darkest)


@jax.jit
def _extremes(image: jax.Array, rows: Sequence[jax.Array]) -> tuple[jax.Array, jax.Array]:
    for axis, index in enumerate(rows):
        image = jnp.take(image, index, axis, mode="clip")
    return cell_maxima(image), image.min(range(len(rows)))


def _padded_coverage(coverage: Coverage, grid: _Grid) -> Coverage:
    spare = [(0, standard_size(places) - places) for places in coverage.run.shape]
    weights = [
        np.pad(each, (more, (at, size - n - at)))
        for each, more, n, at, size in zip(coverage.weights, spare, *grid, strict=True)
    ]
    return Coverage(np.pad(coverage.run, spare), weights, coverage.background)


@functools.partial(jax.jit, donate_argnums=1)
def _mean(coverage: Coverage, sums: jax.Array) -> jax.Array:
    with arithmetic_in(jnp.float32):
        return coverage.mean(sums)


class _Programs(NamedTuple):
    """The steps of `_blended`. Arrays begin with an axis of devices, each with its own sum.

    Only `run` holds the network, and it does not depend on the shape of the scan.
    """

    cut: Callable
    run: Callable
    find: Callable
    zeros: Callable
    add: Callable
    finish: Callable


@functools.cache
def _programs(mesh: Mesh) -> _Programs:
    def on_each(function: Callable, *arguments: object) -> Any:
        """`function` of each device's item of the arguments."""

        def of_own(*own: object) -> Any:
            return jax.tree.map(lambda y: y[None], function(*jax.tree.map(lambda x: x[0], own)))

        each = jax.shard_map(of_own, mesh=mesh, in_specs=_EACH, out_specs=_EACH, check_vma=False)
        return each(*arguments)

    def cut(image: jax.Array, corners: jax.Array, size: tuple[int, ...]) -> jax.Array:
        shape = (*size, image.shape[-1])
        return on_each(lambda corner: lax.dynamic_slice(image, [*corner, 0], shape), corners)

    def run(forward: jax.tree_util.Partial, mirror: tuple[int, ...], *windows: object) -> jax.Array:
        return on_each(functools.partial(weighted_logits, forward, mirror), *windows)

    def find(encoding: LabelEncoding, *windows: object) -> Finding:
        return on_each(functools.partial(finding, encoding), *windows)

    def add(total: jax.Array, logits: jax.Array, corner: jax.Array) -> jax.Array:
        logits += lax.dynamic_slice(total, [*corner, 0], logits.shape)
        return lax.dynamic_update_slice(total, logits, [*corner, 0])

    def finish(total: jax.Array) -> tuple[jax.Array, jax.Array]:
        return total.sum(0), jnp.isfinite(total).all()

    return _Programs(
        jax.jit(cut, static_argnums=2),
        jit(run, static_argnums=1),
        jax.jit(find, static_argnums=0),
        jax.jit(jnp.zeros, static_argnums=0, out_shardings=NamedSharding(mesh, _EACH)),
        jax.jit(functools.partial(on_each, add), donate_argnums=0),
        jax.jit(finish, out_shardings=NamedSharding(mesh, _WHOLE)),
    )


def _restored(
    logits: Sequence[jax.Array],
    grids: Sequence[_Grid],
    shape: Sequence[int],
    encoding: LabelEncoding,
    probabilities: bool,
) -> Iterator[tuple[int, list[jax.Array]]]:
    """For each slab of the scan: its first row, and its labels and perhaps its probabilities."""
    depth, *plane = map(standard_size, shape)
    widest = max(math.prod(plane), *(math.prod(grid.padded[1:]) for grid in grids))
    rows = min(depth, max(1, _SLAB_VALUES // (widest * logits[0].shape[-1])))
    axes = [list(map(linear_taps, grid.shape, shape, grid.offset)) for grid in grids]
    for start in range(0, shape[0], rows):
        starts, sizes = (start, *[0] * len(plane)), (rows, *plane)
        taps = [list(map(Taps.part, each, starts, sizes)) for each in axes]
        slabs = _decode(logits, taps, encoding, probabilities)
        for slab in slabs:
            slab.copy_to_host_async()
        yield start, slabs


@functools.partial(jax.jit, static_argnums=(2, 3))
def _decode(
    logits: Sequence[jax.Array],
    taps: Sequence[Sequence[Taps]],
    encoding: LabelEncoding,
    probabilities: bool,
) -> list[jax.Array]:
    return encoding.decode(list(map(resample_with, logits, taps)), probabilities=probabilities)
