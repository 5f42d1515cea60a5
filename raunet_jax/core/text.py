"""Names of cases and files as text: comparing them, and showing them in messages and YAML."""

import json
import unicodedata
from collections.abc import Iterable


def normal(text: str) -> str:
    """One spelling for accents, which macOS stores apart from their letters."""
    return unicodedata.normalize("NFC", text)


def some(items: Iterable[object], limit: int = 6) -> str:
    """The first few of `items`, for a message.

    >>> some("abcd", limit=2)
    'a, b and 2 more'
    """
    texts = list(map(str, items))
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def quoted(value: object) -> str:
    """A text, number or list as YAML that reads back as the same type."""
    return json.dumps(value, ensure_ascii=False)
