"""Names of cases and files as text: comparing them, and showing them in messages and YAML."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable

_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}
"""From the stand-ins that Python puts in a file's name for bytes that are not UTF-8."""
_NOT_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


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
    """A text, number or list as YAML that reads back as the same type.

    >>> print(quoted("surgeon\\x92s"))
    "surgeon\\u0092s"
    """
    text = json.dumps(value, ensure_ascii=False)
    text = _NOT_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return text.encode(errors="backslashreplace").decode()
