"""Overlap scores of label maps, from their confusion matrix."""

import numpy as np

from raunet_jax.ops.boxes import bounding_box

_CHUNK = 2**22


def confusion_matrix(truth: np.ndarray, prediction: np.ndarray, num_classes: int) -> np.ndarray:
    """Counts `[true class, predicted class]`. Pixels whose truth is no class are left out.

    >>> confusion_matrix(np.array([0, 1, 1, 255]), np.array([0, 0, 1, 1]), 2).tolist()
    [[1, 0], [1, 1]]
    """
    if truth.shape != prediction.shape:
        raise ValueError(f"truth is {truth.shape}, but prediction is {prediction.shape}")
    counts = np.zeros(num_classes**2, np.int64)
    box = bounding_box(truth, prediction)
    counts[0] = truth.size - truth[box].size
    flags = ["external_loop", "buffered", "zerosize_ok"]
    chunks = np.nditer([truth[box], prediction[box]], flags, buffersize=_CHUNK)  # type: ignore[arg-type]
    for actual, predicted in chunks:
        blank = (actual == 0) & (predicted == 0)
        counts[0] += np.count_nonzero(blank)
        counted = (actual >= 0) & (actual < num_classes) & ~blank
        actual, predicted = actual[counted], predicted[counted]
        if ((predicted < 0) | (predicted >= num_classes)).any():
            raise ValueError("prediction holds a value that is no class where the truth has one")
        pairs = actual.astype(np.intp) * num_classes + predicted
        counts += np.bincount(pairs, minlength=counts.size)
    return counts.reshape(num_classes, num_classes)


def dice(confusion: np.ndarray) -> np.ndarray:
    """`2 TP / (2 TP + FP + FN)` per class of `[..., classes, classes]`; NaN if absent from both.

    >>> dice(np.array([[3, 1, 0], [1, 1, 0], [0, 0, 0]])).tolist()
    [0.75, 0.5, nan]
    """
    return dice_and_iou(np.diagonal(confusion, 0, -2, -1), confusion.sum(-1) + confusion.sum(-2))[0]


def iou(confusion: np.ndarray) -> np.ndarray:
    """`TP / (TP + FP + FN)`, like `dice`.

    >>> iou(np.array([[3, 1], [1, 0]])).tolist()
    [0.6, 0.0]
    """
    return dice_and_iou(np.diagonal(confusion, 0, -2, -1), confusion.sum(-1) + confusion.sum(-2))[1]


def dice_and_iou(shared: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the pixels in both masks, and the sum of the masks' sizes.

    >>> [float(each) for each in dice_and_iou(np.array(3), np.array(8))]
    [0.75, 0.6]
    """
    with np.errstate(invalid="ignore"):
        return 2 * shared / sizes, shared / (sizes - shared)
