"""Reading the JSON files that describe a data set."""

from etils import epath
from pydantic import TypeAdapter, ValidationError

from raunet_jax.core.errors import InputError
from raunet_jax.core.text import some


def read_json[T](path: epath.Path, schema: type[T]) -> T:
    """The content of `path` as `schema`, or an error that says where it departs from it."""
    try:
        return TypeAdapter(schema).validate_json(path.read_bytes().decode("utf-8-sig"))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))} {e['msg']}".strip() for e in error.errors())
        raise InputError(f"{path} is not valid: {some(faults, limit=3)}.") from error
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}.") from error
