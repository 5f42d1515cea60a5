"""The base of every section of a config."""

from collections.abc import Sequence
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

Shape = Annotated[tuple[PositiveInt, ...], Field(min_length=2, max_length=3)]
Proportion = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys. A field's docstring is its reference entry."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _true_is_no_number(cls, given: Any) -> Any:
        for key, field in cls.model_fields.items() if isinstance(given, dict) else ():
            is_switch = bool in (field.annotation, *get_args(field.annotation))
            if isinstance(given.get(key), bool) and not is_switch:
                raise ValueError(f"{key} is not a switch, so it cannot be true or false")
        return given


def listed_settings(starts: Sequence[str]) -> str:
    """For a message, the settings that `--set` values with these starts can change.

    >>> listed_settings(["predict.", "seed=", "data.series="])
    'predict.*, seed and data.series'
    """
    *others, last = (start[:-1] if start.endswith("=") else f"{start}*" for start in starts)
    return f"{', '.join(others)} and {last}"
