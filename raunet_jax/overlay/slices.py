"""Choosing one slice along each axis of a volume, unless none has anything to show."""

import numpy as np

from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.ops.boxes import bounding_box


def richest_slices(maps: list[np.ndarray], classes: ClassTable) -> list[int]:
    """By axis, the slice with most classes, then most of each, in the first map that has any."""
    for labels in maps:
        box = bounding_box(labels) if classes.background else [slice(0, n) for n in labels.shape]
        indices = []
        for axis, span in enumerate(box):
            slices = np.moveaxis(labels[*box], axis, 0)
            rows = [np.bincount(s.ravel("K"), minlength=IGNORE + 1) for s in slices]
            counts = np.reshape(rows, (-1, IGNORE + 1))[:, classes.foreground]
            if not counts.any():
                break
            order = np.lexsort([np.log1p(counts).sum(1), (counts > 0).sum(1)])
            indices.append(span.start + int(order[-1]))
        else:
            return indices
    return []


def worst_slices(truth: np.ndarray, prediction: np.ndarray, classes: ClassTable) -> list[int]:
    """By axis, the slice that costs the most Dice.

    A wrong voxel counts as a share of its classes, so that a small false tumour outweighs the
    rough edge of a large organ.
    """
    planes = (plane.ravel("K") for labels in (truth, prediction) for plane in labels)
    sizes = np.sum([np.bincount(plane, minlength=IGNORE + 1) for plane in planes], 0)
    costs = np.zeros(IGNORE + 1)
    costs[classes.foreground] = 1 / np.maximum(sizes[classes.foreground], 1)
    first, second, third = (np.zeros(length) for length in truth.shape)
    for i, (true, predicted) in enumerate(zip(truth, prediction, strict=True)):
        wrong = rows, columns = np.nonzero((true != predicted) & (true != IGNORE))
        lost = costs[true[wrong]] + costs[predicted[wrong]]
        first[i] = lost.sum()
        second += np.bincount(rows, lost, len(second))
        third += np.bincount(columns, lost, len(third))
    return [int(each.argmax()) for each in (first, second, third)] if first.any() else []
