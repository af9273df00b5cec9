"""The one pool of worker processes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import joblib

from dalt_eval.base.progress import Advance


def in_workers[T](
    job: Callable[..., T], calls: Sequence[tuple[Any, ...]], jobs: int | None, advance: Advance
) -> Iterator[T]:
    """`job(*call)` for each call, in order, on up to `jobs` processes (default: one a core).

    Workers outlive a call, and keep the directory that they started in: give them absolute paths.
    """
    pool = joblib.Parallel(min(jobs or joblib.cpu_count(), len(calls) or 1), return_as="generator")
    for result in pool(joblib.delayed(job)(*call) for call in calls):
        advance(1)
        yield result
