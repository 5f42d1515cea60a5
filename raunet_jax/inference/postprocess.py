"""Removing specks from a mask."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from raunet_jax.core.classes import IGNORE


class _Piece(NamedTuple):
    """A view of the labels around a piece, which of those are the piece, and its class."""

    around: np.ndarray
    inside: np.ndarray
    number: int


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
    waiting = list(_small_pieces(labels, math.prod(spacing), min_size))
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


def _small_pieces(labels: np.ndarray, voxel: float, min_sizes: Sequence[float]) -> Iterator[_Piece]:
    corners = np.ones((3,) * labels.ndim)
    boxes = [tuple(slice(0, n) for n in labels.shape), *ndimage.find_objects(labels)]
    for number, (box, min_size) in enumerate(zip(boxes, min_sizes, strict=False)):
        if box is None or not min_size:
            continue
        region = labels[_widened(box)]
        members = region == number
        pieces, _ = ndimage.label(members, corners)
        sizes = np.bincount(pieces[members]) * voxel
        for index, own_box in enumerate(ndimage.find_objects(pieces), 1):
            if sizes[index] < min_size:
                wider = _widened(own_box)
                yield _Piece(region[wider], pieces[wider] == index, number)


def _widened(box: Sequence[slice]) -> tuple[slice, ...]:
    return tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in box)


def _commonest_neighbour(piece: _Piece) -> int | None:
    neighbours = piece.around[ndimage.binary_dilation(piece.inside)]
    votes = np.bincount(neighbours[neighbours != IGNORE])
    return int(votes.argmax()) if votes.size else None
