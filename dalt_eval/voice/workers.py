"""Running a job on several recordings at once, in worker processes."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import joblib

from dalt_eval.base.progress import Advance

WATCH_SECONDS = 0.2


def in_workers[T](
    job: Callable[..., T], calls: Sequence[tuple[Any, ...]], jobs: int | None, advance: Advance
) -> Iterator[T]:
    """`job(*call)` for each call, in order, on up to `jobs` processes (default: one a core).

    Workers outlive a call, and keep the directory that they started in: give them absolute paths.
    """
    workers = min(jobs or joblib.cpu_count(), len(calls) or 1)
    pool = joblib.Parallel(
        workers, return_as="generator", initializer=_watch, initargs=(os.getpid(),)
    )
    for result in pool(joblib.delayed(job)(*call) for call in calls):
        advance(1)
        yield result


def _watch(parent: int) -> None:
    """End this worker process if its parent dies, as a killed parent cannot stop its workers."""

    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
