"""The `doctor` command: loads each backend, and says whether it can run."""

import platform
from importlib.metadata import version

from crossbayes.backends.cache import cache_root
from crossbayes.backends.processes.workers import cores, workers_for
from crossbayes.backends.registry import DEFAULT, REFERENCE, backend_named, samplers
from crossbayes.backends.versions import versions
from crossbayes.errors import BackendError
from crossbayes.results.records.doctor import BackendState, DoctorRecord


def examine() -> DoctorRecord:
    backends: dict[str, BackendState] = {}
    with workers_for(list(samplers())) as workers:
        for name, worker in workers.items():
            try:
                usable, state = True, worker.ready()
            except BackendError as error:
                usable, state = False, str(error)
            backends[name] = {"usable": usable, "state": state, "versions": versions(backend_named(name).packages)}
    backends[REFERENCE] = {"usable": True, "state": "needs no compiler", "versions": versions(("numpy", "scipy"))}
    return {
        "exit_code": 0 if all(backends[name]["usable"] for name in DEFAULT) else 3,
        "crossbayes": version("crossbayes"),
        "python": platform.python_version(),
        "cores": cores(),
        "cache": str(cache_root()),
        "backends": dict(sorted(backends.items(), key=lambda item: item[0] not in DEFAULT)),
    }
