"""Recognising the cases that a model has seen, by their content, and scoring them apart."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.evaluation.measure import Measures
from raunet_jax.evaluation.scores import Scores, Seen, is_training, score


class Clues(NamedTuple):
    """A case's patient or video, `labels_hash`, `image_hash` and `case_checksum`, if known;
    and whether its labels are a simple shape."""

    group: str
    labels: str | None = None
    image: str | None = None
    checksum: int | None = None
    simple: bool = False


@dataclass(frozen=True)
class KnownCases:
    """What each of a model's cases was to it.

    Attributes:
      images: by `image_hash`.
      checksums: by `case_checksum`, for the cases of a run of format 1.
      labels: by `labels_hash`. None if they cannot be had, so that only images tell.
    """

    images: Mapping[str | None, Seen]
    checksums: Mapping[int | None, Seen]
    labels: Mapping[str | None, Seen] | None

    def recognise(self, cases: Mapping[str, Clues]) -> dict[str, Seen | None]:
        """What each case was to the model, or None if it is new.

        Labels outlast a change of pixels, but prove nothing if several groups have the same.
        Nor does a simple shape on an image that the model does not know.
        """
        holders = Counter(labels for labels, _ in {(c.labels, c.group) for c in cases.values()})

        def role(case: Clues) -> Seen | None:
            sides = self.images.get(case.image), self.checksums.get(case.checksum)
            if any(sides):
                return "training" if "training" in sides else "validation"
            if case.labels and self.labels is not None and not (case.image and case.simple):
                side = self.labels.get(case.labels)
                if not side or (side != "unknown" and holders[case.labels] == 1):
                    return side
            return None if case.image else "unknown"

        return {name: role(case) for name, case in cases.items()}


def roles[K](
    training: Collection[K], validation: Collection[K], shared: Collection[K] = ()
) -> dict[K | None, Seen]:
    """Each key with the side that it is on. Those `shared` by several cases tell nothing."""
    sides: dict[Seen, Collection[K]] = {
        "validation": validation,
        "training": training,
        "unknown": shared,
    }
    return {key: side for side, keys in sides.items() for key in keys}


def repeated(hashes: Collection[str | None]) -> set[str]:
    """Those that occur more than once."""
    return {each for each, count in Counter(hashes).items() if each and count > 1}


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
