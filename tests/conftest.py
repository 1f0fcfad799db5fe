import gc
import os
import signal
import sys
import threading
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from pydantic import TypeAdapter

from crossbayes.api.result import Result
from crossbayes.backends.processes.engines import silent
from crossbayes.backends.processes.workers import stop_idle_workers
from crossbayes.backends.stan import toolchain
from crossbayes.backends.stan.building import precompiled_header
from crossbayes.results.records.bench import BenchRecord
from crossbayes.results.records.check import CheckRecord
from crossbayes.results.records.run import BatchRecord, RunRecord
from crossbayes.results.records.simulation import CalibrationRecord, SimulationRecord

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

gc.set_threshold(100_000)  # as the command does

# Under a shell's &, Ctrl-C is ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A package that adds backends through the entry point, visible to the workers too.
PLUGIN = str(Path(__file__).parent / "plugin")
sys.path.append(PLUGIN)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), PLUGIN]))

RECORDS = {
    "run": RunRecord,
    "batch": BatchRecord,
    "check": CheckRecord,
    "bench": BenchRecord,
    "simulation": SimulationRecord,
    "calibration": CalibrationRecord,
}


def pytest_sessionstart(session):
    """A whole run compiles dozens of Stan programs, so their header is made at once, beside the first tests."""
    if getattr(session.config.option, "numprocesses", None):
        threading.Thread(target=lambda: precompiled_header(toolchain.ready(silent)), daemon=True).start()


@cache
def _validator(kind):
    return TypeAdapter(RECORDS[kind])


@pytest.fixture(autouse=True, scope="session")
def every_record_has_its_type():
    """Whatever result a test makes or opens, with no key missing and none that its type lacks."""
    construct = Result.__init__

    def checked(self, contents):
        _validator(contents.kind).validate_python(contents.record, strict=True, extra="forbid")
        construct(self, contents)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Result, "__init__", checked)
        yield


@pytest.fixture
def pymc_without_numba(monkeypatch):
    """The rewritten graph is run in NumPy, in a tenth of the time, for a table that is scored at a few points."""
    stop_idle_workers()
    # NumPy takes at most 32 operands, so sums must not be merged.
    merging = "fusion:local_add_canonizer:flatten_nested_add_mul:local_IncSubtensor_serialize"
    monkeypatch.setenv("PYTENSOR_FLAGS", f"linker=py,optimizer_excluding={merging}")
    yield
    stop_idle_workers()
