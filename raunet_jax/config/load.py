"""Reading a config from YAML, with `--set` overrides."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from raunet_jax.config.explain import explain
from raunet_jax.config.parse_yaml import parse_yaml
from raunet_jax.config.schema import Config
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.settings import Settings
from raunet_jax.models.encoders import ENCODERS
from raunet_jax.models.network_settings import MODELS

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
    return _validate(Config, tree, overrides, f"{source} with --set" if overrides else str(source))


def apply_overrides[S: Settings](settings: S, overrides: Sequence[str]) -> S:
    """A copy of a config, or of any other settings, with `KEY=VALUE` overrides."""
    return _validate(type(settings), settings.model_dump(exclude_unset=True), overrides, "--set")


def read_yaml(source: str | os.PathLike, what: str, shipped: Mapping[str, Path]) -> dict:
    """The mapping in the file `source`, or else in the one of `shipped` that it names."""
    path = Path(source).expanduser()
    if not path.is_file():
        if str(source) not in shipped:
            hint = " For a folder of data, `raunet init` writes a config." if path.is_dir() else ""
            raise InputError(
                f"The {what} {source} is neither a file nor one of: {', '.join(shipped)}.{hint}"
            )
        path = shipped[str(source)]
    tree = parse_yaml(path.read_bytes(), str(source))
    if not isinstance(tree, dict):
        raise InputError(f"{source} is no {what}: it should hold lines of the form `key: value`.")
    return tree


def _validate[S: Settings](schema: type[S], tree: dict, overrides: Sequence[str], name: str) -> S:
    empty_sections = {key for key in schema.model_fields if tree.get(key) is None}
    tree = {key: value for key, value in tree.items() if key not in empty_sections}
    for override in overrides:
        _override(tree, override)
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        raise_problems([f"{name}: {message}" for message in explain(schema, error)])
        raise


def _override(tree: dict, override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise InputError(f"--set {override}: write it as KEY=VALUE, such as train.steps=100.")
    section, (*parents, leaf) = tree, key.split(".")
    for parent in parents:
        inner = section.get(parent) or {}
        if not isinstance(inner, dict):
            raise InputError(f"--set {override}: {parent} is a value, not a section.")
        section[parent] = dict(inner)  # An alias may have put the same mapping elsewhere too.
        section = section[parent]
    literal = key in _PATH_KEYS and text != "null" and not text.startswith(("[", '"', "'"))
    if key == "model.name":
        _drop_foreign_keys(section, text)
    if key == "model.encoder":
        _drop_usual_weights(section)
    section[leaf] = text if literal else parse_yaml(text, f"--set {key}")


def _drop_foreign_keys(model: dict, name: str) -> None:
    """Changing the network keeps the settings that both have, but for the pretrained weights."""
    before, after = MODELS.get(str(model.get("name"))), MODELS.get(name)
    if before and after and before is not after:
        for key in (before.model_fields.keys() - after.model_fields.keys()) | {"weights"}:
            model.pop(key, None)


def _drop_usual_weights(model: dict) -> None:
    """Another encoder starts from its own usual weights, and not from the last one's."""
    if model.get("weights") in [each.weights for each in ENCODERS.values() if each.weights]:
        del model["weights"]
