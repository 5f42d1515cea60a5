"""Parsing YAML, of a size and depth that settings can have."""

from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from raunet_jax.core.errors import InputError

_MAX_DEPTH = 20
_MAX_REPEATED = 100_000
"""The characters that aliases may add. A few lines of them can stand for gigabytes."""


def parse_yaml(text: bytes | str, name: str) -> Any:
    """The content of `text`. `name` is its file, or its `--set` option."""
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth, limit = _MAX_DEPTH + 1, 2 * len(text) + _MAX_REPEATED
    too_deep = f"{name}: is nested over {_MAX_DEPTH} deep, which no setting is. Check its brackets."
    try:
        if (root := yaml.compose(text)) is None:
            return None
        size, depth = _expanded(root, limit)
        if depth > _MAX_DEPTH:
            raise InputError(too_deep)
        if size > limit:
            raise InputError(f"{name}: its aliases (*name) repeat too much. Write the values out.")
        return yaml.constructor.construct_document(root)
    except InputError:
        raise
    except MaxDepthExceededError as error:
        raise InputError(too_deep) from error
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{name}, line {mark.line + 1}" if mark else name
        cause = " ".join((getattr(error, "problem", None) or str(error)).split())[:300]
        if "--set" in name:
            hint = " If the value holds a space, put KEY=VALUE in quotes."
        elif "duplicate key" in cause:
            hint = ""
        elif isinstance(text, bytes) and "\N{NO-BREAK SPACE}".encode() in text:
            hint = " It holds no-break spaces, as pasted text may. Type plain ones."
        else:
            hint = " Put a value that starts with {, * or # in quotes, and indent with spaces."
        raise InputError(f"{where}: is not valid UTF-8 YAML: {cause}.{hint}") from error


def _expanded(root: Node, limit: int) -> tuple[int, int]:
    """The size and the depth with all aliases written out, as far as it takes to pass a limit."""
    size, deepest, waiting = 0, 0, [(root, 0)]
    while waiting and size <= limit and deepest <= _MAX_DEPTH:
        node, depth = waiting.pop()
        size, deepest = size + max(1, len(node.value)), max(deepest, depth)
        if isinstance(node, MappingNode):
            waiting += [(child, depth + 1) for pair in node.value for child in pair]
        elif not isinstance(node, ScalarNode):
            waiting += [(child, depth + 1) for child in node.value]
    return size, deepest
