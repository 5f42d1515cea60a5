"""Taking the words that may be names out of a model's path patterns."""

import re

from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.data.discovery.hidden_words import hidden
from raunet_jax.data.discovery.name_templates import IMAGE_WORD, LABEL_WORD
from raunet_jax.data.sources.patterns import Pattern

_PIECE = re.compile(r"\{\w+\}|[^\W_]+")
"""A field of a path pattern, or a word of its fixed text."""
_ROLE = re.compile(f"({IMAGE_WORD.pattern}|{LABEL_WORD.pattern})(tr|ts)?", re.IGNORECASE)
_NEEDLESS_STARS = re.compile(r"\*+(?=\{)|(?<=\})\*+|(?<=\*)\*")
"""Those beside a field, which takes in the word anyway, or beside another star."""


def anonymous_patterns(given: PathPatterns) -> PathPatterns:
    """Keeps only the words for a role, such as `masks`, or for one channel.

    Other words that tell the patterns apart become checksums, and the rest become `*`.
    """
    if given.labels is None:
        return given
    patterns = [Pattern(text) for text in (*given.images, given.labels)]
    texts = ["/".join(pattern.levels) for pattern in patterns]
    pieces = [_PIECE.findall(text) for text in texts]
    words = [set(each) for each in pieces[:-1]]
    channel_words = set.union(*words) - set.intersection(*words)

    def anonymous(found: re.Match[str]) -> str:
        piece = found[0]
        if piece in channel_words or piece.startswith("{") or _ROLE.fullmatch(piece):
            return piece
        counts = {_PIECE.findall(pattern.levels[-1]).count(piece) for pattern in patterns}
        return "*" if len(counts) == 1 and all(piece in each for each in pieces) else hidden(piece)

    bare = [_NEEDLESS_STARS.sub("", _PIECE.sub(anonymous, text)) for text in texts]
    needs_suffix = len(set(bare)) < len(bare)
    *images, labels = (
        text + (pattern.suffix if needs_suffix else ".*")
        for text, pattern in zip(bare, patterns, strict=True)
    )
    return given.model_copy(update={"images": tuple(images), "labels": labels})
