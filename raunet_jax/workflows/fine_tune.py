"""What a new run takes over from the model that it starts from: the split and the plan."""

import dataclasses
from collections.abc import Mapping, Sequence

from raunet_jax.config import Config
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import some
from raunet_jax.data.case import Case, Dataset
from raunet_jax.data.fingerprint import Fingerprint
from raunet_jax.data.plan import Plan
from raunet_jax.runs.bundle import is_bundle, read_bundle
from raunet_jax.runs.lineage import Lineage
from raunet_jax.runs.loading import find_weights
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runtime.progress import console

type Fingerprints = Mapping[str, Fingerprint]


def find_parent(config: Config) -> "Parent | None":
    """The model that `train.init_from` names, if it is set."""
    if not (folder := config.train.init_from):
        return None
    try:
        if is_bundle(folder):
            return Parent(config, read_bundle(folder), None)
        record = find_weights(folder).record
    except InputError as error:
        raise InputError(f"train.init_from: {error}") from error
    return Parent(config, record.spec, record)


@dataclasses.dataclass(frozen=True)
class Parent:
    """The model that a run of `config` starts from. It has a `record` unless it is a bundle."""

    config: Config
    spec: ModelSpec
    record: RunRecord | None

    def __str__(self) -> str:
        return str(self.config.train.init_from)

    def lineage(self, fingerprints: Fingerprints) -> Lineage:
        """What it has seen. A run of format 1 knows those of `fingerprints` by their checksums."""
        if self.spec.trained_on or not self.record:
            return self.spec
        by_checksum = {each.checksum: each for each in fingerprints.values()}
        train, validation = (
            [by_checksum[each] for each in by_checksum.keys() & self.record.checksums_of(split)]
            for split in ("train", "validation")
        )
        return self.spec.extended(train, validation, self.spec.fold)

    def split(self, dataset: Dataset, fingerprints: Fingerprints) -> Dataset:
        """`dataset`, with the parent's split and a share of the new groups if its own was drawn.

        Args:
          fingerprints: of all its cases, those of the test split included.

        Raises:
          InputError: if a case would be scored although the starting weights have seen its group.
        """
        cases = dataset.train + dataset.validation + dataset.test
        seen = self.lineage(fingerprints)
        trained, validated = (
            {case.group for case in cases if fingerprints[case.name].image_hash in hashes}
            for hashes in (seen.trained_on, seen.validated_on)
        )
        other_fold = self.config.data.split.fold not in (0, self.spec.fold)
        if dataset.is_drawn and (trained or validated) and not other_fold:
            dataset = self._extend(dataset, trained, validated - trained)
        remedy = "Name groups that it has not trained on in data.split.validation"
        if dataset.is_drawn:
            remedy = "Start each fold from the same fold of the parent, or remove data.split.fold"
        raise_problems(
            self._leak(dataset.validation, trained, "validation", "trained on", remedy)
            + self._leak(
                dataset.test,
                trained | validated,
                "test",
                "trained or validated on",
                "Keep only groups that it has not seen in data.split.test",
            )
        )
        return dataset

    def plan(self, fresh: Plan, training: Sequence[Fingerprint]) -> Plan:
        """The parent's plan, but for what `preprocess` sets."""
        return fresh

    def patch(self, plan: Plan) -> tuple[int, ...] | None:
        """The parent's patch, if `plan` has the parent's grid."""
        old = self.spec.plan
        return self.spec.patch if (plan.spacing, plan.size) == (old.spacing, old.size) else None

    def _extend(self, dataset: Dataset, trained: set[str], validated: set[str]) -> Dataset:
        cases = sorted(dataset.train + dataset.validation, key=lambda case: case.name)
        groups, drawn = ({case.group for case in each} for each in (cases, dataset.validation))
        kept = groups & validated
        new = sorted(groups - trained - kept, key=lambda group: (group not in drawn, group))
        count = max(round(len(new) / self.config.data.split.folds), 0 if kept else 1)
        if not (held_out := kept | set(new[:count])) or held_out == groups:
            return dataset  # No split is free of leaks, and the caller says so.
        console.print(
            f"Keeping the split of {self}. Of {len(new)} new groups, "
            f"{len(new[:count])} join its {len(kept)} validation groups."
        )
        return dataclasses.replace(
            dataset,
            train=tuple(case for case in cases if case.group not in held_out),
            validation=tuple(case for case in cases if case.group in held_out),
        )

    def _leak(
        self, cases: Sequence[Case], seen: set[str], split: str, use: str, remedy: str
    ) -> list[str]:
        if not (leaked := sorted({case.group for case in cases} & seen)):
            return []
        return [
            f"train.init_from: {self}, or a model that it started from, {use} images of "
            f"these {split} groups, so their scores would flatter: {some(leaked)}. {remedy}."
        ]
