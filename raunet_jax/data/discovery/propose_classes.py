"""Looking into label files to propose `data.classes`."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from raunet_jax.core.classes import LabelValue
from raunet_jax.core.errors import InputError
from raunet_jax.data.label_formats.legends import MaskSurvey, count_values
from raunet_jax.data.sources.listing import StoredCase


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
    masks = read_sample(cases, limit, lambda case: MaskSurvey.of(case.label_values(segment_order)))
    return count_values(masks)[0]
