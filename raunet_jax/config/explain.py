"""Saying clearly what is wrong with settings that failed validation."""

import difflib
import reprlib
import typing
from collections.abc import Iterator, Sequence

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from raunet_jax.models.network_settings import MODELS

_SHOWN = 20
_NAMED_BY_USERS = (("data", "classes"), ("variants",))


def explain(schema: type[BaseModel], error: ValidationError) -> list[str]:
    """One message for each of the first keys that `error` is about."""
    messages: dict[str, str] = {}
    for problem in error.errors():
        if len(messages) == _SHOWN:
            return [*messages.values(), "and more."]
        if problem["type"] != "default_factory_not_called":  # That follows from another problem.
            messages.setdefault(*_key_and_message(schema, problem))
    return list(messages.values())


def sections_in(annotation: object) -> Iterator[type[BaseModel]]:
    """The sections that a field of this type may hold."""
    for each in typing.get_args(annotation) or [annotation]:
        if isinstance(each, type) and issubclass(each, BaseModel):
            yield each


def _key_and_message(schema: type[BaseModel], problem: ErrorDetails) -> tuple[str, str]:
    path: tuple[str, ...] = ()
    for part in map(str, problem["loc"]):  # It also holds the names of a union's members.
        if part in _keys(schema, path) or path in _NAMED_BY_USERS:
            path += (part,)
    key = ".".join(path)
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        wrong = str(problem["loc"][-1])[:80]
        path = path[:-1] if path[-1:] == (wrong,) else path
        known = [each for each in _keys(schema, path) if each != wrong]
        close = difflib.get_close_matches(wrong, known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(known)}."
        key = ".".join((*path, wrong))
        return key, f"{key} is not a setting. {hint}"
    if key == "model" and problem["type"] != "value_error":
        return key, f"model.name must be one of {', '.join(MODELS)}."
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        cause += f"; got {reprlib.Repr(maxlevel=2, maxstring=80).repr(problem['input'])}"
    return key, f"{key}: {cause}." if key else f"{cause}."


def _keys(schema: type[BaseModel], path: Sequence[str]) -> list[str]:
    sections = [schema]
    for part in path:
        fields = [s.model_fields[part] for s in sections if part in s.model_fields]
        sections = [section for field in fields for section in sections_in(field.annotation)]
    return list(dict.fromkeys(key for section in sections for key in section.model_fields))
