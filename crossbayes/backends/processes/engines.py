"""Backends as a job uses them. They start before anything heavy is imported here, so that both load side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

from crossbayes.backends.ports import Port
from crossbayes.backends.processes.workers import Worker, cores, workers_for
from crossbayes.backends.protocol import Model, Notify
from crossbayes.backends.registry import REFERENCE
from crossbayes.models.ir.program import Cell

type Progress = Callable[[str, str], None]  # a backend, and what it is doing


def silent(*notice: str) -> None:
    """Progress that nobody watches."""


@dataclass(frozen=True)
class Engine:
    """A backend that is ready to work. `bind` compiles a cell, and its chains may use so many `cores`.

    A hand-written program is an engine of its own. `examine(f, ...)` gives f(model, port, ...), run in its worker.
    """

    name: str
    bind: Callable[[Cell], Model]
    notify: Notify = silent
    cores: int = 1
    examine: Callable[..., Any] | None = None


@dataclass(frozen=True)
class Samplers:
    """The engines that have a sampler, by name. `stop` makes their pending calls fail, to end a job at once."""

    engines: Mapping[str, Engine]
    stop: Callable[[], None]


def _examine(worker: Worker, port: Port, function: Callable[..., Any], *arguments: Any) -> Any:
    return worker.request("examine", 0, function, port, *arguments)


@contextmanager
def samplers_for(names: tuple[str, ...], progress: Progress, ports: Sequence[Port] = ()) -> Iterator[Samplers]:
    """With `ports`, those are the engines. A library then has a worker for each of its own, up to one a core."""
    of_library = {name: [port for port in ports if port.library == name] for name in names if name != REFERENCE}
    with ExitStack() as stack:
        pools = {
            name: [stack.enter_context(workers_for([name]))[name] for _ in range(min(len(own), cores()) or 1)]
            for name, own in of_library.items()
        }
        workers = [worker for pool in pools.values() for worker in pool]

        def stop() -> None:
            for worker in workers:
                worker.stop()

        engines, share = {}, max(cores() // max(len(workers), 1), 1)
        for name, pool in pools.items():
            for worker in pool:
                worker.notify = partial(progress, name)
            if not ports:
                engines[name] = Engine(name, pool[0].bind, pool[0].notify, share)
            for port, worker in zip(of_library[name], cycle(pool), strict=False):
                engines[port.name] = Engine(
                    port.name, worker.bind, worker.notify, share, partial(_examine, worker, port)
                )
        yield Samplers({port.name: engines[port.name] for port in ports} or engines, stop)
