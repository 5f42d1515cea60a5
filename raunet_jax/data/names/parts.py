"""A case's name, taken apart into the things that it names, such as `patient_01` and `clip0`."""

import functools
import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

PATIENT = frozenset({"patient", "subject", "subj", "participant"})
SHORT_PATIENT = frozenset({"p", "pt", "pat", "sub"})
CASE = frozenset({"case", "id", "animal", "mouse", "rat", "pig", "dog", "donor", "specimen"})
"""Like a patient where it has several pictures, but it may also merely number them."""
VIDEO = frozenset({"video", "vid", "operation", "op", "surgery", "seq", "case"})
FRAME = frozenset({"frame", "slice"})
PICTURE = frozenset({"image", "img", "im", "picture", "photo"})
TIME = frozenset({"visit", "ses", "session", "phase", "day", "week", "month", "tp", "timepoint"})
PIECE = FRAME | TIME | {"clip", "part", "scan", "series", "study", "cam", "camera", "view"}
"""What a patient or a video has several of."""
SITE = frozenset({"site", "centre", "center", "hospital", "batch", "dataset", "task", "fold"})

WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WORD_OR_NUMBER = re.compile(rf"{WORD.pattern}|\d+|[^\W\d_]+")
_VIEW = re.compile(
    r"t[012](ce?|gd|w)?|flair|adc|dwi|cta?|mri?|pet|pre|post|left|right|ed|es"
    r"|arterial|venous|delayed|baseline|followup"
    r"|orig(inal)?|aug(mented)?\d*|[hv]?flip(ped)?|rot(ated)?\d+"
)
_KNOWN = "|".join(sorted(PATIENT | VIDEO | PIECE | SITE, key=len, reverse=True))
_TOKEN = re.compile(
    r"\d{4}-\d\d-\d\d(?!\d)"  # A date.
    r"|\d+(?:\.\d+){3,}"  # A DICOM UID.
    rf"|(?i:{_KNOWN})(?<=[a-z])(?=[A-Z])"  # The start of `videoA`.
    rf"|[^\W_]*?\d(?=(?i:{_KNOWN})\d)"  # The start of `patient1frame2`.
    r"|(?i:p|pt|pat|v)\d+(?=[^\W\d_]\d+(?![^\W_]))"  # The start of `P01S2`.
    r"|[^\W_]+"
)
_NUMBERED = re.compile(r"([^\W\d_]*)(\d+)[^\W\d_]{0,2}")


class Part(NamedTuple):
    """A word, a number, or a word with its number.

    Attributes:
      word: in lower case.
      number: without leading zeros. It may be a code, such as `A` after `video`.
      start, end: its place in the name.
    """

    word: str
    number: str
    start: int
    end: int


def words_of(name: str) -> list[str]:
    """The words and numbers of a name.

    >>> words_of("imagesTr_01b")
    ['images', 'Tr', '01', 'b']
    """
    return _WORD_OR_NUMBER.findall(name)


def shared_folders(names: Iterable[str]) -> int:
    """The length of the folders that all `names` begin with."""
    folders = (name.split("/")[:-1] for name in names)
    shared = itertools.takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))
    return sum(len(level[0]) + 1 for level in shared)


def is_view(text: str) -> bool:
    """Whether `text` tells the pictures of one patient apart, as `T2` and `left` do."""
    return bool(_VIEW.fullmatch(text.lower()))


@functools.lru_cache(maxsize=2**17)
def parts_of(name: str) -> list[Part]:
    """The parts of `name`, less those that are views.

    >>> [part[:2] for part in parts_of("Patient_01b_T2_clip0-0002")]
    [('patient', '1'), ('clip', '0'), ('', '2')]
    """
    parts: list[Part] = []
    for token in _TOKEN.finditer(name):
        text, (start, end) = token[0].lower(), token.span()
        if is_view(text):
            continue
        if numbered := _NUMBERED.fullmatch(text):
            part = Part(numbered[1], numbered[2].lstrip("0") or "0", start, start + numbered.end(2))
        else:
            part = Part(text, "", start, end) if text.isalpha() else Part("", text, start, end)
        last = parts[-1] if parts and not parts[-1].number else None
        if last and not part.word:
            parts[-1] = last._replace(number=part.number, end=part.end)
        elif last and last.word in PATIENT | VIDEO and part.word not in PIECE | PATIENT | VIDEO:
            parts[-1] = last._replace(number=part.word + part.number, end=part.end)
        else:
            parts.append(part)
    return parts
