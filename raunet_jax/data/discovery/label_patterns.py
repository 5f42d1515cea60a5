"""The patterns that a cluster of files may have, and the fields that only labels have."""

import functools
import re
from collections.abc import Callable, Iterator

from raunet_jax.config.data_settings import FRAME, STRUCTURE
from raunet_jax.data.discovery.clusters import Cluster
from raunet_jax.data.discovery.name_templates import (
    IMAGE_WORD,
    LABEL_WORD,
    folder_templates,
    name_templates,
    telling_affixes,
    with_fields,
)
from raunet_jax.data.names.split_names import names_a_split
from raunet_jax.data.sources.folders import known_suffix
from raunet_jax.data.sources.layout import Levels

type Rewrite = Callable[[Cluster], Cluster]
"""Puts a field that only labels have into their names."""

_STAND_INS = {STRUCTURE: "Xstructurex", FRAME: "Xframex"}
"""Until the patterns are made, these words stand where a field will be, as fixed text would."""
_ANY = "Xanyx"
_TELLING = f"({LABEL_WORD.pattern}|{IMAGE_WORD.pattern})"
_IN_A_NAME = [  # What comes before a structure's name, that name, and what follows.
    re.compile(r"(.*\d[-_. ]+)([^\W\d_].*)()"),  # case01_left_kidney
    re.compile(r"()(\D*[^\W\d_])([-_. ]+[^\W\d_]*\d.*)"),  # left_kidney_case01
    re.compile(r"([^-_. ]+[-_. ]+)([^\W\d_].*)()"),  # smith_left_kidney
]
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")


def patterns_of(cluster: Cluster) -> list[str]:
    """Four patterns that fit all of `cluster`, with ever more fixed text."""
    folders = folder_templates([levels[:-1] for levels in cluster.values()])
    suffixes = {known_suffix(path) for path in cluster}
    ending = suffixes.pop() if len(suffixes) == 1 else ".*"
    stems = [with_fields(levels, folders) for levels in cluster.values()]
    texts = ["/".join([*folders, name]) + ending for name in name_templates(stems)]
    for field, word in _STAND_INS.items():
        texts = [text.replace(word, f"{{{field}}}") for text in texts]
    return [text.replace(_ANY, "*") for text in texts]


def structure_places(depth: int) -> Iterator[Rewrite]:
    """For each place in a path where a structure may be named: what puts `{structure}` there.

    It gives an empty cluster unless each file has such a place, with likely names there.
    """
    for level in reversed(range(depth)):
        yield functools.partial(_with_structures, level=level, regex=None)
    for regex in _IN_A_NAME:
        yield functools.partial(_with_structures, level=depth - 1, regex=regex)


def with_frames(first: Rewrite, cluster: Cluster) -> Cluster:
    """What `first` makes of `cluster`, with `{frame}` for the last number of each name."""
    return {
        path: (*levels[:-1], _LAST_NUMBER.sub(_STAND_INS[FRAME], levels[-1]))
        for path, levels in first(cluster).items()
    }


def _with_structures(cluster: Cluster, level: int, regex: re.Pattern[str] | None) -> Cluster:
    parts = {}
    for text in {levels[level] for levels in cluster.values()}:
        if regex is None:
            parts[text] = ("", text, "")
        elif found := regex.fullmatch(text):
            parts[text] = (found[1], found[2], found[3])
        else:
            return {}
    names = sorted({name for _, name, _ in parts.values()})
    if len(names) < 2 or not all(re.search(r"[^\W\d_]", name) for name in names):
        return {}
    # `_Forceps_labels` may end all the names here, and not those of other data.
    start, end = telling_affixes(names)
    start = re.sub(rf"(?i)^(.*{_TELLING}[-_. ]*).*", r"\1", start)
    end = re.sub(rf"(?i)^.*?(?=[-_. ]*{_TELLING})", "", end, count=1)
    middle = start + _STAND_INS[STRUCTURE] + end
    texts = {text: before + middle + after for text, (before, _, after) in parts.items()}

    def rewritten(levels: Levels) -> Levels:
        """A file may repeat the name of its folder, as in `liver/case1_liver`."""
        own = levels[level]
        return (
            *levels[:level],
            texts[own],
            *(e.replace(own, texts[own]) for e in levels[level + 1 :]),
        )

    result = {path: rewritten(levels) for path, levels in cluster.items()}
    if len(set(result.values())) < len(result):
        return result
    if regex or level + 1 == len(next(iter(cluster.values()))):
        return {}
    if len(set((ends := _without_endings(result, cluster, level)).values())) < len(result):
        return ends
    # No case has two of these folders. Numbered ones are videos or patients.
    are_words = len({re.sub(r"\d+", "", name) for name in names}) == len(names)
    return result if are_words and not any(map(names_a_split, names)) else {}


def _without_endings(rewritten: Cluster, cluster: Cluster, level: int) -> Cluster:
    """Each folder's files may end in a word of its own, as IDRiD's `Haemorrhages/01_HE` does."""
    endings = {(own[level], own[-1].rpartition("_")[2]) for own in cluster.values()}
    if len(endings) > len(dict(endings)):
        return rewritten
    return {
        path: (*own[:-1], f"{own[-1].rpartition('_')[0]}_{_ANY}") for path, own in rewritten.items()
    }
