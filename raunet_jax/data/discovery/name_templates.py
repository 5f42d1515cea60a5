"""Turning the names that many files have at one level of their paths into one pattern."""

import functools
import itertools
import re
from collections.abc import Sequence

from raunet_jax.data.names.parts import WORD
from raunet_jax.data.names.split_names import are_splits

Levels = tuple[str, ...]

LABEL_WORD = re.compile(
    r"(label|mask|seg|segmentation|annotation|annot|gt|truth|groundtruth|lbl)s?"
)
IMAGE_WORD = re.compile(r"(image|img|imaging|frame|scan|volume|vol|ct|mri?|raw|dicom)s?")
_TOKEN = re.compile(rf"\{{\w+\}}|{WORD.pattern}|\d+|.")


def marks(levels: Sequence[str], telling: re.Pattern[str]) -> set[tuple[int, str]]:
    """The `telling` words of a path, each with its level.

    >>> marks(["labelsTr", "segment_1"], LABEL_WORD)
    {(0, 'labels')}
    """
    return {(depth, word) for depth, level in enumerate(levels) for word in _said(level, telling)}


@functools.lru_cache(maxsize=4096)
def _said(level: str, telling: re.Pattern[str]) -> list[str]:
    return list(filter(telling.fullmatch, map(str.lower, WORD.findall(level))))


def folder_templates(paths: Sequence[Levels]) -> list[str]:
    """One pattern per level of equally deep folders. The first that varies is the group.

    >>> folder_templates([("train_masks", "a", "left"), ("val_masks", "b", "left")])
    ['{split}_masks', '{group}', 'left']
    """
    templates: list[str] = []
    for names in map(set, zip(*paths, strict=True)):
        if len(names) == 1:
            templates.append(_literal(names.pop()))
            continue
        start, end = telling_affixes(sorted(names))
        is_split = are_splits([name[len(start) : len(name) - len(end)] for name in names])
        taken = "".join(templates)
        free = ["{split}", "{group}"] if is_split else ["{group}"]
        field = next((f for f in free if f not in taken), f"{{folder_{taken.count('{') + 1}}}")
        templates.append(_literal(start) + field + _literal(end))
    return templates


def with_fields(levels: Levels, folders: Sequence[str]) -> str:
    """A file's stem, with the field written in where it repeats its group's folder."""
    stem = levels[-1].replace("{", "*").replace("}", "*")
    if "{group}" not in folders:
        return stem
    group = re.escape(levels[folders.index("{group}")])
    return re.sub(rf"^{group}(?![^\W_])", "{group}", stem)


def name_templates(stems: Sequence[str]) -> list[str]:
    """Patterns for `stems` that keep ever more of what they have in common as fixed text.

    >>> name_templates(["a_1_gt", "a_2_gt"])
    ['{name}', '{name}_gt', 'a_{name}', 'a_{name}_gt']
    """
    if len(set(stems)) == 1:
        return [stems[0], stems[0], stems[0], "{name}"]
    start, end = _affixes(list(set(stems)))
    return [f"{a}{{name}}{b}" for a in ("", start) for b in ("", end)]


def telling_affixes(names: Sequence[str]) -> tuple[str, str]:
    """What all `names` start and end with, where that has a word such as `masks` or `images`."""
    start, end = (part if _is_telling(part) else "" for part in _affixes(names))
    return start, end


def _affixes(names: Sequence[str]) -> tuple[str, str]:
    """The whole words that all `names` start and end with, leaving each at least one."""
    tokens = [_TOKEN.findall(name) for name in names]
    room = min(map(len, tokens)) - 1
    start = _shared_start(tokens)[:room]
    end = _shared_start([each[::-1] for each in tokens])[: room - len(start)]
    return "".join(start), "".join(end[::-1])


def _shared_start(lists: Sequence[list[str]]) -> list[str]:
    columns = zip(*lists, strict=False)
    return [column[0] for column in itertools.takewhile(lambda c: len(set(c)) == 1, columns)]


def _is_telling(text: str) -> bool:
    return bool(marks([text], LABEL_WORD) or marks([text], IMAGE_WORD))


def _literal(text: str) -> str:
    return re.sub("[{}]+", "*", text)
