"""Finding images that lie on two sides of a split under different names."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import spatial

from raunet_jax.data.case import Dataset
from raunet_jax.data.fingerprint import Fingerprint
from raunet_jax.data.jpeg_copies import is_jpeg_copy
from raunet_jax.runtime.threads import map_cases

_LISTED = 30
_GREY_LEVELS = 4


def duplicate_problems(dataset: Dataset, fingerprints: Mapping[str, Fingerprint]) -> list[str]:
    """One message that names the pairs, if there are any. Blank images teach nothing, and pass."""
    sides = {
        side: {
            case.name: fingerprint
            for case in cases
            if (fingerprint := fingerprints.get(case.name)) and not fingerprint.blank
        }
        for side, cases in dataset.splits.items()
    }
    # Whoever chose to split single frames at random has accepted that neighbours look alike.
    by_frame = dataset.is_drawn and len({c.group for c in dataset.train}) == len(dataset.train)
    pairs = []
    for (side, cases), (other_side, others) in itertools.combinations(sides.items(), 2):
        names = {each.image_hash: name for name, each in reversed(cases.items())}
        twins = {} if by_frame else _saved_again(dataset, dict(_lookalikes(cases, others)))
        for other, each in others.items():
            if name := names.get(each.image_hash):
                pairs.append(f"{other} ({other_side}) has the pixels of {name} ({side})")
            elif name := twins.get(other):
                pairs.append(f"{other} ({other_side}) is {name} ({side}), but for compression")
    if not pairs:
        return []
    rest = [f"and {len(pairs) - _LISTED} more"] if len(pairs) > _LISTED else []
    heading = (
        "The same images are on two sides of the split, which would flatter the scores. Remove one "
        "of each pair, or put both on one side with data.split.validation and data.split.test:"
    )
    return ["\n    ".join([heading, *pairs[:_LISTED], *rest])]


def _saved_again(dataset: Dataset, lookalikes: Mapping[str, str]) -> dict[str, str]:
    """Those pairs of frames, by name, whose pixels show one to be a JPEG copy of the other."""
    if not lookalikes:
        return {}
    cases = {case.name: case for side in dataset.splits.values() for case in side}

    def confirm(pair: tuple[str, str]) -> bool:
        return is_jpeg_copy(*(cases[name].read(dataset.classes)[0].array for name in pair))

    pairs = list(lookalikes.items())
    return dict(itertools.compress(pairs, map_cases(confirm, pairs, "Comparing frames")))


def _lookalikes(
    cases: Mapping[str, Fingerprint], others: Mapping[str, Fingerprint]
) -> Iterator[tuple[str, str]]:
    """Each frame of `others` that may be a lossy copy of one of `cases`, and the likeliest one."""
    names = [name for name, each in cases.items() if each.sketch]
    queries = [name for name, each in others.items() if each.sketch]
    if not names or not queries:
        return
    known, new = _sketches(cases, names), _sketches(others, queries)
    tree = spatial.KDTree(_coarse(known))
    for other, (shades, grain), coarse in zip(queries, new, _coarse(new), strict=True):
        near = tree.query_ball_point(coarse, _GREY_LEVELS, p=np.inf, return_sorted=True)
        near = np.array([i for i in near if _same_labels(cases[names[i]], others[other])], int)
        alike = np.abs(known[near, 0] - shades).max(1) <= _GREY_LEVELS
        # Compression keeps the grain's pattern, yet changes it a little all over, as a small
        # object on a fixed background would not.
        agree = np.sign(known[near, 1] * grain).mean(1) > 0.45
        touched = (known[near, 1] != grain).mean(1) > 0.25
        if len(found := near[alike & agree & touched]):
            yield other, names[found[np.abs(known[found, 1] - grain).sum(1).argmin()]]


def _same_labels(one: Fingerprint, other: Fingerprint) -> bool:
    return one.oriented[1] == other.oriented[1] and one.shape == other.shape


def _sketches(fingerprints: Mapping[str, Fingerprint], names: Sequence[str]) -> np.ndarray:
    data = bytes.fromhex("".join(fingerprints[name].sketch for name in names))
    return np.frombuffer(data, np.int8).reshape(len(names), 2, -1).astype(np.int16)


def _coarse(sketches: np.ndarray) -> np.ndarray:
    return sketches[:, 0].reshape(len(sketches), 16, -1).mean(2)
