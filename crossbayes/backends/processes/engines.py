"""Starts a study's workers before anything heavy is imported here, and runs the job on them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from crossbayes.backends.processes.workers import Worker, cores, workers_for
from crossbayes.backends.registry import REFERENCE
from crossbayes.studies.load import Study

if TYPE_CHECKING:
    from crossbayes.inference.estimators.bridge import Sampler
    from crossbayes.runners.run.job import Findings

type Progress = Callable[[str, str], None]  # a backend, and what it is doing


def silent(backend: str, message: str) -> None:
    """Progress that nobody watches."""


def sampler_on(worker: Worker, progress: Progress, sharing: int) -> "Sampler":
    from crossbayes.inference.estimators.bridge import Sampler

    worker.notify = partial(progress, worker.name)
    return Sampler(worker.name, worker.bind, worker.notify, max(cores() // sharing, 1))


@contextmanager
def samplers_for(
    names: tuple[str, ...], progress: Progress
) -> Iterator[tuple[dict[str, "Sampler"], Callable[[], None]]]:
    """The samplers, and a function that stops them."""
    with workers_for([name for name in names if name != REFERENCE]) as workers:

        def stop() -> None:
            for worker in workers.values():
                worker.stop()

        yield {name: sampler_on(worker, progress, len(workers)) for name, worker in workers.items()}, stop


def launch(study: Study, progress: Progress = silent, **options: Any) -> "Findings":
    with samplers_for(study.backends, progress) as (samplers, stop):
        from crossbayes.inference.problem import Plan
        from crossbayes.runners.run.job import Job, Options

        return Job(Plan(study), samplers, Options(**options), stop).run()
