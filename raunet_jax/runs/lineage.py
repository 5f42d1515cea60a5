"""The cases that a model and its ancestors have seen, known by content and never by name."""

from collections.abc import Collection
from typing import Annotated

from pydantic import PlainSerializer

from raunet_jax.core.settings import Settings
from raunet_jax.data.fingerprint import Fingerprint
from raunet_jax.evaluation.known_cases import KnownCases, repeated, roles

Hashes = Annotated[frozenset[str], PlainSerializer(sorted, list[str], when_used="json")]
Checksums = Annotated[frozenset[int], PlainSerializer(sorted, list[int], when_used="json")]


class Lineage(Settings):
    """What a model, or any model that it started from, has seen.

    Attributes:
      trained_on: the `image_hash` of each case that they trained on, unless it is blank.
      validated_on: likewise, of the cases that they validated on and never trained on.
      trained_labels, validated_labels: the `labels_hash` of their cases. One may be in both.
      shared_labels: those that several cases of one run had, and so identify none.
      trained_checksums, validated_checksums: the `case_checksum` of the cases of a run of format 1,
        which stored no hashes.
      fold: the model's own `data.split.fold`.
    """

    trained_on: Hashes = frozenset()
    validated_on: Hashes = frozenset()
    trained_labels: Hashes = frozenset()
    validated_labels: Hashes = frozenset()
    shared_labels: Hashes = frozenset()
    trained_checksums: Checksums = frozenset()
    validated_checksums: Checksums = frozenset()
    fold: int = 0

    @property
    def known(self) -> KnownCases:
        """What recognises those cases."""
        labels = roles(self.trained_labels, self.validated_labels, self.shared_labels)
        return KnownCases(
            images=roles(self.trained_on, self.validated_on),
            checksums=roles(self.trained_checksums, self.validated_checksums),
            labels=labels or None,
        )

    def extended(
        self, train: Collection[Fingerprint], validation: Collection[Fingerprint], fold: int
    ) -> "Lineage":
        """That of a model which starts from this one, and has these cases."""
        images = self.trained_on | _images(train)
        masks = [case.labels_hash for case in (*train, *validation)]
        return Lineage(
            trained_on=images,
            validated_on=(self.validated_on | _images(validation)) - images,
            trained_labels=self.trained_labels | _labels(train),
            validated_labels=self.validated_labels | _labels(validation),
            shared_labels=self.shared_labels | repeated(masks),
            trained_checksums=self.trained_checksums,
            validated_checksums=self.validated_checksums,
            fold=fold,
        )


def _images(cases: Collection[Fingerprint]) -> set[str]:
    return {case.image_hash for case in cases if not case.blank}


def _labels(cases: Collection[Fingerprint]) -> set[str]:
    """One class alone could be any case's, even beside ignored pixels."""
    return {c.labels_hash for c in cases if c.labels_hash and sum(map(bool, c.counts)) > 1}
