"""`run.json`: what a run folder says of itself."""

import importlib.metadata

from pydantic import BaseModel, Field

from raunet_jax.config import Config
from raunet_jax.core.classes import ClassTable
from raunet_jax.data.plan import Plan
from raunet_jax.runs.migrations import FORMAT
from raunet_jax.runs.model_spec import ImageHashes, ModelSpec

_PACKAGES = ("raunet-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


def package_versions() -> dict[str, str]:
    """The installed versions of the packages that a result depends on."""
    found = (importlib.metadata.distributions(name=name) for name in _PACKAGES)
    return {package.name: package.version for packages in found for package in packages}


class RunRecord(BaseModel):
    """How a run was set up.

    Attributes:
      patch: the size of a training patch, as set or planned.
      split: the names of the `train`, `validation` and `test` cases.
      checksums: of each training and validation case's content.
      trained_on, validated_on: as in `ModelSpec`.
      versions: of the packages that it began with.
    """

    format: int = FORMAT
    config: Config
    classes: ClassTable
    plan: Plan
    patch: tuple[int, ...]
    split: dict[str, list[str]]
    checksums: dict[str, int]
    trained_on: ImageHashes = frozenset()
    validated_on: ImageHashes = frozenset()
    versions: dict[str, str] = Field(default_factory=package_versions)

    @property
    def spec(self) -> ModelSpec:
        """What prediction needs of it."""
        seen = {"trained_on": self.trained_on, "validated_on": self.validated_on}
        spec = ModelSpec.of(self.config, self.classes, self.plan, self.patch)
        return spec.model_copy(update=seen)
