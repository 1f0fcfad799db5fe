"""Runs tasks that are not yet in the journal, a few at a time, and gives their results in the tasks' own order."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import psutil

from crossbayes.backends.processes.workers import cores
from crossbayes.errors import CrossbayesError, StudyError
from crossbayes.runners.execution.executors import Call, LostError, Pool, cluster, here, local, result_of
from crossbayes.runners.execution.journal import Journal

type TaskResult = dict[str, Any]  # as JSON holds it. One that has "retry" is not saved.
type Advance = Callable[[int, bool], None]  # so many more items are done; and whether in an earlier run

_BYTES_FOR_A_WORKER = 1.5e9  # with all three backends loaded


@dataclass(frozen=True)
class Task:
    """`call` must be picklable, and depend on nothing but what `key` names. `lost` stands in for it, given why."""

    key: str
    size: int
    call: Call
    lost: Callable[[str], TaskResult]


@dataclass(frozen=True)
class Resources:
    workers: int | None = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise StudyError("Both workers and a scheduler are given.", "A cluster has its own workers: keep one.")

    def pool(self, tasks: int) -> AbstractContextManager[Pool]:
        if self.scheduler is not None:
            return cluster(self.scheduler)
        count = min(self.workers or min(cores(), int(psutil.virtual_memory().available / _BYTES_FOR_A_WORKER)), tasks)
        return local(count) if count > 1 else here()


def guarded(call: Call) -> TaskResult:
    try:
        return call()
    except CrossbayesError:
        raise
    except Exception as error:  # such as a lack of memory, which would otherwise stop the job at this task every time
        logging.getLogger("crossbayes").debug("A task failed.", exc_info=True)
        raise LostError(f"The task failed with {type(error).__name__}: {error}") from None


def execute(
    tasks: Iterable[Task], count: int, resources: Resources, journal: Journal, advance: Advance
) -> list[TaskResult]:
    """There are `count` tasks. They are taken only as they are needed, so that their data are not all held at once."""
    results: dict[int, TaskResult] = {}
    running: dict[Future[Any], tuple[int, Task]] = {}

    def collect(down_to: int) -> None:
        while len(running) > down_to:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                number, task = running.pop(future)
                try:
                    results[number] = result_of(future)
                except LostError as error:
                    results[number] = task.lost(error.cause) | {"retry": True}
                if not results[number].pop("retry", False):
                    journal.add(task.key, results[number])
                advance(task.size, False)

    with ExitStack() as stack:
        pool = None
        for number, task in enumerate(tasks):
            if (earlier := journal.earlier(task.key)) is not None:
                results[number] = earlier
                advance(task.size, True)
                continue
            pool = pool or stack.enter_context(resources.pool(count - number))
            running[pool.submit(partial(guarded, task.call))] = number, task
            collect(pool.window() - 1)
        collect(0)
    return [results[number] for number in sorted(results)]
