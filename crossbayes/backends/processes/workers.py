"""One worker process for each backend, so that the libraries run side by side and leave the caller's process alone.

A worker is a fresh interpreter rather than a multiprocessing child, which would run the user's script again. Idle
workers are kept until the caller exits, so a second run in a notebook imports nothing.
"""

import atexit
import itertools
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from crossbayes.arrays import Array, Batch
from crossbayes.backends.cache import LIMIT, PROGRAMS
from crossbayes.backends.ports import Outline
from crossbayes.backends.protocol import Chains, Model, Notify, Settings, Start
from crossbayes.backends.registry import REFERENCE, backend_named
from crossbayes.errors import BackendError
from crossbayes.models.ir.program import Cell

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
_idle: dict[str, list[Worker]] = {}  # several of a name, if threads have used them side by side
_idle_lock = threading.Lock()
os.register_at_fork(after_in_child=_idle.clear)  # two processes must not talk to one worker


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _environment(name: str) -> dict[str, str]:
    return os.environ | _ONE_THREAD | dict({} if name == REFERENCE else backend_named(name).environment())


def _settings() -> list[str | None]:
    """An idle worker is stale once one of these has changed."""
    keys = (PROGRAMS, LIMIT, "CROSSBAYES_CACHE", "XDG_CACHE_HOME", "CMDSTAN", "PATH", "PYTHONPATH")
    return [os.environ.get(key) for key in keys]


class Worker:
    def __init__(self, name: str) -> None:
        self.name, self.settings = name, _settings()
        self.notify: Notify = lambda message: None
        self.lock, self.handles = threading.Lock(), itertools.count()
        self.scratch = Path(tempfile.mkdtemp(prefix="crossbayes-"))
        ours, theirs = socket.socketpair()
        with theirs, (self.scratch / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "crossbayes.backends.processes.serve", name, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=_environment(name) | {"TMPDIR": str(self.scratch)},
                process_group=0,
            )
        self.connection: Connection[Any, Any] = Connection(ours.detach())
        self.state: str | BackendError | None = None
        self.connection.send(("load", 0))  # the library loads while the caller prepares

    def ready(self) -> str:
        """Waits until the library has loaded, and describes its state."""
        with self.lock:
            if self.state is None:
                try:
                    self.state = self._reply()
                except BackendError as error:
                    self.state = error
        if isinstance(self.state, BackendError):
            raise self.state
        return self.state

    def request(self, method: str, handle: int, *arguments: Any) -> Any:
        self.ready()
        with self.lock:
            with suppress(OSError):  # waiting for the reply will tell what became of the process
                self.connection.send((method, handle, *arguments))
            return self._reply()

    def _reply(self) -> Any:
        try:
            kind, content = self.connection.recv()
            while kind == "note":
                self.notify(content)
                kind, content = self.connection.recv()
        except EOFError, OSError:
            log = self.scratch / "log"
            said = log.read_text(errors="replace").strip().splitlines()[-1:] if log.exists() else []
            cause = f"The process of {self.name} ended with status {self.process.wait()}. {''.join(said)}"
            raise BackendError(cause.strip(), "It may have run out of memory; try it alone with --backends.") from None
        if kind == "crash":
            logging.getLogger("crossbayes").debug("%s failed:\n%s", self.name, content[1])
            raise BackendError(
                f"{self.name} failed: {content[0][:800]}", "`crossbayes doctor` examines the installation."
            )
        if kind == "error":
            raise content
        return content

    def bind(self, cell: Cell) -> Model:
        handle = next(self.handles)
        self.request("bind", handle, cell)
        return RemoteModel(self, handle)

    def stop(self) -> None:
        if not self.scratch.exists():  # stopped already, and its number may be another process's by now
            return
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        shutil.rmtree(self.scratch, ignore_errors=True)


class RemoteModel:
    def __init__(self, worker: Worker, handle: int) -> None:
        self.worker, self.handle = worker, handle

    def sample(self, settings: Settings, start: Start) -> Chains:
        return self.worker.request("sample", self.handle, settings, start)

    def evaluate(self, points: Array) -> Array:
        return self.worker.request("evaluate", self.handle, points)

    def gradient(self, points: Array) -> tuple[Array, Array]:
        return self.worker.request("gradient", self.handle, points)

    def values(self, points: Array) -> Batch:
        return self.worker.request("values", self.handle, points)

    def density(self, points: Array) -> Array:
        return self.worker.request("density", self.handle, points)

    def terms(self, points: Array) -> dict[str, Array]:
        return self.worker.request("terms", self.handle, points)

    def unconstrain(self, values: Batch) -> Array:
        """Only a hand-written program has this method and the next."""
        return self.worker.request("unconstrain", self.handle, values)

    def describe(self) -> Outline:
        return self.worker.request("describe", self.handle)


def _take(name: str) -> Worker:
    with _idle_lock:
        while _idle.get(name):
            if (worker := _idle[name].pop()).process.poll() is None and worker.settings == _settings():
                return worker
            worker.stop()
    return Worker(name)


@contextmanager
def workers_for(names: Sequence[str]) -> Iterator[dict[str, Worker]]:
    """On any exception, Ctrl-C included, the workers are killed with everything that they started."""
    workers: dict[str, Worker] = {}
    try:
        for name in names:
            workers[name] = _take(name)
        yield workers
        for name, worker in list(workers.items()):
            with suppress(BackendError):
                if worker.state is not None:
                    worker.request("clear", 0)
                    _idle.setdefault(name, []).append(workers.pop(name))
    finally:
        for worker in workers.values():
            worker.stop()


@atexit.register
def stop_idle_workers() -> None:
    while _idle:
        for worker in _idle.popitem()[1]:
            worker.stop()
