"""Reading `run.json` and `bundle.json` of any earlier format.

A migration works on plain JSON and imports no schema, so that it stays right when the schemas
change. It runs when a file is read, and the file is left as it is.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

from etils import epath
from pydantic import BaseModel, ValidationError

from raunet_jax.core.errors import InputError

FORMAT = 2

type Json = dict[str, Any]
type Migrations = Mapping[int, Callable[[Json], Json]]
"""For each earlier format, the step from it to the next."""


def read_stored[M: BaseModel](path: epath.Path, schema: type[M], migrations: Migrations) -> M:
    """The content of a file of this or an earlier `FORMAT`."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise InputError(f"{path.parent} was made by a newer raunet_jax. Upgrade to open it.")
        for version in range(fields["format"], FORMAT):
            fields = migrations[version](fields) | {"format": version + 1}
        return schema.model_validate(fields)
    except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is another program's file.") from error


def _name_the_encoder(old: Json) -> Json:
    """In format 1, RAUNet's encoder was always ResNet34."""
    if old["config"]["model"]["name"] == "raunet":
        old["config"]["model"]["encoder"] = "resnet34"
    return old


def _leave_out_training(old: Json) -> Json:
    """A bundle of format 1 held a whole config."""
    config = _name_the_encoder(old)["config"]
    return {
        **{key: old[key] for key in ("classes", "plan", "patch", "weights_crc32")},
        "network": config["model"],
        "mirror_axes": sorted(set(config["augment"]["mirror"])),
        "precision": config["train"]["precision"],
        "predict": config["predict"],
        "patterns": {"images": config["data"]["images"] or [], "labels": config["data"]["labels"]},
        "scores": config["scores"],
    }


RUN_MIGRATIONS: Migrations = {1: _name_the_encoder}
BUNDLE_MIGRATIONS: Migrations = {1: _leave_out_training}
