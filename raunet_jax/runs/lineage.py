"""The cases that a model and its ancestors have seen, known by content and never by name."""

from collections.abc import Collection
from typing import Annotated

from pydantic import PlainSerializer

from raunet_jax.core.settings import Settings
from raunet_jax.data.fingerprint import Fingerprint

Hashes = Annotated[frozenset[str], PlainSerializer(sorted, list[str], when_used="json")]


class Lineage(Settings):
    """What a model, or any model that it started from, has seen. Format 1 stored none of it.

    Attributes:
      trained_on: the `image_hash` of each case that they trained on.
      validated_on: likewise, of the cases that they validated on and never trained on.
      trained_labels, validated_labels: the `labels_hash` of their cases. One may be in both.
      fold: the model's own `data.split.fold`.
    """

    trained_on: Hashes = frozenset()
    validated_on: Hashes = frozenset()
    trained_labels: Hashes = frozenset()
    validated_labels: Hashes = frozenset()
    fold: int = 0

    def extended(
        self, train: Collection[Fingerprint], validation: Collection[Fingerprint], fold: int
    ) -> "Lineage":
        """That of a model which starts from this one, and has these cases."""
        images = self.trained_on | {case.image_hash for case in train}
        return Lineage(
            trained_on=images,
            validated_on=(self.validated_on | {case.image_hash for case in validation}) - images,
            trained_labels=self.trained_labels | _labels(train),
            validated_labels=self.validated_labels | _labels(validation),
            fold=fold,
        )


def _labels(cases: Collection[Fingerprint]) -> set[str]:
    return {case.labels_hash for case in cases if case.labels_hash}
