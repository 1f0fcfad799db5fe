"""The program that a worker process runs: it loads one backend, and answers the requests of `workers.py`.

A worker that is named after the reference loads no library. It is there to run functions that are sent to it.
"""

import gc
import os
import shutil
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from crossbayes.backends.opening import opened
from crossbayes.backends.ports import Normalised, Port, PortCell, PortModel
from crossbayes.backends.protocol import Model
from crossbayes.backends.registry import REFERENCE, backend_named
from crossbayes.errors import CrossbayesError

# The caller, which has the first answer, goes first. Then Stan, whose compiler is the longest single job.
_NICENESS, _STANS_NICENESS = 8, 4


def _die_with_parent(scratch: str) -> None:
    """Standard input closes however the parent ends. The process group includes any compiler or sampler."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def serve(name: str, connection: Connection[Any, Any]) -> None:
    backend = None if name == REFERENCE else backend_named(name)
    models: dict[int, Model] = {}
    ports: dict[tuple[str, bool], PortModel] = {}

    def notify(message: str) -> None:
        connection.send(("note", message))

    def open_port(port: Port) -> PortModel:
        if (key := (port.name, port.noncentred)) not in ports:
            ports[key] = opened(port, notify)
        return ports[key]

    def answer(method: str, handle: int, *arguments: Any) -> Any:
        if method == "load":
            return backend.load(notify) if backend else "ready"
        if method == "bind" and isinstance(cell := arguments[0], PortCell):
            models[handle] = Normalised(open_port(cell.port), cell.log_prior_mass)
        elif method == "bind" and backend:
            models[handle] = backend.bind(arguments[0], notify)
        elif method == "clear":
            models.clear()
            ports.clear()
        elif method == "examine":
            return arguments[0](open_port(arguments[1]), *arguments[1:])
        elif method == "call":
            return arguments[0](*arguments[1:])
        else:
            return getattr(models[handle], method)(*arguments)
        return None

    while True:
        request = connection.recv()
        try:
            connection.send(("result", answer(*request)))
        except CrossbayesError as error:
            connection.send(("error", error))
        except Exception as error:  # the library's failure must reach the user as this backend's, whatever it is
            connection.send(("crash", (f"{type(error).__name__}: {error}", traceback.format_exc())))


if __name__ == "__main__":
    os.nice(_STANS_NICENESS if sys.argv[1] == "stan" else _NICENESS)
    gc.set_threshold(50_000)  # the usual 2,000 spends a seventh of a compilation on looking through its graphs
    threading.Thread(target=_die_with_parent, args=(os.environ["TMPDIR"],), daemon=True).start()
    serve(sys.argv[1], Connection(int(sys.argv[2])))
