"""Path patterns such as `{group}/images/{name}.jpg`."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence

from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import FIELD
from raunet_jax.core.text import normal
from raunet_jax.data.label_formats import holds_labels
from raunet_jax.data.sources.folders import bare_stem, children, known_suffix
from raunet_jax.io.dicom.contents import has_scan
from raunet_jax.io.paths import VIDEOS, is_folder

Fields = dict[str, str]


def levels_of(path: epath.Path) -> tuple[str, ...]:
    """The folders and the name of `path`, without its suffix, as patterns match them."""
    return tuple(map(normal, (*path.parts[:-1], bare_stem(path))))


def _compile(levels: Sequence[str], fields: Sequence[str]) -> re.Pattern[str]:
    parts = FIELD.split("/".join(levels))
    regex = ""
    for position, part in enumerate(parts):
        if position % 2 == 0:
            regex += "[^/]*".join(map(re.escape, part.split("*")))
        elif part in parts[1:position:2]:
            regex += f"(?P=f{fields.index(part)})"
        else:
            regex += f"(?P<f{fields.index(part)}>[^/]+)"
    return re.compile(regex)


class Pattern:
    """A relative path in which a `{field}` or a `*` stands for text within one level.

    A field that is repeated stands for the same text each time. Where fields could divide a name
    in several ways, the earlier takes the most. The suffix matches in any case; `.*`, or none,
    matches every supported format and DICOM folders.

    >>> Pattern("images/{group}_{name}.jpg").match(["images", "case_5_03"])
    {'group': 'case_5', 'name': '03'}
    """

    def __init__(self, text: str) -> None:
        self.text = normal(text)
        *folders, name = self.text.removesuffix(".*").split("/")
        self.suffix = known_suffix(self.text)
        self.levels = (*folders, name[: len(name) - len(self.suffix)])
        self.fields = tuple(dict.fromkeys(FIELD.findall(self.text)))
        self._tails = [_compile(self.levels[i:], self.fields) for i in range(len(self.levels))]

    @functools.cached_property
    def fixed(self) -> str:
        """Its fixed text. Of two patterns that match, the one with more is meant."""
        return FIELD.sub("", "/".join(self.levels)).replace("*", "")

    def match(self, levels: Sequence[str]) -> Fields | None:
        """The fields, if the end of `levels` fits the end of the pattern, as far as both reach."""
        depth = min(len(levels), len(self.levels))
        found = self._tails[-depth].fullmatch("/".join(levels[-depth:]))
        if found is None:
            return None
        return {self.fields[int(key[1:])]: text for key, text in found.groupdict().items()}

    def allows_suffix(self, path: epath.Path) -> bool:
        """Whether `path` has the suffix that the pattern asks for, if it asks for one."""
        return self.suffix in ("", known_suffix(path))

    def fill(self, fields: Mapping[str, str]) -> str:
        """The pattern with the values of `fields` written in."""
        return FIELD.sub(lambda field: fields.get(field[1], field[0]), self.text)

    def case_name(self, fields: Mapping[str, str]) -> str:
        """The parts of the path that tell one case from another.

        >>> Pattern("{group}/images/{name}_ct.nii").case_name({"group": "a", "name": "1"})
        'a/1'
        """
        spans: list[str] = []
        for level in self.levels:
            if set(FIELD.findall(level)) - set(FIELD.findall("".join(spans))):
                spans.append(level[level.index("{") : level.rindex("}") + 1].replace("*", ""))
        return FIELD.sub(lambda field: fields[field[1]], "/".join(spans))

    def find(self, root: epath.Path, *, videos: bool = False) -> Iterator[epath.Path]:
        """The images and labels under `root` that match. Only folders that fit are listed.

        Args:
          videos: whether those count too, even if the pattern has no video's suffix.
        """
        kinds = ("video",) if videos or self.suffix in VIDEOS else ("frame", "volume")
        folders = [root]
        for level in self.levels[:-1]:
            regex = _compile([level], self.fields)
            inside = (path for folder in folders for path in children(folder))
            folders = [p for p in inside if regex.fullmatch(normal(p.name)) and p.is_dir()]
        for folder in folders:
            for path in children(folder):
                fits = self.match(levels_of(path)) is not None and self.allows_suffix(path)
                if fits and (io.kind(path) in kinds or ("frame" in kinds and _is_read(path))):
                    yield path


def _is_read(path: epath.Path) -> bool:
    """Whether it is a label file, or a patient's folder with series somewhere below it."""
    return holds_labels(path) or (is_folder(path) and has_scan(path, below=True))
