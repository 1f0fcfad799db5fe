"""One timed trial: a fresh process of one backend computes every hypothesis's evidence, on one core."""

import math
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from crossbayes.backends.cache import PROGRAMS
from crossbayes.backends.ports import PortCell
from crossbayes.backends.processes.engines import Engine
from crossbayes.backends.processes.workers import Worker
from crossbayes.backends.protocol import Chains, Model, Settings, Start
from crossbayes.evidence.diagnostics import convergence, ess_tail
from crossbayes.evidence.probabilities import log_bayes_factor
from crossbayes.inference.estimators.bridge import BridgeSampling
from crossbayes.inference.estimators.quadrature import Quadrature
from crossbayes.inference.fits import CellFit, Fit
from crossbayes.inference.inquiry import Inquiry
from crossbayes.models.ir.program import Cell
from crossbayes.results.records.bench import Trial
from crossbayes.runners.bench.machine import MemoryWatch, one_core


class _Stopwatch:
    """Keeps compilation apart from the work, in a backend that compiles each function when it is first called."""

    def __init__(self, bind: Callable[[Cell], Model]) -> None:
        self.unwatched, self.seconds = bind, cast(dict[str, float], Counter())

    def bind(self, cell: Cell) -> Model:
        began = time.perf_counter()
        model, point = self.unwatched(cell), np.zeros((1, cell.dimension))
        model.evaluate(point)
        model.values(point)
        if cell.states is None:
            model.gradient(point)
        self.seconds["compilation"] += time.perf_counter() - began
        return cast(Model, _Watched(model, self.seconds))


class _Watched:
    def __init__(self, model: Model, seconds: dict[str, float]) -> None:
        self.model, self.seconds = model, seconds

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    def sample(self, settings: Settings, start: Start) -> Chains:
        began = time.perf_counter()
        chains = self.model.sample(settings, start)
        whole = time.perf_counter() - began
        chains.seconds.setdefault("sampling", whole)
        self.seconds["compilation"] += whole - sum(chains.seconds.values())
        for phase in ("warm-up", "sampling"):
            self.seconds[phase] += chains.seconds.get(phase, 0.0)
        return chains


@contextmanager
def _empty_cache() -> Iterator[None]:
    earlier = os.environ.get(PROGRAMS, "")
    with tempfile.TemporaryDirectory(prefix="crossbayes-cold-") as folder:
        os.environ[PROGRAMS] = folder
        try:
            yield
        finally:
            os.environ[PROGRAMS] = earlier


def trial(inquiry: Inquiry, backend: str, library: str, round_: int, cold: bool, target: float) -> Trial:
    """`target` is the error to reach in each log Bayes factor. The `library` is the backend, unless that is a port."""
    with _empty_cache() if cold else nullcontext(), MemoryWatch() as memory, one_core(), threadpool_limits(1):
        began = time.perf_counter()
        worker = Worker(library)
        try:
            memory.pid, state = worker.process.pid, worker.ready()
            loaded, watch = time.perf_counter(), _Stopwatch(worker.bind)
            sampler = Engine(backend, watch.bind, worker.notify)
            fits = [
                BridgeSampling().fit(replace(each, round=round_).on(sampler), sampler)
                for each in inquiry.listed_problems
            ]
            ended = time.perf_counter()
            memory.look()
        finally:
            worker.stop()
    seconds, accuracy = watch.seconds, _accuracy(inquiry, fits)
    evidence = ended - loaded - sum(seconds.values())
    # Past the bridge's own budget the error falls as the root of the work.
    more = max(accuracy["error"] / target, 1) ** 2
    work = (seconds["sampling"] + evidence) * more
    return {
        "state": state,
        "import": loaded - began,
        "cold_compilation" if cold else "warm_compilation": seconds["compilation"],
        "warm_up": seconds["warm-up"],
        "sampling": seconds["sampling"],
        "evidence": evidence,
        **_efficiency(fits),
        "peak_memory": memory.peak,
        **accuracy,
        "seconds_to_error": loaded - began + seconds["compilation"] + seconds["warm-up"] + work,
        "extrapolated": more > 1,
    }


def quadrature_trial(inquiry: Inquiry) -> Trial:
    with one_core(), threadpool_limits(1):
        began = time.perf_counter()
        fits = [Quadrature().fit(problem) for problem in inquiry.listed_problems]
        return {"seconds": time.perf_counter() - began, **_accuracy(inquiry, [fit for fit in fits if fit])}


def _accuracy(inquiry: Inquiry, fits: list[Fit]) -> dict[str, Any]:
    """The largest error of a log Bayes factor; with one hypothesis, that of its log evidence."""
    first, *others = (fit.integral - inquiry.problems[fit.hypothesis.name].log_mass for fit in fits)
    values = [log_bayes_factor(each, first, inquiry.denominator) for each in others] or [first]
    reason = next((each.reason.text for each in values if each.reason), None)
    return {"error": max(each.error for each in values), "reliable": reason is None, "reason": reason}


def _efficiency(fits: list[Fit]) -> dict[str, Any]:
    sampled = [(fit, part, part.chains) for fit in fits for part in fit.cells if part.chains]
    if not sampled:
        return {}
    rates = [
        (
            bulk / sum(chains.seconds.values()),
            tail / sum(chains.seconds.values()),
            f"{name} under {fit.hypothesis.name}",
        )
        for fit, part, chains in sampled
        for bulk, tail, name in _effective_sizes(fit, part)
    ] or [(math.nan, math.nan, "")]
    gradients = sum(int(chains.steps.sum()) for *_, chains in sampled)
    return {
        "gradients_per_second": gradients / sum(chains.seconds["sampling"] for *_, chains in sampled),
        "ess_bulk_per_second": min(rates)[0],
        "ess_tail_per_second": min(tail for _, tail, _ in rates),
        "worst_parameter": min(rates)[2],
        "divergences": sum(int(chains.diverging.sum()) for *_, chains in sampled),
    }


def _effective_sizes(fit: Fit, part: CellFit) -> Iterator[tuple[float, float, str]]:
    """Of the model's own parameters, since the backends' coordinates differ."""
    free = dict(part.cell.written_layout)  # a port's own list has what it derives too
    for name, value in part.sample.parameters.items() if part.sample else ():
        if isinstance(part.cell, PortCell) and name not in free:
            continue
        parameter = fit.hypothesis.model.parameters[name]
        rows = value.reshape(parameter.shape.size, -1)
        for row, element in zip(rows, parameter.shape.element_names(name), strict=True):
            if np.ptp(row) and part.chains:
                draws = row.reshape(len(part.chains.points), -1, 1)
                yield float(convergence(draws)[0][0]), float(ess_tail(draws)[0]), element
