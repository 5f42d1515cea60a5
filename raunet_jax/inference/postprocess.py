"""Removing stray pieces from a mask."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from raunet_jax.config.predict_settings import PredictSettings
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.inference.instrument_pieces import tidy_instruments
from raunet_jax.ops.boxes import bounding_box, memory_order


class _Piece(NamedTuple):
    """A view of the labels around a piece, which of those are the piece, and its class."""

    around: np.ndarray
    inside: np.ndarray
    number: int


def postprocess(
    labels: np.ndarray, spacing: Sequence[float], classes: ClassTable, settings: PredictSettings
) -> None:
    """Removes, in place, the pieces that `settings` do not keep."""
    if settings.instruments:
        tidy_instruments(labels, [classes.names.index(name) for name in settings.instruments])
    if any(min_sizes := settings.min_sizes(classes)):
        remove_small_components(labels, spacing, min_sizes)
    if settings.largest_foreground_pieces:
        keep_largest_foreground(labels, settings.largest_foreground_pieces)
    if any(counts := settings.most_pieces(classes)):
        keep_largest_pieces(labels, counts)


def remove_small_components(
    labels: np.ndarray, spacing: Sequence[float], min_size: float | Sequence[float]
) -> None:
    """Gives, in place, each small connected piece the class that most of its neighbours have.

    Pixels that touch at a corner are connected, so that a thin vessel stays one piece. Pieces that
    are removed have no say in each other's new class.

    Args:
      min_size: the least size that is kept, in the units of `spacing`: one for each class, or one
        for all classes but 0.
    """
    if isinstance(min_size, int | float):
        min_size = [0, *[min_size] * int(labels.max())]
    voxel = math.prod(spacing)
    _remove(labels, min_size, lambda sizes, least: sizes * voxel < least)


def keep_largest_pieces(labels: np.ndarray, counts: Sequence[int]) -> None:
    """Like `remove_small_components`, for all but the largest pieces of each class.

    Args:
      counts: how many each class keeps, or 0 for all. A piece as large as the last one stays too.
    """
    _remove(labels, counts, lambda sizes, count: sizes < np.sort(sizes)[-count:][0])


def keep_largest_foreground(labels: np.ndarray, count: int) -> None:
    """Sets to 0, in place, all but the `count` largest pieces of the other classes together."""
    foreground = (labels > 0).view(np.uint8)
    keep_largest_pieces(foreground, [0, count])
    labels *= foreground


def connected_pieces(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pieces of a boolean map, numbered from 1, and their sizes in pixels."""
    pieces, _ = ndimage.label(members, np.ones((3,) * members.ndim))
    return pieces, np.bincount(pieces[members])[1:]


def _remove[L](
    labels: np.ndarray, limits: Sequence[L], fails: Callable[[np.ndarray, L], np.ndarray]
) -> None:
    """Removes the pieces whose sizes fail their class's limit, if it has one."""
    waiting = list(_failing_pieces(labels, limits, fails))
    for piece in waiting:
        piece.around[piece.inside] = IGNORE
    # A piece inside another has to wait until that one has its new class.
    while waiting:
        choices = [(piece, _commonest_neighbour(piece)) for piece in waiting]
        if all(choice is None for _, choice in choices):
            choices = [(piece, piece.number) for piece in waiting]
        for piece, choice in choices:
            if choice is not None:
                piece.around[piece.inside] = choice
        waiting = [piece for piece, choice in choices if choice is None]


def _failing_pieces[L](
    labels: np.ndarray, limits: Sequence[L], fails: Callable[[np.ndarray, L], np.ndarray]
) -> Iterator[_Piece]:
    if not limits[0]:
        labels = labels[_widened(bounding_box(labels))]
    # SciPy goes through an array in C's order, which is slow unless it lies so in memory.
    labels = labels.transpose(memory_order(labels))
    boxes = [tuple(slice(0, n) for n in labels.shape), *ndimage.find_objects(labels)]
    for number, (box, limit) in enumerate(zip(boxes, limits, strict=False)):
        if box is None or not limit:
            continue
        region = labels[_widened(box)]
        pieces, sizes = connected_pieces(region == number)
        if not sizes.size:
            continue
        own_boxes = ndimage.find_objects(pieces)
        for index in np.flatnonzero(fails(sizes, limit)):
            wider = _widened(own_boxes[index])
            yield _Piece(region[wider], pieces[wider] == index + 1, number)


def _widened(box: Sequence[slice]) -> tuple[slice, ...]:
    return tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in box)


def _commonest_neighbour(piece: _Piece) -> int | None:
    neighbours = piece.around[ndimage.binary_dilation(piece.inside)]
    votes = np.bincount(neighbours[neighbours != IGNORE])
    return int(votes.argmax()) if votes.size else None
