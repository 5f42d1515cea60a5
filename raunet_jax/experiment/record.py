"""`run.json`: what a run folder says of itself, and whether a config may continue it."""

import importlib.metadata
import json
from collections.abc import Iterator
from typing import Any

from etils import epath
from pydantic import BaseModel, ValidationError

from raunet_jax.classes import ClassTable
from raunet_jax.config import Config
from raunet_jax.data.plan import Plan
from raunet_jax.errors import InputError
from raunet_jax.io.staging import local_output

FILE = "run.json"
FORMAT = 1

_PACKAGES = ("raunet-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")
_MAY_CHANGE: dict[str, Any] = {
    "scores": True,
    "data": {"root", "cache"},
    "train": {
        *("steps", "epochs", "parallel", "remat"),
        *("log_every", "validate_every", "checkpoint_every", "checkpoint_minutes"),
    },
}


class Blueprint(BaseModel):
    """With the weights, this is all that prediction needs.

    Attributes:
      patch: the size of a training patch, as set or planned.
    """

    format: int = FORMAT
    config: Config
    classes: ClassTable
    plan: Plan
    patch: tuple[int, ...]


class Record(Blueprint):
    """A run.

    Attributes:
      split: the names of the `train`, `validation` and `test` cases.
      checksums: of each training and validation case's content.
    """

    split: dict[str, list[str]]
    checksums: dict[str, int]
    versions: dict[str, str]

    def write(self, folder: epath.Path) -> None:
        """Saves it in a run folder."""
        with local_output(folder / FILE) as draft:
            draft.write_text(self.model_dump_json(indent=1), "utf-8")


def package_versions() -> dict[str, str]:
    """The installed versions of the packages that a result depends on."""
    found = (importlib.metadata.distributions(name=name) for name in _PACKAGES)
    return {package.name: package.version for packages in found for package in packages}


def read_record(folder: epath.PathLike) -> Record:
    """The record of a run folder."""
    path = epath.Path(folder).expanduser() / FILE
    if not path.exists():
        raise InputError(f"{folder} is not a run folder: {path} does not exist.")
    return read_stored(path, Record)


def read_stored[B: "Blueprint"](path: epath.Path, schema: type[B]) -> B:
    """The content of a JSON file of this or an earlier `FORMAT`."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise InputError(f"{path.parent} was made by a newer raunet_jax. Upgrade to open it.")
        return schema.model_validate(fields)
    except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is another program's file.") from error


def check_same_config(saved: Record, config: Config, folder: epath.Path) -> None:
    """Raises `InputError` if `config` would not train the model that `saved` began."""
    was, now = (c.model_dump(exclude=_MAY_CHANGE) for c in (saved.config, config))
    if changes := list(_differences(was, now, ())):
        raise InputError(
            f"{folder} holds a run with other settings: {'; '.join(changes)}. Choose another "
            "--workdir, or leave out --config to resume this run as it was."
        )


def check_same_data(saved: Record, new: Record, folder: epath.Path) -> None:
    """Raises `InputError` if the cases, their split or their classes have changed."""
    changed = {name for name, _ in saved.checksums.items() ^ new.checksums.items()}
    changed |= set(saved.split["train"]) ^ set(new.split["train"])
    if changed or saved.classes != new.classes:
        what = f"{len(changed)} cases, such as {min(changed)}," if changed else "the classes"
        raise InputError(
            f"{folder} holds a run on other data: {what} have changed since it began. Choose "
            "another --workdir; train.init_from can start it from this run's weights."
        )


def _differences(was: Any, now: Any, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(was, dict) and isinstance(now, dict) and was.keys() == now.keys():
        for key in was:
            yield from _differences(was[key], now[key], (*path, key))
    elif was != now:
        yield f"{'.'.join(path)} was {was}, and is now {now}"
