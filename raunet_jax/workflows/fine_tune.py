"""What a new run takes over from the model that it starts from: the split and the plan."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from raunet_jax.config import Config
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import some
from raunet_jax.data.case import Case, Dataset
from raunet_jax.data.fingerprint import Fingerprint
from raunet_jax.data.plan import Plan
from raunet_jax.evaluation.known_cases import Clues
from raunet_jax.io.paths import resolved
from raunet_jax.runs.bundle import is_bundle, read_bundle
from raunet_jax.runs.loading import find_weights
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runtime.progress import console

type Fingerprints = Mapping[str, Fingerprint]

_INTENSITIES = ("normalise", "windows", "levels", "skip_padding")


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

    def split(self, dataset: Dataset, fingerprints: Fingerprints) -> Dataset:
        """`dataset`, with the parent's split and a share of the new groups if its own was drawn.

        Args:
          fingerprints: of all its cases, those of the test split included.

        Raises:
          InputError: if a case would be scored although the starting weights have seen its group.
        """
        cases = dataset.train + dataset.validation + dataset.test
        clues = {
            case.name: Clues(
                case.group, each.labels_hash, each.image_hash, each.checksum, each.simple
            )
            for case in cases
            if not (each := fingerprints[case.name]).blank
        }
        seen = self.spec.known.recognise(clues)
        trained, validated = (
            {clues[name].group for name in seen if seen[name] == role}
            | self._named(side, cases, fingerprints)
            for side, role in (("train", "training"), ("validation", "validation"))
        )
        other_fold = self.config.data.split.fold not in (0, self.spec.fold)
        if dataset.is_drawn and (trained or validated) and not other_fold:
            dataset = self._extend(dataset, trained, validated - trained)
        remedy = "Set data.split.validation to groups that it has not trained on, or to [] for none"
        if dataset.is_drawn and other_fold:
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
        """The parent's plan, but for what `preprocess` sets and what does not suit the new cases.

        Args:
          fresh: the plan that the `training` cases would have had.
        """
        old, settings = self.spec.plan, self.config.preprocess
        if (old.rank, old.channels) != (fresh.rank, fresh.channels):
            raise InputError(
                f"train.init_from: {self} is for {old.kind}s of {old.channels} channel(s), but "
                f"these cases are {fresh.kind}s of {fresh.channels}. Start from another model."
            )
        if old.nnunet and not old.nnunet.axes:
            self._check_mirror(training)
        renewed = ["crop_borders"] if old.extent else ["crop_borders", "extent"]
        if (settings.spacing or settings.size) and _grid(fresh) != _grid(old):
            renewed += ["spacing", "size", "extent"]
        fitting = np.mean([_passes_check(old, case) for case in training])
        if settings.normalise and fresh.schemes != old.schemes:
            renewed += _INTENSITIES
        elif not _windows_suit(old, training) or (fitting < 0.5 and fresh.schemes != old.schemes):
            console.print(f"These scans lie outside the CT window of {self}, and get a new scale.")
            renewed += _INTENSITIES
        elif fresh.schemes == old.schemes and (fitting < 1 or not old.levels):
            renewed += ["levels"]
        plan = old.model_copy(update={key: getattr(fresh, key) for key in renewed})
        return plan.with_checks(settings)

    def patch(self, plan: Plan) -> tuple[int, ...] | None:
        """The parent's patch, if `plan` has the parent's grid."""
        return self.spec.patch if _grid(plan) == _grid(self.spec.plan) else None

    def _check_mirror(self, training: Sequence[Fingerprint]) -> None:
        """The parent takes each file's axes as they are, so a flip may not be the one meant."""
        mirror = {*self.config.augment.mirror}
        if any({case.stored_axes[axis][0] for axis in mirror} != mirror for case in training):
            raise InputError(
                f"train.init_from: {self} takes each file's axes as they are stored, and some of "
                "these files have them in another order than R, A and S, so augment.mirror would "
                "flip the wrong ones. Convert it again with --orientation, or mirror no axis."
            )

    def _in_same_root(self) -> RunRecord | None:
        """Its record, if its cases' names mean what they do here."""
        record, root = self.record, self.config.data.root
        return (
            record if record and root and record.config.data.root == str(resolved(root)) else None
        )

    def _named(self, side: str, cases: Sequence[Case], fingerprints: Fingerprints) -> set[str]:
        """The groups that the parent had on that side, going by names in the same `data.root`."""
        if not (record := self._in_same_root()):
            return set()
        places = {each.checksum: name for name, each in fingerprints.items()}
        # A case that has been renamed may have left its name to another patient.
        names = {n for n in record.split[side] if places.get(record.checksums[n], n) == n}
        groups = {record.groups.get(name, name.partition("/")[0]) for name in names}
        return {case.group for case in cases if case.name in names or case.group in groups}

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
        if self._in_same_root():
            remedy += ". If they are new but for their names, move the data to another data.root"
        return [
            f"train.init_from: {self}, or a model that it started from, {use} images of "
            f"these {split} groups, so their scores would flatter: {some(leaked)}. {remedy}."
        ]


def _grid(plan: Plan) -> tuple[float, ...] | None:
    return plan.spacing or plan.size


def _passes_check(plan: Plan, case: Fingerprint) -> bool:
    try:
        plan.check_scale(case.levels, case.percentiles)
    except InputError:
        return False
    return True


def _windows_suit(plan: Plan, cases: Sequence[Fingerprint]) -> bool:
    """Whether each CT window holds the median of the foreground, as a kidney's does no lung's."""
    for channel, window in enumerate(plan.windows if plan.rank == 3 else ()):
        values = np.concatenate([case.foreground[channel] for case in cases])
        if window and not window.low <= np.median(values) <= window.high:
            return False
    return True
