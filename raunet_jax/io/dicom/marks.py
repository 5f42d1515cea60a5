"""Telling DICOM files from others by their first bytes. It is asked of every file of an export, so
it loads no library and parses nothing.
"""

import re
from typing import Literal

Mark = Literal["SEG", "RTSTRUCT", "other"]

SUFFIXES = (".dcm", ".dicom")
HEAD = 1024
"""How many bytes `mark` needs."""

_LABEL_CLASSES: dict[bytes, Mark] = {
    b"1.2.840.10008.5.1.4.1.1.66.4": "SEG",
    b"1.2.840.10008.5.1.4.1.1.66.7": "SEG",
    b"1.2.840.10008.5.1.4.1.1.481.3": "RTSTRUCT",
}
# The tag of the SOP class in the file's meta header or in its body, with or without a VR.
_SOP_CLASS = re.compile(rb"(?:\x02\0\x02\0|\x08\0\x16\0)(?:UI..|..\0\0)(1\.[\d.]+)", re.DOTALL)


def mark(name: str, head: bytes) -> Mark | None:
    """Which kind of DICOM object a file is, or `None` if it is none.

    Older systems write no preamble, and so no `DICM`. A damaged file is known by its suffix.
    """
    is_marked = head[128:132] == b"DICM" or name.lower().endswith(SUFFIXES)
    if not is_marked and not head.startswith((b"\x02\0", b"\x08\0")):
        return None
    if found := _SOP_CLASS.search(head, 0, HEAD):
        return _LABEL_CLASSES.get(found[1], "other")
    return "other" if is_marked else None
