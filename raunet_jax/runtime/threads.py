"""Work on many cases or frames, on this host's cores."""

import collections
import os
import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from raunet_jax.runtime.progress import progress_bar


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def map_ahead[T, R](work: Callable[[T], R], items: Iterable[T], threads: int = 8) -> Generator[R]:
    """`map`, with up to `threads` calls under way. It reads `items` only as far as that needs."""
    threads = min(threads, usable_cores())
    pending: collections.deque[Future[R]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            yield from (each.result() for each in pending)
        finally:
            pool.shutdown(cancel_futures=True)


def map_cases[T, R](
    work: Callable[[T], R], cases: Sequence[T], title: str, threads: int = 8
) -> list[R]:
    """`work` of each case, in order, with a progress bar. Each thread may hold a whole scan."""
    results = []
    with progress_bar(title, len(cases)) as advance:
        for result in map_ahead(work, cases, threads):
            results.append(result)
            advance()
    return results
