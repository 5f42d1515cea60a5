"""Whose a DICOM series is."""

import re

_NO_ID = re.compile(r"[0\W_]*|n/?a|nan|none|null|unknown|removed|anon[a-z]*\W*", re.IGNORECASE)


def is_id(text: str) -> bool:
    """Whether `text` may tell one patient from another, and is not what an anonymiser leaves.

    >>> is_id("anon_17"), is_id("Anonymous^^"), is_id("")
    (True, False, False)
    """
    return not _NO_ID.fullmatch(text)
