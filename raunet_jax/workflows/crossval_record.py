"""A cross-validation's record: its folds, and whether a config may continue what a folder holds."""

from collections.abc import Collection

from raunet_jax.config import Config
from raunet_jax.config.budget_settings import BudgetSettings
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.data.case import Case
from raunet_jax.data.dataset import find_dataset
from raunet_jax.io.paths import resolved
from raunet_jax.runs.bundle import BUNDLE_FILE
from raunet_jax.runs.crossval_folder import CrossvalFolder, CrossvalRecord, is_crossval
from raunet_jax.runs.listings import forget_listings
from raunet_jax.runs.resuming import MAY_CHANGE, differences
from raunet_jax.runs.run_folder import RunFolder

# A run may be made longer, but the folds of one ensemble all have the same length.
_MAY_CHANGE = MAY_CHANGE | {"train": MAY_CHANGE["train"] - {"steps", "epochs", "min_batch_size"}}


def fold_config(config: Config, number: int) -> Config:
    """The config of one fold. If it starts from a cross-validation, that is from the same fold."""
    split = config.data.split.model_copy(update={"fold": number})
    changes: dict[str, object] = {"data": config.data.model_copy(update={"split": split})}
    if (parent := config.train.init_from) and is_crossval(parent):
        start = str(CrossvalFolder(parent).fold(number))
        changes["train"] = config.train.model_copy(update={"init_from": start})
    return config.model_copy(update=changes)


def cases_named(config: Config, names: Collection[str]) -> list[Case]:
    """Those cases of the data, whichever folds they are in."""
    dataset = find_dataset(config.data, {"validation": [*names], "test": []})
    return [case for case in dataset.train + dataset.validation if case.name in names]


def planned_record(
    folder: CrossvalFolder, config: Config, budget: BudgetSettings | None
) -> CrossvalRecord:
    """The record of `config`, with all still to do.

    Args:
      budget: the config's, with the devices at hand named in it.

    Raises:
      InputError: if it has no folds, or would overwrite anything or mix two cross-validations.
    """
    config = _as_stored(config)
    _begun(folder, config)  # A wrong folder is refused before the data is listed.
    return CrossvalRecord(given=config, folds=_folds(config), budget=budget)


def store_record(folder: CrossvalFolder, new: CrossvalRecord) -> CrossvalRecord:
    """Writes `new`, with what is done already. New `predict` or `scores` settings, or a fold that
    has been deleted, leave all masks to be made again."""
    if not (saved := _begun(folder, new.given)):
        folder.write_record(new)
        return new
    if saved.folds != new.folds:
        raise InputError(
            f"{folder} holds a cross-validation on other data: its cases or their folds have "
            "changed since it began. Choose another --workdir."
        )
    new = new.model_copy(update={"budget": saved.budget})
    was, now = saved.given, new.given
    done = [folder.masks, *(folder.fold(n).record_file for n in range(saved.predicted))]
    is_intact = not saved.predicted or all(path.exists() for path in done)
    old, own = (
        each.model_dump(include={"predict", "scores"}, exclude_unset=True) for each in (was, now)
    )
    if is_intact and old == own:
        new = saved.model_copy(update={"given": now})
    else:  # The old config stays until its masks are gone, in case this is cut short.
        folder.write_record(new.model_copy(update={"given": was}))
        if folder.masks.exists():
            folder.masks.rmtree()
    if new != saved:
        folder.write_record(new)
    return new


def _as_stored(config: Config) -> Config:
    """For fold 0, and such that it resumes from any working directory."""
    changes: dict[str, object] = {"split": config.data.split.model_copy(update={"fold": 0})}
    if config.data.root:
        changes["root"] = str(resolved(config.data.root))
    return config.model_copy(update={"data": config.data.model_copy(update=changes)})


def _begun(folder: CrossvalFolder, config: Config) -> CrossvalRecord | None:
    """The folder's record, if it has something to lose."""
    forget_listings(folder.path)
    if folder.path.exists() and not folder.path.is_dir():
        raise InputError(f"--workdir {folder} is a file. Give a folder.")
    if not folder.record_file.exists():
        others = RunFolder(folder.path).record_file, folder.path / BUNDLE_FILE
        if taken := [path for path in (*others, *folder.own_paths()) if path.exists()]:
            raise InputError(
                f"{folder} holds no cross-validation, yet has {taken[0].name}. Choose another "
                "--workdir."
            )
        return None
    saved = folder.read_record()
    if not (saved.predicted or folder.fold(0).checkpoints.steps()):
        return None
    was, now = (each.model_dump(exclude=_MAY_CHANGE) for each in (saved.given, config))
    changes = list(differences(was, now))
    if not changes and config.budget:
        keys = _set_keys(saved.given) ^ _set_keys(config)
        changes = [f"only one of the two leaves {key} to the planner" for key in sorted(keys)]
    if changes:
        raise InputError(
            f"{folder} holds a cross-validation with other settings: {'; '.join(changes)}. Choose "
            "another --workdir, or leave out --config to resume it as it was."
        )
    return saved


def _set_keys(config: Config) -> set[str]:
    """The settings that the planner has to leave alone, even if they have their default values."""
    exclude = _MAY_CHANGE | {"data": True, "budget": True, "seed": True}
    sections = config.model_dump(exclude=exclude, exclude_unset=True)
    return {f"{name}.{key}" for name, section in sections.items() for key in section}


def _folds(config: Config) -> list[dict[str, list[str]]]:
    if config.data.split.validation is not None:
        raise InputError(
            "data.split.validation names one set of validation cases, so there are no folds. "
            "Remove it, or give --set data.split.validation=null."
        )
    first = find_dataset(fold_config(config, 0).data)
    raise_problems(first.problems)
    if not first.is_fold:
        source = ", ".join(first.split_files) or config.data.root
        raise InputError(
            f"{source} sets validation cases apart, so there are no folds. Use `raunet train`, or "
            "set data.split.file to a file of folds, such as nnU-Net's splits_final.json."
            + " With data.split.file=[], folds are drawn."
            * bool(first.split_files)
        )
    others = (find_dataset(fold_config(config, number).data) for number in range(1, first.folds))
    folds = [
        {side: [case.name for case in each.splits[side]] for side in ("train", "validation")}
        for each in (first, *others)
    ]
    raise_problems(
        [
            f"Fold {number} has no case to validate on. Hold out fewer in data.split.test, or set "
            "data.split.file to other folds, or to [] to have them drawn."
            for number, fold in enumerate(folds)
            if not fold["validation"]
        ]
    )
    return folds
