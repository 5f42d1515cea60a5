"""Work on each of many labelled cases, shared among the hosts and their cores."""

from collections.abc import Callable, Sequence

import numpy as np
from pydantic import TypeAdapter

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.geometry import Scan
from raunet_jax.data.case import Case
from raunet_jax.runtime.hosts import map_across_hosts
from raunet_jax.runtime.threads import map_cases


def map_labelled[R](
    work: Callable[[Case, Scan, np.ndarray], R],
    result: type[R],
    cases: Sequence[Case],
    classes: ClassTable,
    title: str,
    threads: int = 2,
) -> dict[str, R]:
    """`work` of each case with its scan and labels, by name. Every host gets all the results.

    Args:
      result: the type that `work` returns, which pydantic must know.

    Raises:
      InputError: listing the cases that failed.
    """
    adapter = TypeAdapter(result)

    def outcome(case: Case) -> dict:
        try:
            return {"result": adapter.dump_python(work(case, *case.read(classes)))}
        except InputError as error:  # All hosts must learn of it.
            return {"problem": f"{case.name}: {error}"}

    outcomes = map_across_hosts(lambda part: map_cases(outcome, part, title, threads), cases)
    raise_problems([each["problem"] for each in outcomes if "problem" in each])
    return {
        case.name: adapter.validate_python(each["result"])
        for case, each in zip(cases, outcomes, strict=True)
    }
