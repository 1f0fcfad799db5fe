"""The machine under a benchmark: its description, one core of it, and the memory in use."""

import os
import platform
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil

from crossbayes.backends.processes.workers import cores
from crossbayes.results.records.bench import Hardware

_LOOK_EVERY = 0.05  # seconds


def hardware() -> Hardware:
    described = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*: (.+)", described.read_text(), re.MULTILINE) if described.exists() else None
    return {
        "processor": named[1] if named else platform.processor() or platform.machine(),
        "cores": cores(),
        "memory": psutil.virtual_memory().total,
        "system": f"{platform.system()} {platform.machine()}",
    }


@contextmanager
def one_core() -> Iterator[None]:
    """For this thread, and for the threads and processes that it starts. macOS has no way to ask."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class MemoryWatch:
    """The most bytes resident in a process and its children, looked at from a thread. `pid` may be given later.

    The system's own peak would not do: Linux starts a child's from that of its parent.
    """

    def __init__(self, pid: int | None = None) -> None:
        self.pid, self.peak = pid, 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.wait(_LOOK_EVERY):
            self.look()

    def look(self) -> None:
        if self.pid is None:
            return
        with suppress(psutil.Error):  # one of them has just ended
            process = psutil.Process(self.pid)
            own = process.memory_info()
            # Between its start and its own program, a child shows its parent's memory.
            others = [
                each for child in process.children(recursive=True) if (each := child.memory_info()).vms != own.vms
            ]
            self.peak = max(self.peak, sum(each.rss for each in (own, *others)))
