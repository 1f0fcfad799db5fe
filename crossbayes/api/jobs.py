"""Runs the tasks of a simulation, a calibration or a batch, with their progress shown and their results stored."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crossbayes.api.result import Result
from crossbayes.reports.progress import progress_bar
from crossbayes.results.store import Contents, files_of
from crossbayes.runners.execution.journal import Journal
from crossbayes.runners.execution.tasks import Resources, Task, TaskResult, execute
from crossbayes.studies.options import Workers, options


@dataclass(frozen=True)
class Workload:
    """`count` tasks, which cover `items` of the `unit`. `identity` tells this job from another in the same folder."""

    identity: str
    tasks: Iterable[Task]
    count: int
    items: int
    unit: str


class Runner:
    def __init__(self, workers: int | None, scheduler: Any, out: str | os.PathLike[str] | None, progress: bool) -> None:
        self.resources = Resources(options(Workers, workers=workers).workers, scheduler)
        self.folder, self.progress, self.began = None if out is None else Path(out), progress, time.perf_counter()

    def result(self, kind: str, work: Workload, finish: Callable[[list[TaskResult], float], Contents[Any]]) -> Result:
        """`finish` is given the tasks' results and the seconds so far."""
        with Journal(self.folder, kind, work.identity) as journal:
            with progress_bar(self.progress, work.items, work.unit) as advance:
                results = execute(work.tasks, work.count, self.resources, journal, advance)
            result = Result(finish(results, time.perf_counter() - self.began))
            if self.folder is not None:
                journal.finish(files_of(result.contents, result.shown_files())[0])
        return result
