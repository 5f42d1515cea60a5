"""Gathering the files that hold the channels of one scan to predict."""

import functools
import posixpath
import re

from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.core.text import normal
from raunet_jax.data.sources.folders import children
from raunet_jax.data.sources.layout import Layout
from raunet_jax.data.sources.patterns import Pattern
from raunet_jax.io.paths import Kind

_NUMBERED = re.compile(r"(.+)_(\d{4})")
_FIRST = "_0000"
_PER_FILE = {"frame": 3, "volume": 1}


class Channels:
    """Finds a file's other channels, by nnU-Net's `_0000` numbers or by a model's patterns."""

    def __init__(self, patterns: PathPatterns | None, channels: int) -> None:
        self._channels = channels
        self._layout = None
        if patterns and patterns.labels and len(patterns.images) > 1:
            # New scans need not lie in the folders that all channels had in common.
            shared = posixpath.commonpath([posixpath.dirname(text) for text in patterns.images])
            own = [text.removeprefix(shared).lstrip("/") for text in patterns.images]
            self._layout = Layout.of(own, patterns.labels)
        self._numbered_patterns = self._layout and self._layout.images[0].levels[-1].endswith(
            _FIRST
        )
        self._matches = functools.cache(self._match_all)
        self._numbers = functools.cache(self._number_all)

    def group(self, file: epath.Path, kind: Kind) -> tuple[tuple[epath.Path, ...], int]:
        """The scan's files, and the length of the channel number at the end of their names."""
        if kind == "video":
            return (file,), 0
        if own := self._by_patterns(file):
            return own, len(_FIRST) if self._numbered_patterns else 0
        if numbered := _NUMBERED.fullmatch(io.stem(file)):
            files, count = self._numbers(file.parent, kind)
            # Numbers past the model's channels count cases or frames, as in `frame_0090`.
            if count * _PER_FILE[kind] <= self._channels:
                suffix = file.name[numbered.end() :]
                stems = [f"{numbered[1]}_{number:04d}" for number in range(count)]
                paths = [files.get(normal(s), file.parent / f"{s}{suffix}") for s in stems]
                paths[int(numbered[2])] = file
                return tuple(paths), len(_FIRST)
        return (file,), 0

    def _by_patterns(self, file: epath.Path) -> tuple[epath.Path, ...]:
        role, fields = self._layout.role(file) if self._layout else (None, {})
        if self._layout is None or role is None or role is self._layout.label:
            return ()
        base, key = file.parents[len(role.levels) - 1], frozenset(fields.items())
        return tuple(
            file if each is role else self._matches(base, each).get(key, base / each.fill(fields))
            for each in self._layout.images
        )

    def _match_all(self, base: epath.Path, pattern: Pattern) -> dict[frozenset, epath.Path]:
        assert self._layout is not None
        any_format = Pattern("/".join(pattern.levels) + ".*")
        paths = sorted(any_format.find(base), key=pattern.allows_suffix)
        roles = [(path, *self._layout.role(path)) for path in paths]
        return {frozenset(fields.items()): path for path, role, fields in roles if role is pattern}

    def _number_all(self, folder: epath.Path, kind: Kind) -> tuple[dict[str, epath.Path], int]:
        """The numbered files of `folder` by their stems, and how far their numbers count."""
        numbered = (path for path in children(folder) if _NUMBERED.fullmatch(io.stem(path)))
        files = {normal(io.stem(path)): path for path in numbered if io.kind(path) == kind}
        return files, max(int(stem[-4:]) for stem in files) + 1
