"""Giving each instrument in a frame one class, and removing specks of instruments.

A network often finds an instrument, but names its tip and its shaft differently. Two pieces of one
instrument meet across its whole width, whereas two instruments only touch at a tip.

The work is done on runs of one class within a row. A frame has a hundred times fewer than pixels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

_LEAST_BORDER = 0.7
"""Pieces are joined if their border is this long, over the width of the wider one."""
_SPECK = 5e-4  # Of a frame.


class _Contacts(NamedTuple):
    """Pairs of runs that touch, each both ways round, and how many pixel edges they share."""

    a: np.ndarray
    b: np.ndarray
    edges: np.ndarray


def tidy_instruments(labels: np.ndarray, numbers: Sequence[int]) -> None:
    """Changes a frame's `labels` in place. `numbers` are the classes that are instruments.

    >>> labels = np.pad([[1, 1, 1, 2]] * 2, 1)
    >>> tidy_instruments(labels, [1, 2])
    >>> labels[1].tolist()
    [0, 1, 1, 1, 1, 0]
    """
    begins = np.ones(labels.shape, bool)
    np.not_equal(labels[:, 1:], labels[:, :-1], out=begins[:, 1:])
    starts = np.flatnonzero(begins)
    before, lengths = labels.take(starts), np.diff(starts, append=labels.size)
    is_instrument = np.isin(before, numbers)
    if not is_instrument.any():
        return
    contacts = _contacts(starts, *labels.shape)
    contacts = _Contacts(*(each[is_instrument[contacts.a]] for each in contacts))

    classes = np.where(is_instrument, _unified(before, lengths, contacts), before)
    pieces = _pieces(classes, contacts)
    is_speck = is_instrument & (np.bincount(pieces, lengths) < _SPECK * labels.size)[pieces]
    _fill(classes, pieces, is_speck, contacts)
    if (classes != before).any():
        labels[...] = classes.repeat(lengths).reshape(labels.shape)


def _contacts(starts: np.ndarray, height: int, width: int) -> _Contacts:
    """Of the runs that begin at these places of a flattened frame."""
    # A row and the next are cut wherever a run begins in either.
    end = (height - 1) * width
    cuts = np.sort(np.concatenate([starts[starts < end], starts[starts >= width] - width]))
    cuts = cuts[np.diff(cuts, prepend=-1) > 0]
    upper, lower = (np.searchsorted(starts, at, "right") - 1 for at in (cuts, cuts + width))
    inner, right = np.flatnonzero(cuts % width), np.flatnonzero(starts % width)
    corners = np.zeros_like(inner)
    kinds = [
        (upper, lower, np.diff(cuts, append=end)),
        (right - 1, right, np.ones_like(right)),
        (upper[inner - 1], lower[inner], corners),
        (lower[inner - 1], upper[inner], corners),
    ]
    both_ways = kinds + [(b, a, edges) for a, b, edges in kinds]
    return _Contacts(*map(np.concatenate, zip(*both_ways, strict=True)))


def _pieces(classes: np.ndarray, contacts: _Contacts) -> np.ndarray:
    """For each run, the number of its connected piece of one class."""
    same = classes[contacts.a] == classes[contacts.b]
    return _groups(contacts.a[same], contacts.b[same], len(classes))


def _unified(classes: np.ndarray, lengths: np.ndarray, contacts: _Contacts) -> np.ndarray:
    """For each run, the class that covers most of its instrument."""
    pieces = _pieces(classes, contacts)
    areas, a, b = np.bincount(pieces, lengths), pieces[contacts.a], pieces[contacts.b]
    outlines = np.bincount(a, contacts.edges * (a != b), len(areas))
    widths = 2 * areas / np.maximum(outlines, 1)

    between = (a != b) & (outlines[b] > 0)  # Only instruments have an outline.
    borders = _sums(contacts.edges[between], a[between], b[between], len(areas)).tocoo()
    a, b = borders.coords
    joined = borders.data >= _LEAST_BORDER * np.maximum(widths[a], widths[b])
    instruments = _groups(a[joined], b[joined], len(areas))[pieces]
    return _winners(lengths, instruments, classes)[instruments]


def _fill(
    classes: np.ndarray, pieces: np.ndarray, is_speck: np.ndarray, contacts: _Contacts
) -> None:
    """Gives each speck the class that borders it most. One inside another waits for that one."""
    a, b, edges = contacts
    while (votes := is_speck[a] & ~is_speck[b] & (edges > 0)).any():
        voted_on = pieces[a[votes]]
        filled = np.isin(pieces, voted_on)
        classes[filled] = _winners(edges[votes], voted_on, classes[b[votes]])[pieces[filled]]
        is_speck = is_speck & ~filled


def _winners(votes: np.ndarray, groups: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each group, the class with the most votes."""
    return sparse.coo_array((votes, (groups, classes))).toarray().argmax(1).astype(classes.dtype)


def _groups(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """Numbers `count` things so that each `a` has the number of its `b`."""
    return csgraph.connected_components(_sums(np.ones(len(a)), a, b, count), directed=False)[1]


def _sums(values: np.ndarray, a: np.ndarray, b: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((values, (a, b)), (count, count))
