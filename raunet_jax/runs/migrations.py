"""Writing `run.json` and `bundle.json`, and reading those of this or any earlier format.

A migration works on plain JSON and imports no schema, so that it stays right when the schemas
change. It runs when a file is read, and the file is left as it is.
"""

import json
import zlib
from collections.abc import Callable, Mapping
from typing import Any

from etils import epath
from pydantic import BaseModel

from raunet_jax.core.errors import InputError

FORMAT = 2

type Json = dict[str, Any]
type Migrations = Mapping[int, Callable[[Json], Json]]
"""For each earlier format, the step from it to the next."""


def stored_text(content: BaseModel) -> str:
    """`content` as JSON, with a checksum."""
    fields = content.model_dump(mode="json")
    return json.dumps({**fields, "crc32": _checksum(fields)}, indent=1)


def read_stored[M: BaseModel](path: epath.Path, schema: type[M], migrations: Migrations) -> M:
    """The content of a file of this or an earlier `FORMAT`."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise InputError(f"{path.parent} was made by a newer raunet_jax. Upgrade to open it.")
        if fields["format"] > 1 and fields.pop("crc32") != _checksum(fields):
            raise InputError(
                f"{path} has been edited or damaged, so it may no longer describe its weights. "
                "Restore it from a copy. To change how a model predicts, use --set."
            )
        for version in range(fields["format"], FORMAT):
            fields = migrations[version](fields) | {"format": version + 1}
        return schema.model_validate(fields)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is another program's file. Restore it from a copy."
        ) from error


def _checksum(fields: Json) -> int:
    """Of the values, however they are spelled. Of a run's config, only the network counts."""
    if "config" in fields:
        fields = fields | {"config": fields["config"]["model"]}
    values = json.loads(json.dumps(fields), parse_int=float)
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())


def _name_the_encoder(old: Json) -> Json:
    """In format 1, RAUNet's encoder was always ResNet34."""
    if old["config"]["model"]["name"] == "raunet":
        old["config"]["model"]["encoder"] = "resnet34"
    return old


def _note_the_depth(old: Json) -> Json:
    """Format 1 read every 16-bit picture at 16 bits, whatever its values."""
    return old | {"classes": old["classes"] | {"frame_bits": {"usual": 16}}}


def _note_the_first_format(old: Json) -> Json:
    old = _note_the_depth(_name_the_encoder(old))
    fold = old["config"]["data"]["split"]["fold"]
    return old | {"first_format": 1, "lineage": {"fold": fold}}


def _leave_out_training(old: Json) -> Json:
    """A bundle of format 1 held a whole config."""
    old = _note_the_depth(_name_the_encoder(old))
    config = old["config"]
    return {
        **{key: old[key] for key in ("classes", "plan", "patch", "weights_crc32")},
        "network": config["model"],
        "mirror_axes": sorted(set(config["augment"]["mirror"])),
        "precision": config["train"]["precision"],
        "predict": config["predict"],
        "patterns": {"images": config["data"]["images"] or [], "labels": config["data"]["labels"]},
        "scores": config["scores"],
        "fold": config["data"]["split"]["fold"],
    }


RUN_MIGRATIONS: Migrations = {1: _note_the_first_format}
BUNDLE_MIGRATIONS: Migrations = {1: _leave_out_training}
