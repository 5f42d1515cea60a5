"""Finding the cases that the entries of a split file stand for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from etils import epath

from raunet_jax.core.text import normal
from raunet_jax.data.case import Case
from raunet_jax.data.names.split_names import usual_split
from raunet_jax.data.sources.folders import bare_stem
from raunet_jax.data.sources.listing import FileCase


class CaseIndex:
    """Looks up cases by whatever a list may call them."""

    def __init__(self, root: epath.Path, cases: Sequence[Case], sides: Mapping[str, str]) -> None:
        self._sides = sides
        self._whole: dict[str, set[str]] = defaultdict(set)
        self._groups: dict[str, set[str]] = defaultdict(set)
        self._tails: dict[str, set[str]] = defaultdict(set)
        top = "/".join([*root.parts, ""])  # `str` of a path takes several times as long.
        for case in cases:
            files = (*case.images, case.labels.path) if isinstance(case, FileCase) else ()
            paths = [_bare("/".join(file.parts).removeprefix(top)) for file in files]
            for text in (case.name, *paths):
                self._whole[text].add(case.name)
                for tail in _tails(text):
                    self._tails[tail].add(case.name)
            for group in (case.group, *case.name.split("/")[:-1]):
                self._groups[group].add(case.name)

    def is_case(self, entry: str) -> bool:
        return bool(self.find(entry, "", loosely=True))

    def is_group(self, entry: str) -> bool:
        return _bare(entry) in self._groups

    def find(self, entry: str, split: str, *, loosely: bool) -> set[str]:
        """The cases that `entry` may mean. `loosely`: also by no more than the end of its path."""
        tails = _tails(_bare(entry))
        places = [(self._groups, tails[0]), (self._whole, tails[0]), (self._tails, tails[0])]
        places += [(self._whole, tail) for tail in tails[1:] if "/" in tail]
        places += [(self._tails, tail) for tail in tails[1:] if loosely]
        found = next((table[key] for table, key in places if key in table), set())
        if len(found) < 2 or self.is_group(entry) or not usual_split(split):
            return found
        # Each of the data's own splits may number its cases from 1.
        return {n for n in found if usual_split(self._sides.get(n)) == usual_split(split)} or found


def _bare(text: str) -> str:
    folder, slash, name = (
        normal(text)
        .strip()
        .replace("\xa0", " ")
        .replace("\\", "/")
        .removeprefix("./")
        .strip("/")
        .rpartition("/")
    )
    return folder + slash + bare_stem(name)


def _tails(path: str) -> list[str]:
    levels = path.split("/")
    return ["/".join(levels[start:]) for start in range(len(levels))]
