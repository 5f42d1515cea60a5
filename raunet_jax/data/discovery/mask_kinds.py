"""Where a case has several masks: are they structures or rivals, and which rival is meant?"""

import itertools
import re
import statistics
from collections.abc import Sequence

import numpy as np

from raunet_jax.config.data_settings import STRUCTURE
from raunet_jax.core.errors import InputError
from raunet_jax.data.discovery.name_templates import IMAGE_WORD
from raunet_jax.data.label_formats import open_labels
from raunet_jax.data.names.parts import words_of
from raunet_jax.data.sources.labelled_video import is_video
from raunet_jax.data.sources.layout import Layout, Match
from raunet_jax.data.sources.patterns import Pattern
from raunet_jax.overlay.usual_colours import usual_colour

RATER = re.compile(r"(rater|reader|observer|anno(tator|tation)?|expert|doctor|radiologist)s?")
_MEANT = re.compile(r"class(es)?|semantic|watershed|machine|consensus|staple|final|ids|manual")
_NOT_MEANT = re.compile(r"object|inst(ance)?s?|human|colou?r|binary|overlay|preview|vis")
_NO_IMAGE = re.compile(
    r"right|cine|preview|thumb(nail)?s?|overlay|vis|labell?ed|annotated|depth|disparity"
)
_TARGET_VOLUMES = {"gtv", "ctv", "itv", "ptv"}
_CASES_COMPARED, _MASKS_COMPARED = 3, 8
_ALIKE = 0.5  # IoU


def preference(layout: Layout) -> int:
    """How much the words of a layout speak for it, beside others that find as many cases."""

    def count(pattern: Pattern, words: re.Pattern[str]) -> int:
        return sum(bool(words.fullmatch(word.lower())) for word in words_of(pattern.fixed))

    doubtful = sum(count(p, _NO_IMAGE) + ("4d" in p.fixed.lower()) for p in layout.images)
    doubtful += not any(count(pattern, IMAGE_WORD) for pattern in layout.images)
    doubtful += bool(re.search(rf"{RATER.pattern}[-_ ]?\d", layout.label.fixed.lower()))
    return count(layout.label, _MEANT) - count(layout.label, _NOT_MEANT) - doubtful


def are_structures(cases: Sequence[Sequence[Match]]) -> bool:
    """Whether each case's masks are of different things, and not of several raters or kinds.

    Where their names do not tell, they are if they cover different pixels.
    """
    names = {mask.fields[STRUCTURE] for masks in cases for mask in masks}
    words = [[word.lower() for word in words_of(name)] for name in names]
    of_kinds = sum(
        any(_MEANT.fullmatch(w) or _NOT_MEANT.fullmatch(w) for w in own) for own in words
    )
    if any(RATER.fullmatch(word) for own in words for word in own) or 2 * of_kinds >= len(names):
        return False
    organs = set(map(usual_colour, names)) - {None}
    if len(organs) > 1 or len({word for own in words for word in own} & _TARGET_VOLUMES) > 1:
        return True
    several = [masks for masks in cases if len(masks) > 1 and not is_video(masks[0].path)]
    try:
        if not several:  # Label maps that merely lie in folders by their kind have several values.
            spread = cases[:: len(cases) // _MASKS_COMPARED + 1]
            return all(len(open_labels(own[0].path).values().code_counts()) <= 2 for own in spread)
        compared = several[:: len(several) // _CASES_COMPARED + 1]
        overlaps = [each for masks in compared for each in _best_overlaps(masks[:_MASKS_COMPARED])]
    except InputError:
        return False
    return statistics.median(overlaps or [0]) < _ALIKE


def _best_overlaps(masks: Sequence[Match]) -> list[float]:
    """For each mask that is not empty, its greatest IoU with another."""
    values = (open_labels(mask.path).values() for mask in masks)
    covered = [np.packbits(each.geometry.to_slices(each.foreground())) for each in values]
    best = dict.fromkeys((n for n, bits in enumerate(covered) if bits.any()), 0.0)
    for one, other in itertools.permutations(best, 2):
        if covered[one].shape == covered[other].shape:
            both, either = covered[one] & covered[other], covered[one] | covered[other]
            overlap = np.bitwise_count(both).sum() / np.bitwise_count(either).sum()
            best[one] = max(best[one], overlap)
    return list(best.values())
