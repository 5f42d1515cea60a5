"""Which files of a folder are images and which are labels."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from etils import epath

from raunet_jax.config.data_settings import FRAME, STRUCTURE, PathPatterns
from raunet_jax.data.sources.patterns import Fields, Pattern, levels_of

type Levels = tuple[str, ...]

_SEPARATORS = "-_. "
_MARK = "\0"


class Match(NamedTuple):
    """A file, the pattern that it belongs to, and its fields."""

    path: epath.Path
    pattern: Pattern
    fields: Fields


@dataclass(frozen=True)
class Layout:
    """The patterns of the images, one per channel, and of the labels."""

    images: tuple[Pattern, ...]
    label: Pattern

    @classmethod
    def of(cls, images: Sequence[str], label: str) -> "Layout":
        return cls(tuple(map(Pattern, images)), Pattern(label))

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        return (*self.images, self.label)

    @functools.cached_property
    def has_structures(self) -> bool:
        """Whether each structure has a mask of its own."""
        return STRUCTURE in self.label.fields and STRUCTURE not in self.images[0].fields

    @functools.cached_property
    def has_frames(self) -> bool:
        """Whether the images are videos, and each label is of one frame."""
        return FRAME in self.label.fields and FRAME not in self.images[0].fields

    def role(self, path: epath.Path, levels: Sequence[str] = ()) -> tuple[Pattern | None, Fields]:
        """The pattern that best fits the end of `path`, and its fields.

        `a_mask.png` fits both `{name}.png` and `{name}_mask.png`, and belongs to the second.
        Another suffix is no bar, since new images need not have the format of the old.

        Args:
          levels: `levels_of(path)`, or the end of them, if they are at hand.
        """
        levels = levels or levels_of(path)
        fitting = [(p, fields) for p in self.patterns if (fields := p.match(levels)) is not None]
        if len(fitting) < 2:
            return fitting[0] if fitting else (None, {})

        def fit(own: Pattern) -> tuple[bool, bool, int, str]:
            is_whole = len(own.levels) <= len(levels)
            return is_whole, own.allows_suffix(path), len(own.fixed), own.suffix

        return max(fitting, key=lambda each: fit(each[0]))

    def matches(
        self, files: Mapping[epath.Path, Levels], others: Sequence[Levels] = ()
    ) -> list[Match]:
        """The `role` of each of `files` that has one, given with its levels.

        Under `{name}_{structure}`, `a_1_left_kidney` can be divided in three ways, and `a_1` in
        one. Only the names of the images tell which is meant, and that `a_1` is an image itself.

        Args:
          others: the levels of further images, or of files that are named as they are.
        """
        roles = ((path, *self.role(path, levels)) for path, levels in files.items())
        found = [Match(path, pattern, fields) for path, pattern, fields in roles if pattern]
        if not self.has_structures:
            return found
        known: dict[str, set[str]] = defaultdict(set)
        for levels in (*files.values(), *others):
            for field, value in (self.images[0].match(levels) or {}).items():
                known[field].add(value)

        def judged(match: Match) -> Match:
            levels = files[match.path]
            as_image = self.images[0].match(levels)
            if as_image is None and _are_known(match.fields, known):
                return match
            for fields in _divisions(self.label, levels):
                if _are_known(fields, known):
                    return match._replace(fields=fields)
            return match if as_image is None else Match(match.path, self.images[0], as_image)

        return [judged(match) if match.pattern is self.label else match for match in found]


def layout_of(patterns: PathPatterns | None) -> Layout | None:
    """The layout of `data.images` and `data.labels`, if they are set."""
    if patterns is None or patterns.labels is None:
        return None
    return Layout.of(patterns.images, patterns.labels)


def _are_known(fields: Fields, known: Mapping[str, set[str]]) -> bool:
    return all(value in known[field] for field, value in fields.items() if field in known)


def _divisions(label: Pattern, levels: Levels) -> Iterator[Fields]:
    """The fields for each run of words that could be the structure, the longest run first."""
    depth = next(i for i, own in enumerate(label.levels[::-1], 1) if f"{{{STRUCTURE}}}" in own)
    if depth > len(levels):
        return
    above, text, below = levels[:-depth], levels[-depth], levels[len(levels) - depth + 1 :]
    gaps = [-1, *(i for i, letter in enumerate(text) if letter in _SEPARATORS), len(text)]
    spans = [(start + 1, end) for start in gaps for end in gaps if start + 1 < end]
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        fields = label.match((*above, text[:start] + _MARK + text[end:], *below))
        if fields and fields.get(STRUCTURE) == _MARK:
            yield fields | {STRUCTURE: text[start:end]}
