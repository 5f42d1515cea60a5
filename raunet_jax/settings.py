"""The base of every section of a config."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

Shape = Annotated[tuple[PositiveInt, ...], Field(min_length=2, max_length=3)]


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys. A field's docstring is its reference entry."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )
