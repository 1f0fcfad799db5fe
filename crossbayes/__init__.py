"""Bayes factors from one model, computed in PyMC, NumPyro and Stan, and cross-checked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crossbayes.errors import BackendError, CrossbayesError, StudyError

if TYPE_CHECKING:
    from crossbayes.api.benchmarking import bench
    from crossbayes.api.checking import check
    from crossbayes.api.evidence import bayes_factor, log_evidence
    from crossbayes.api.live import live_model
    from crossbayes.api.running import load, run
    from crossbayes.api.simulating import calibrate, simulate

__all__ = [
    "BackendError",
    "CrossbayesError",
    "StudyError",
    "bayes_factor",
    "bench",
    "calibrate",
    "check",
    "live_model",
    "load",
    "log_evidence",
    "run",
    "simulate",
]

_HOMES = {
    "run": "running",
    "load": "running",
    "check": "checking",
    "live_model": "live",
    "bench": "benchmarking",
    "simulate": "simulating",
    "calibrate": "simulating",
    "log_evidence": "evidence",
    "bayes_factor": "evidence",
}


def __getattr__(name: str) -> Any:
    """Loads a function when it is first used, so that `crossbayes --help` answers at once."""
    if name not in _HOMES:
        raise AttributeError(f"module 'crossbayes' has no attribute {name!r}")
    return getattr(import_module(f"crossbayes.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
