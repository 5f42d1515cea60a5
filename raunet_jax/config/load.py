"""Reading a config from YAML, with `--set` overrides, and saying clearly what is wrong with it."""

import difflib
import os
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError

from raunet_jax.config.parts import MODELS
from raunet_jax.config.schema import Config
from raunet_jax.errors import InputError, raise_problems

_PATH_KEYS = {
    *("data.root", "data.cache", "data.manifest", "data.images", "data.labels"),
    *("model.weights", "train.init_from"),
}


def shipped_configs(kind: str = "") -> dict[str, Path]:
    """The configs that come with the package, or with `kind="studies"` its studies, by name."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted((folder / kind).glob("*.yaml"))}


def load_config(source: Config | str | os.PathLike, overrides: Sequence[str] = ()) -> Config:
    """Reads a YAML file or a shipped config, and applies `overrides` such as `train.steps=100`.

    >>> load_config("demo_renal", ["optimiser.learning_rate=4e-5"]).optimiser.learning_rate
    4e-05
    """
    if isinstance(source, Config):
        return apply_overrides(source, overrides)
    tree = read_yaml(source, "config", shipped_configs())
    return _validate(tree, overrides, f"{source} with --set" if overrides else str(source))


def apply_overrides(config: Config, overrides: Sequence[str]) -> Config:
    """A copy of `config` with `KEY=VALUE` overrides."""
    return _validate(config.model_dump(), overrides, "--set")


def read_yaml(source: str | os.PathLike, what: str, shipped: Mapping[str, Path]) -> dict:
    """The mapping in the file `source`, or else in the one of `shipped` that it names."""
    path = Path(source).expanduser()
    if not path.is_file():
        if str(source) not in shipped:
            hint = " For a folder of data, `raunet init` writes a config." * path.is_dir()
            raise InputError(
                f"The {what} {source} is neither a file nor one of: {', '.join(shipped)}.{hint}"
            )
        path = shipped[str(source)]
    tree = _parse(path.read_bytes(), str(source))
    if not isinstance(tree, dict):
        raise InputError(f"{source} is no {what}: it should hold lines of the form `key: value`.")
    return tree


def _parse(text: bytes | str, name: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{name}, line {mark.line + 1}" if mark else name
        cause = getattr(error, "problem", None) or " ".join(str(error).split())
        hint = " Put a value that starts with {, * or # in quotes, and indent with spaces."
        hint = "" if "duplicate key" in cause else hint
        hint = " If the value holds a space, put KEY=VALUE in quotes." if "--set" in name else hint
        raise InputError(f"{where}: is not valid UTF-8 YAML: {cause}.{hint}") from error


def _validate(tree: dict, overrides: Sequence[str], name: str) -> Config:
    tree = {key: value for key, value in tree.items() if value is not None or key not in _keys(())}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not key:
            raise InputError(f"--set {override}: write it as KEY=VALUE, such as train.steps=100.")
        section, (*parents, leaf) = tree, key.split(".")
        for parent in parents:
            section[parent] = section.get(parent) or {}
            section = section[parent]
            if not isinstance(section, dict):
                raise InputError(f"--set {override}: {parent} is a value, not a section.")
        literal = key in _PATH_KEYS and text != "null" and not text.startswith(("[", '"', "'"))
        if key == "model.name":
            _drop_foreign_keys(section, text)
        section[leaf] = text if literal else _parse(text, f"--set {key}")
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        messages: dict[str, str] = {}
        for problem in error.errors():
            messages.setdefault(*_explain(problem))
        raise_problems([f"{name}: {message}" for message in messages.values()])
        raise


def _drop_foreign_keys(model: dict, name: str) -> None:
    """Changing the network keeps the settings that both have, but for the pretrained weights."""
    before, after = MODELS.get(str(model.get("name"))), MODELS.get(name)
    if before and after and before is not after:
        for key in (before.model_fields.keys() - after.model_fields.keys()) | {"weights"}:
            model.pop(key, None)


def _explain(problem: Any) -> tuple[str, str]:
    """The key that a validation error is about, and a message that names it."""
    path: tuple[str, ...] = ()
    for part in map(str, problem["loc"]):  # It also holds the names of a union's members.
        if part in _keys(path) or path == ("data", "classes"):
            path += (part,)
    key = ".".join(path)
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        wrong = str(problem["loc"][-1])
        path = path[:-1] if path[-1:] == (wrong,) else path
        known = [each for each in _keys(path) if each != wrong]
        close = difflib.get_close_matches(wrong, known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(known)}."
        key = ".".join((*path, wrong))
        return key, f"{key} is not a setting. {hint}"
    if key == "model":
        return key, f"model.name must be one of {', '.join(MODELS)}."
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        cause += f"; got {problem['input']!r}"
    return key, f"{key}: {cause}." if key else f"{cause}."


def _keys(path: Sequence[str]) -> list[str]:
    sections: list[type[BaseModel]] = [Config]
    for part in path:
        fields = [s.model_fields[part] for s in sections if part in s.model_fields]
        sections = [section for field in fields for section in sections_in(field.annotation)]
    return list(dict.fromkeys(key for section in sections for key in section.model_fields))


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """The sections that a field of this type may hold."""
    for each in typing.get_args(annotation) or [annotation]:
        if isinstance(each, type) and issubclass(each, BaseModel):
            yield each
