"""The names of classes, which are users' text, as parts of files' names."""

import re
import unicodedata

from raunet_jax.core.classes import ClassTable

_MOST_BYTES = 60
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def class_file_names(classes: ClassTable, *, whole: bool = False) -> dict[int, str]:
    """For each foreground class, a name that is safe, and its own even where case is ignored.

    Args:
      whole: it is to be all of a file's name. It then keeps its capitals, as in `vertebrae_L1`.
    """
    names: dict[int, str] = {}
    for number in classes.foreground:
        name = unicodedata.normalize("NFKC", classes.names[number])
        words = "_".join(re.findall(r"\w+", name if whole else name.casefold()))
        safe = words.encode()[:_MOST_BYTES].decode(errors="ignore") or "class"
        taken = safe.casefold() in map(str.casefold, names.values())
        is_device = whole and _WINDOWS_DEVICE.fullmatch(safe)
        names[number] = f"{safe}-{number}" if taken or is_device else safe
    return names
