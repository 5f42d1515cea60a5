"""Recognising the cases that a model has seen, by their content, and scoring them apart."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.content import case_checksum, image_hash, labels_hash
from raunet_jax.evaluation.measure import Measures
from raunet_jax.evaluation.scores import Scores, Seen, is_training, score


@dataclass(frozen=True)
class KnownCases:
    """What each of a model's cases was to it.

    Attributes:
      images: by `image_hash`.
      checksums: by `case_checksum`, for a run that has no hashes.
      labels: by `labels_hash`. None if they cannot be had, so that only images tell.
    """

    images: Mapping[str, Seen] = field(default_factory=dict)
    checksums: Mapping[int, Seen] = field(default_factory=dict)
    labels: Mapping[str, Seen] | None = None

    def by_image(self, scan: Scan, truth: np.ndarray) -> Seen | None:
        """None if the case is new. `truth` lies on the scan's grid."""
        if self.images:
            return self.images.get(image_hash(scan))
        return self.checksums.get(case_checksum(scan, truth))

    def by_labels(self, truth: np.ndarray, grid: Geometry) -> Seen | None:
        """For want of the image. One class alone, as in an empty mask, could be any case's."""
        if self.labels is None or truth.min() >= truth.max(where=truth != IGNORE, initial=0):
            return "unknown"
        return self.labels.get(labels_hash(truth, grid) or "")


def roles[K](training: Collection[K], validation: Collection[K], both: Seen) -> dict[K, Seen]:
    """Each key with the side that it is on."""
    found: dict[K, Seen] = dict.fromkeys(training, "training")
    for key in validation:
        found[key] = both if key in training else "validation"
    return found


def spread_over_groups(
    seen: Mapping[str, Seen | None], groups: Mapping[str, str]
) -> dict[str, Seen]:
    """The cases that are not new, given that a patient or video is on one side as a whole.

    Args:
      groups: of the cases whose patient or video is known.
    """
    sides: dict[str, set[Seen | None]] = {}
    for case, group in groups.items():
        sides.setdefault(group, set()).add(seen[case])
    result = dict(seen)
    for case, group in groups.items():
        if "training" in sides[group] and seen[case] != "training":
            result[case] = "training group"
        elif seen[case] == "unknown" and sides[group] != {"unknown"}:
            result[case] = "validation" if "validation" in sides[group] else None
    return {case: role for case, role in result.items() if role}


def score_apart(
    measures: Mapping[str, Measures],
    seen: Mapping[str, Seen],
    classes: ClassTable,
    settings: ScoreSettings,
) -> Scores:
    """`score`, in which training cases share no summary with others."""
    parts = []
    for training in (False, True):
        if part := {n: m for n, m in measures.items() if is_training(seen.get(n)) == training}:
            parts.append(score(part, classes, settings))
            parts[-1].seen = {name: seen[name] for name in part if name in seen}
    if len(parts) == 2:
        parts[0].training = parts[1]
    return parts[0]
