"""The config reference, from the schema."""

import inspect
import itertools
import json
import typing
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from raunet_jax.config import Config, shipped_configs
from raunet_jax.config.explain import sections_in

INTRODUCTION = """\
# Config reference

A config is a YAML 1.2 file. It needs a `model.name` or a `budget`, and an unknown or repeated key
is an error. `--set KEY=VALUE` changes any key, with a YAML value: `--set patches.size=[64,64,64]`.
`--set model.name=...` keeps the settings that both networks have, but for `weights`.
Relative paths start at the working directory. `scripts/reference.py` writes this page.

## Shipped configs

Give the name to `--config`, with `--set data.root=FOLDER`.

| name | what it is |
|---|---|"""


def rows(files: dict[str, Path]) -> Iterator[str]:
    """Each file's name, and the comment at its top."""
    for name, path in files.items():
        comment = itertools.takewhile(lambda line: line[:1] == "#", path.read_text().splitlines())
        yield f"| `{name}` | {' '.join(line.lstrip('# ') for line in comment)} |"


def describe(section: type[BaseModel], prefix: str) -> Iterator[str]:
    """A table of the section's keys, then those of its sub-sections."""
    names = typing.get_args(section.model_fields["name"].annotation) if prefix == "model." else ()
    title = ": ".join([f"`{prefix[:-1]}`", *names]) if prefix else "Top level"
    yield f"\n## {title}\n\n{inspect.getdoc(section)}\n"
    yield "| key | default | meaning |\n|---|---|---|"
    below = []
    for key, field in section.model_fields.items():
        inner = list(sections_in(field.annotation))
        below += [(each, f"{prefix}{key}.") for each in inner]
        if inner and (field.default is not None or not prefix):
            continue
        meaning = " ".join((field.description or "").split())
        options = [field.annotation, *typing.get_args(field.annotation)]
        choices = [o for o in options if typing.get_origin(o) is typing.Literal]
        if choices and isinstance(typing.get_args(choices[0])[0], str):
            meaning += f" One of: {', '.join(f'`{c}`' for c in typing.get_args(choices[0]))}."
        if field.default_factory:
            default = "unset"
        else:
            default = "required" if field.is_required() else f"`{json.dumps(field.default)}`"
        yield f"| `{key}` | {default} | {meaning} |"
    for each, path in below:
        yield from describe(each, path)


def config_page() -> str:
    """The whole page."""
    lines = [
        INTRODUCTION,
        *rows(shipped_configs()),
        "\n## Shipped studies\n\nGive the name to `compare --study`.\n",
        "| name | what it is |\n|---|---|",
        *rows(shipped_configs("studies")),
        *describe(Config, ""),
    ]
    return "\n".join(lines) + "\n"
