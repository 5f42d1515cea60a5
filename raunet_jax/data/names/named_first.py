"""The parts of each name, ordered so that the one which names its patient or video is first."""

import re
from collections.abc import Collection

from raunet_jax.data.names.parts import CASE, PICTURE, PIECE, SITE, TIME, VIDEO, Part, parts_of

_UPLOAD = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]*[^\W_a-f\d][^/]*$)")
"""Label Studio begins each name with eight random digits of hexadecimal."""


def ordered_parts(texts: Collection[str], *, frames: bool) -> dict[str, list[Part]]:
    """For each of `texts`, its parts, with the numbers that only count pictures moved to the end.

    >>> [part[:2] for part in ordered_parts({"003_video01"}, frames=True)["003_video01"]]
    [('video', '1'), ('', '3')]
    """
    if _are_uploads(texts):
        return {t: _ordered(parts_of(_UPLOAD.sub(" " * 9, t)), frames) for t in sorted(texts)}
    return {text: _ordered(parts_of(_original(text, texts)), frames) for text in sorted(texts)}


def _are_uploads(texts: Collection[str]) -> bool:
    """Dates have no letters, and the ids of patients come again."""
    starts = [found[0] for found in map(_UPLOAD.search, texts) if found]
    has_letters = any(re.search("[a-f]", start) for start in starts)
    return has_letters and len(set(starts)) == len(starts) > len(texts) / 2


def _original(text: str, texts: Collection[str]) -> str:
    """`noisy_liver_1` is a copy of `liver_1`, if there is one. Its first word is blanked out."""
    folder = text[: text.rfind("/") + 1]
    name = text[len(folder) :]
    for mark in reversed(list(re.finditer("[-_ ]", name))):
        start, rest = name[: mark.start()], name[mark.end() :]
        if not re.search(r"\d", start) and rest[:1].isalpha() and folder + rest in texts:
            return folder + " " * mark.end() + rest
    return text


def _ordered(parts: list[Part], frames: bool) -> list[Part]:
    numbered = [part for part in parts if part.number and part.word not in SITE]
    if len(numbered) < 2:
        return parts
    named = next((p for words in (CASE, VIDEO) for p in numbered if p.word in words), None)
    if named is None:
        # `week2/003` is a scan of patient 3, but a frame of that week's video.
        late = [] if frames else [part for part in numbered[:1] if part.word in TIME]
    else:
        before = numbered[: numbered.index(named)]
        late = [part for part in before if named.word in CASE or part.word in PIECE | PICTURE]
        # Where nothing else numbers the frames, 003 of `003_video1` does, and is no patient.
        if not late and frames and named is numbered[-1]:
            late = [part for part in before[-1:] if not part.word]
    return [part for part in parts if part not in late] + late
