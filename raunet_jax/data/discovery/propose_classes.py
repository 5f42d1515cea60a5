"""Looking into label files to propose `data.classes`."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from raunet_jax.core.classes import LabelValue
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import quoted
from raunet_jax.data.sources.listing import StoredCase
from raunet_jax.io.label_values import SMEARED

_EMPTY = {0, "#000000"}


def read_sample[C, T](cases: Sequence[C], limit: int, read: Callable[[C], T]) -> list[T]:
    """`read` of up to `limit` evenly spread cases. Bad files are passed over unless all are bad."""

    def attempt(case: C) -> T | InputError:
        try:
            return read(case)
        except InputError as error:
            return error

    count = min(limit, len(cases))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(attempt, (cases[i * len(cases) // count] for i in range(count))))
    good = [result for result in results if not isinstance(result, InputError)]
    if not good:
        raise InputError(str(results[0]))
    return good


def label_counts(
    cases: Sequence[StoredCase], limit: int, segment_order: Sequence[str] = ()
) -> Counter[LabelValue]:
    """The pixels of each label value in up to `limit` cases."""

    def count(case: StoredCase) -> dict[LabelValue, int]:
        values = case.label_values(segment_order)
        if values.is_smeared():
            raise InputError(f"{values.name}: {SMEARED}.")
        return values.counts()

    total: Counter[LabelValue] = Counter()
    for counts in read_sample(cases, limit, count):
        total.update(counts)
    if any(str(value).startswith("#") for value in total):
        # A colour-coded mask that happens to be all grey is read as numbers.
        for grey in [value for value in total if isinstance(value, int) and 0 <= value < 256]:
            total["#" + f"{grey:02x}" * 3] += total.pop(grey)
    return total


def classes_yaml(values: Iterable[LabelValue]) -> list[str]:
    """The lines of a `data` section that make a class of each value.

    >>> classes_yaml([255, 0])
    ['  classes:', '    background: 0', '    class_255: 255']
    """
    ordered = sorted(values, key=lambda value: (isinstance(value, str), value))
    lines = ["  classes:", *(f"    {_placeholder(value)}: {quoted(value)}" for value in ordered)]
    if not set(ordered) & _EMPTY:
        lines.append("  background: null  # or the class that is not scored")
    return lines


def _placeholder(value: LabelValue) -> str:
    if value in _EMPTY:
        return "background"
    if isinstance(value, int) or value.startswith("#"):
        return f"class_{value}".replace("#", "")
    return quoted(f"{value} segment" if value.casefold() == "background" else value)
