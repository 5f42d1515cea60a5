"""Whose a DICOM series is."""

import hashlib
import re

_NO_ID = re.compile(r"[0\W_]*|n/?a|nan|none|null|unknown|removed|anon[a-z]*\W*", re.IGNORECASE)


def is_id(text: str) -> bool:
    """Whether `text` may tell one patient from another, and is not what an anonymiser leaves.

    >>> is_id("anon_17"), is_id("Anonymous^^"), is_id("")
    (True, False, False)
    """
    return not _NO_ID.fullmatch(text)


def patient_key(patient_id: str, name: str) -> str:
    """What tells a patient from others without naming them; empty if nothing does."""
    if is_id(patient_id):
        return patient_id
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"patient-{digest[:12]}" if is_id(name) else ""
