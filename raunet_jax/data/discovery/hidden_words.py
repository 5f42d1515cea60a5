"""Words of a path pattern that a bundle must match but not show, since they may be names."""

import re
import zlib
from collections.abc import Iterable, Iterator

from etils import epath

from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.core.text import normal

_HIDDEN = re.compile(r"<[0-9a-f]{8}>")


def hidden(word: str) -> str:
    """What stands for `word`, a run of letters and digits, in a pattern."""
    return f"<{zlib.crc32(normal(word).encode(errors='replace')):08x}>"


def revealed(patterns: PathPatterns | None, paths: Iterable[epath.Path]) -> PathPatterns | None:
    """`patterns` with those of its hidden words that occur in `paths`. The others match nothing.

    >>> patterns = PathPatterns(images=["{name}.*"], labels=f"{{name}}_{hidden('lee')}.*")
    >>> revealed(patterns, [epath.Path("a_lee.png")]).labels
    '{name}_lee.*'
    """
    if not (patterns and patterns.labels):
        return patterns
    texts = (*patterns.images, patterns.labels)
    if not any(map(_HIDDEN.search, texts)):
        return patterns
    words = {word for path in paths for word in re.findall(r"[^\W_]+", normal(str(path)))}
    known = {hidden(part): part for word in sorted(words) for part in _ends(word)}
    *images, labels = (_HIDDEN.sub(lambda found: known.get(found[0], found[0]), t) for t in texts)
    return patterns.model_copy(update={"images": tuple(images), "labels": labels})


def _ends(word: str) -> Iterator[str]:
    """A pattern's word may touch a field, and so be only the start or the end of a path's."""
    for cut in range(len(word)):
        yield from (word[: cut + 1], word[cut:])
