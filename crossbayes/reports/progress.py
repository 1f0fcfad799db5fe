"""Progress on standard error: one live line on a terminal, and elsewhere only the steps that take long."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from crossbayes.reports.terminal import plain


@contextmanager
def progress_display(wanted: bool) -> Iterator[Callable[[str, str], None]]:
    console, doing, lock = Console(stderr=True, quiet=not wanted), dict[str, str](), threading.Lock()
    status = console.status("preparing") if wanted and console.is_terminal else None
    told: set[tuple[str, str]] = set()

    def show(backend: str, message: str) -> None:
        with lock:
            lasting = message.startswith("Installing") or (status is None and message == "compiling")
            if lasting and (backend, message) not in told:
                told.add((backend, message))
                console.print(plain(f"{backend}: {message}"), soft_wrap=True)
            doing[backend] = f"{backend}: {message.split('. ')[0]}" if backend else message
            if status:
                status.update(plain("   ".join(doing.values())))

    if status is None:
        yield show
        return
    with status:
        yield show
