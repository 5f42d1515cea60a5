"""Sending a GPU only the voxels that each patch is taken from.

A box has room for every turn and zoom, so it may hold ten times its patch, while a sample's own
move needs about two. The host lays those pieces end to end, and the device puts them back in boxes.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import grain
import jax
import jax.numpy as jnp
import numpy as np

from raunet_jax.data import sampling
from raunet_jax.data.augment import Augmenter
from raunet_jax.data.sampling import FILL, Batch, read_ahead, stacked
from raunet_jax.runtime.devices import DataParallel


def device_batches(
    stream: Callable[..., grain.MapDataset],
    augment: Augmenter,
    batch_size: int,
    devices: DataParallel,
    steps: range,
) -> Iterator[dict]:
    """The batches of `steps`, packed if that pays.

    Args:
      stream: `sampling.sample_stream`, with all its arguments but `reach`.
    """
    if is_worth_packing(augment, devices):
        return _packed_batches(stream(augment.reach), batch_size, devices, steps)
    return sampling.batches(stream(), batch_size, devices.places, steps)


def is_worth_packing(augment: Augmenter, devices: DataParallel) -> bool:
    """A CPU has nothing to send, and the gathers that unpack are slow on a TPU."""
    is_roomy = len(augment.patch) == 3 and math.prod(augment.box) > 3 * math.prod(augment.patch)
    return is_roomy and devices.mode == "jit" and devices.own[0].platform == "gpu"


def _packed_batches(
    pieces: grain.MapDataset, batch_size: int, devices: DataParallel, steps: range
) -> Iterator[dict]:
    """As `sampling.batches`, from a stream that was given `reach`. Boxes are on their devices."""

    def read(step: int) -> tuple[Batch, list[Batch]]:
        samples = [pieces[step * batch_size + place] for place in devices.places]
        shares = itertools.batched(samples, len(samples) // len(devices.own))
        small = [{key: each[key] for key in each.keys() - FILL.keys()} for each in samples]
        return stacked(small), list(map(_pack, shares))

    for batch, shares in read_ahead(read, steps):
        corners, box = np.split(batch.pop("corner"), len(shares)), batch.pop("box")[0].tolist()
        boxes = [
            _unpack(jax.device_put(share | {"corner": corner}, device), tuple(box))
            for share, corner, device in zip(shares, corners, devices.own, strict=True)
        ]
        yield batch | {part: devices.join([each[part] for each in boxes]) for part in boxes[0]}


def _pack(samples: Sequence[Batch]) -> Batch:
    """The voxels of each part in one row, and the `shape` of each sample's piece."""
    shapes = np.array([each["labels"].shape for each in samples], np.int32)
    ends = shapes.prod(1).cumsum()
    length, packed = packed_length(int(ends[-1])), {"shape": shapes}
    for part in FILL.keys() & samples[0].keys():
        first = samples[0][part]
        row = np.empty((length, *first.shape[shapes.shape[1] :]), first.dtype)
        for sample, place in zip(samples, np.split(row, ends), strict=False):
            place.reshape(sample[part].shape)[...] = sample[part]
        packed[part] = row
    return packed


def packed_length(voxels: int) -> int:
    """The length of the row for so many. There are few lengths, since each compiles `_unpack`."""
    lengths = (math.ceil(2 ** (n / 4)) for n in itertools.count())
    return next(length for length in lengths if length >= voxels)


@functools.partial(jax.jit, static_argnums=1)
def _unpack(packed: Mapping[str, jax.Array], box: tuple[int, ...]) -> dict[str, jax.Array]:
    """The boxes of one device. Outside its piece, a box holds what padding does."""
    sizes, each = packed["shape"].prod(1), (slice(None), *[None] * len(box))
    index, inside = jnp.int32(0), jnp.bool_(True)
    for axis, place in enumerate(jnp.indices(box, sparse=True)):
        within, length = place - packed["corner"][:, axis][each], packed["shape"][:, axis][each]
        index, inside = index * length + within, inside & (within >= 0) & (within < length)
    index = jnp.where(inside, index + (sizes.cumsum() - sizes)[each], -1)
    return {
        part: packed[part].at[index].get(mode="fill", fill_value=fill, wrap_negative_indices=False)
        for part, fill in FILL.items()
        if part in packed
    }
