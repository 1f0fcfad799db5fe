"""Progress on standard error: one live line on a terminal, and elsewhere only the steps that take long."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console

from crossbayes.backends.protocol import COMPILING, Announcement
from crossbayes.reports.terminal import plain

_LINE_EVERY = 10  # seconds


@contextmanager
def progress_display(wanted: bool, every_step: bool = False) -> Iterator[Callable[[str, str], None]]:
    console, doing, lock = Console(stderr=True, quiet=not wanted), dict[str, str](), threading.Lock()
    status = console.status("preparing") if wanted and console.is_terminal else None
    told: set[str] = set()

    def show(backend: str, message: str) -> None:
        with lock:
            lasting = isinstance(message, Announcement) or (status is None and (every_step or message == COMPILING))
            line = f"{backend}: {message}" if backend else message
            if lasting and line not in told:
                told.add(line)
                console.print(plain(line), soft_wrap=True)
            if backend or not isinstance(message, Announcement):
                doing[backend] = line.split(". ")[0]
            if status:
                status.update(plain("   ".join(doing.values())))

    if status is None:
        yield show
        return
    with status:
        yield show


@contextmanager
def progress_bar(wanted: bool, total: int, unit: str) -> Iterator[Callable[[int, bool], None]]:
    """A bar on a terminal, and elsewhere a line now and then. Work from an earlier run does not count as speed."""
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True, quiet=not wanted)
    columns = BarColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, transient=True, disable=not (console.is_terminal or console.is_jupyter))
    task, done, earlier = bar.add_task(f"0 of {total:,} {unit}", total=total), 0, 0
    began = printed = time.monotonic()

    def advance(count: int, from_earlier: bool) -> None:
        nonlocal done, earlier, printed
        done, earlier, now = done + count, earlier + (count if from_earlier else 0), time.monotonic()
        line = f"{done:,} of {total:,} {unit}" + (f" ({earlier:,} from an earlier run)" if earlier else "")
        if done > earlier:
            line += f", about {timedelta(seconds=round((now - began) * (total - done) / (done - earlier)))} left"
        bar.update(task, completed=done, description=line)
        if bar.disable and (now - printed > _LINE_EVERY or (earlier and done == total)):
            printed = now
            console.print(line, highlight=False)

    with bar if not bar.disable else nullcontext():
        yield advance
