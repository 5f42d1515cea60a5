"""Scores of label maps, in NumPy: overlap, surface distances, and precision against sensitivity."""

from raunet_jax.metrics.curves import THRESHOLDS, area_under_curve, threshold_counts
from raunet_jax.metrics.overlap import confusion_matrix, dice, iou
from raunet_jax.metrics.surface import SurfaceScores, surface_scores

__all__ = [
    "THRESHOLDS",
    "SurfaceScores",
    "area_under_curve",
    "confusion_matrix",
    "dice",
    "iou",
    "surface_scores",
    "threshold_counts",
]
