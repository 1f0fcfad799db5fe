"""Examines the installation."""

import platform
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from crossbayes.backends.cache import cache_root
from crossbayes.backends.processes.workers import cores, workers_for
from crossbayes.backends.registry import DEFAULT, REFERENCE, backend_named, samplers
from crossbayes.errors import BackendError


def versions(packages: tuple[str, ...]) -> dict[str, str | None]:
    def installed(package: str) -> str | None:
        try:
            return version(package)
        except PackageNotFoundError:
            return None

    return {package: installed(package) for package in packages}


def versions_for(backends: Iterable[str]) -> dict[str, str | None]:
    """Of all that a result with these backends rests on."""
    own = (package for name in backends if name != REFERENCE for package in backend_named(name).packages)
    return {"python": platform.python_version(), **versions(("crossbayes", "numpy", "scipy", *own))}


def examine() -> dict[str, Any]:
    backends = {}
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
