"""Backends as a job uses them. They start before anything heavy is imported here, so that both load side by side."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from crossbayes.backends.processes.workers import cores, workers_for
from crossbayes.backends.protocol import Model, Notify
from crossbayes.backends.registry import REFERENCE
from crossbayes.models.ir.program import Cell

type Progress = Callable[[str, str], None]  # a backend, and what it is doing


def silent(*notice: str) -> None:
    """Progress that nobody watches."""


@dataclass(frozen=True)
class Engine:
    """A backend that is ready to work. `bind` compiles a cell, and its chains may use so many `cores`."""

    name: str
    bind: Callable[[Cell], Model]
    notify: Notify = silent
    cores: int = 1


@dataclass(frozen=True)
class Samplers:
    """The engines that have a sampler, by name. `stop` makes their pending calls fail, to end a job at once."""

    engines: Mapping[str, Engine]
    stop: Callable[[], None]


@contextmanager
def samplers_for(names: tuple[str, ...], progress: Progress) -> Iterator[Samplers]:
    with workers_for([name for name in names if name != REFERENCE]) as workers:

        def stop() -> None:
            for worker in workers.values():
                worker.stop()

        engines = {}
        for name, worker in workers.items():
            worker.notify = partial(progress, name)
            engines[name] = Engine(name, worker.bind, worker.notify, max(cores() // len(workers), 1))
        yield Samplers(engines, stop)
