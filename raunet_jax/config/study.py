"""A study: variants of one config, each trained over seeds or folds."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, NonNegativeInt, ValidationError

from raunet_jax.config.explain import explain
from raunet_jax.config.load import load_config, read_yaml, shipped_configs
from raunet_jax.config.schema import Config
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.settings import Settings


class _Study(Settings):
    config: str
    set: tuple[str, ...] = ()
    seeds: tuple[NonNegativeInt, ...] = Field(default=(0, 1, 2), min_length=1)
    folds: tuple[NonNegativeInt, ...] = ()
    variants: dict[str, tuple[str, ...]] = Field(min_length=1)


@dataclass(frozen=True)
class Trial:
    """One run of a study. `folder` is relative to the study's."""

    variant: str
    folder: str
    config: Config


def load_study(
    source: str | os.PathLike,
    *,
    config: str | None = None,
    overrides: Sequence[str] = (),
    seeds: Sequence[int] | None = None,
    folds: Sequence[int] | None = None,
) -> list[Trial]:
    """The runs of a YAML file or a shipped study: every variant once, then every one again.

    Args:
      config: replaces the study's `config` and its `set`.
      overrides: for all variants. A variant's own come after them.

    >>> [trial.folder for trial in load_study("losses", seeds=[4])]
    ['cross_entropy/seed4', 'dice/seed4', 'cel_dice/seed4', 'lovasz_and_cross_entropy/seed4']
    """
    try:
        study = _Study.model_validate(read_yaml(source, "study", shipped_configs("studies")))
    except ValidationError as error:
        raise_problems([f"{source}: {message}" for message in explain(_Study, error)])
    folders = {name: re.sub(r"\W+", "_", name.casefold()).strip("_") for name in study.variants}
    if len({*folders.values()} - {""}) < len(folders):
        raise InputError(f"{source}: the variants' names must differ in their letters or digits.")
    beside = Path(source).expanduser().parent / study.config
    base = config or (beside if beside.is_file() else study.config)
    shared = [*(() if config else study.set), *overrides]
    chosen: Sequence[int | None] = folds or study.folds or [None]
    trials = []
    for fold, seed, (variant, own) in itertools.product(
        dict.fromkeys(chosen), dict.fromkeys(seeds or study.seeds), study.variants.items()
    ):
        name, repeat = f"seed{seed}", [f"seed={seed}"]
        if fold is not None:
            name = f"fold{fold}_{name}"
            repeat += [f"data.split.fold={fold}", "data.split.validation=null"]
        try:
            settings = load_config(base, [*shared, *own, *repeat])
        except InputError as error:
            raise InputError(f"In the variant {variant}: {error}") from error
        trials.append(Trial(variant, f"{folders[variant]}/{name}", settings))
    return trials
