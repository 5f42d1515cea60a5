"""Names of cases and files as text: comparing them, and showing them in messages and YAML."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable

_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}
"""From the stand-ins that Python puts in a file's name for bytes that are not UTF-8."""


def normal(text: str) -> str:
    """One spelling for accents, which macOS stores apart from their letters.

    Bytes of a file's name that are not UTF-8 are read as Latin-1, so the result can be stored.

    >>> normal(b"M\\xfcller".decode(errors="surrogateescape"))
    'Müller'
    """
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text.translate(_LATIN_1))


def wildcard(pattern: str) -> Callable[[str], re.Match[str] | None]:
    """The test of whether a whole text fits `pattern`, in which `*` stands for anything.

    >>> bool(wildcard("rib_*")("rib_left_3")), bool(wildcard("[a]*")("a"))
    (True, False)
    """
    return re.compile(".*".join(map(re.escape, pattern.split("*")))).fullmatch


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
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
