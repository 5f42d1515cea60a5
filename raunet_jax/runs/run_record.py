"""`run.json`: what a run folder says of itself."""

import importlib.metadata
from typing import Self

import optax
from pydantic import BaseModel, Field, NonNegativeInt, model_validator

from raunet_jax.config import Config
from raunet_jax.config.choices import Choice
from raunet_jax.core.classes import ClassTable
from raunet_jax.data.plan import Plan
from raunet_jax.runs.lineage import Lineage
from raunet_jax.runs.migrations import FORMAT
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.training.optimiser import Ramp, make_schedule

_PACKAGES = ("raunet-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


def package_versions() -> dict[str, str]:
    """The installed versions of the packages that a result depends on."""
    found = (importlib.metadata.distributions(name=name) for name in _PACKAGES)
    return {package.name: package.version for packages in found for package in packages}


class RunRecord(BaseModel):
    """How a run was set up.

    Attributes:
      first_format: the format that it began in.
      config: with `train.batch_size` filled in.
      patch: the size of a training patch, as set or planned.
      choices: what the planner chose, and why. They are filled in in `config`.
      split: the names of the `train`, `validation` and `test` cases.
      checksums: of each training and validation case's content.
      groups: the patient or video of each of those. Format 1 did not say.
      warmup_steps: as fitted to the length that it began with. Unset: the config's.
      ramp: set if it was made longer, so that its learning rate rises gradually.
      unfinished: whether steps or its last validation are still to come. Format 1 did not say.
      versions: of the packages that it began with.
    """

    format: int = FORMAT
    first_format: int = FORMAT
    config: Config
    classes: ClassTable
    plan: Plan
    patch: tuple[int, ...]
    choices: tuple[Choice, ...] = ()
    split: dict[str, list[str]]
    checksums: dict[str, int]
    groups: dict[str, str] = {}
    lineage: Lineage = Lineage()
    warmup_steps: NonNegativeInt | None = None
    ramp: Ramp | None = None
    unfinished: bool = False
    versions: dict[str, str] = Field(default_factory=package_versions)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.split.keys() != {"train", "validation", "test"} or not self.split["train"]:
            raise ValueError("split needs train, validation and test")
        if self.checksums.keys() != {*self.split["train"], *self.split["validation"]}:
            raise ValueError("checksums are not those of the split's cases")
        return self

    @property
    def spec(self) -> ModelSpec:
        """What prediction needs of it."""
        spec, seen = ModelSpec.of(self.config, self.classes, self.plan, self.patch), self.lineage
        if not seen.trained_on:
            train, validation = (
                frozenset(self.checksums[name] for name in self.split[side])
                for side in ("train", "validation")
            )
            seen = Lineage(trained_checksums=train, validated_checksums=validation, fold=seen.fold)
        return spec.model_copy(update=dict(seen))

    @property
    def steps(self) -> int:
        """Its length."""
        return self.config.train.total_steps(len(self.split["train"]))

    @property
    def schedule(self) -> optax.Schedule:
        """Its learning rate after a number of updates."""
        return make_schedule(
            self.config.optimiser,
            steps=self.steps,
            batch_size=self.config.train.batch(),
            cases=len(self.split["train"]),
            warmup=self.warmup_steps,
            ramp=self.ramp,
        )
