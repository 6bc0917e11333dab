"""The one seam through which work is split, and the callback that reports on it."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[str, int, int | None], None]
"""Called with a task's name, the steps done, and the steps in all (None when unknown)."""


def granted_cores() -> int:
    """The cores that this process may use, which under a job scheduler is fewer than the machine has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))


def silent(task: str, done: int, total: int | None) -> None:
    """The progress callback that shows nothing."""


@dataclass(frozen=True)
class Workers:
    """Where independent pieces of work run. No result depends on how many there are."""

    threads: int = field(default_factory=granted_cores)
    progress: Progress = silent

    def map(self, work: Callable[[Item], Result], items: Iterable[Item], task: str = "") -> list[Result]:
        """Apply `work` to each item and return the results in order. A named task reports its progress."""
        items = list(items)
        pool = ThreadPoolExecutor(self.threads)
        run = pool.map if min(self.threads, len(items)) > 1 else map
        results = []
        try:
            for result in run(work, items):
                results.append(result)
                if task:
                    self.progress(task, len(results), len(items))
        finally:
            pool.shutdown(cancel_futures=True)
        return results

    def share(self, ways: int) -> "Workers":
        """What each of `ways` concurrent pieces may use for splitting its own work."""
        return replace(self, threads=max(1, self.threads // ways), progress=silent)


def single_threaded_blas() -> threadpool_limits:
    """A context in which BLAS neither competes with the workers nor lets its thread count change a sum."""
    return threadpool_limits(1, user_api="blas")
