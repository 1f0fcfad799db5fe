"""Times the backends on each case, and writes the record that docs/performance.md describes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import cast

from crossbayes.backends.processes.engines import Progress
from crossbayes.backends.processes.workers import stop_idle_workers
from crossbayes.backends.protocol import COMPILING, Announcement
from crossbayes.backends.registry import DEFAULT, REFERENCE
from crossbayes.backends.versions import versions_for
from crossbayes.errors import BackendError, StudyError
from crossbayes.results.records.bench import (
    MEASURES,
    BackendRow,
    BenchRecord,
    CaseJob,
    CaseRow,
    Measure,
    Measures,
    Trial,
    repeats_of,
)
from crossbayes.results.records.common import FORMAT
from crossbayes.results.strict_json import strict
from crossbayes.runners.bench.baseline import Baseline
from crossbayes.runners.bench.cases import Case, cases_of, cross_checked, fault_of
from crossbayes.runners.bench.machine import hardware
from crossbayes.runners.bench.spread import ranking, summary
from crossbayes.runners.bench.trial import quadrature_trial, trial
from crossbayes.studies.load import Study
from crossbayes.studies.options import Timing

_RANKED: tuple[Measure, ...] = ("seconds_to_error", "ess_bulk_per_second", "gradients_per_second")


@dataclass
class _Timed:
    """A case and what has been found on it. `faults` are the reasons not to rank a backend."""

    case: Case
    target: float
    trials: dict[str, list[Trial]]
    failures: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str | None] = field(default_factory=dict)
    quadrature: list[Trial] | None = None


def bench_studies(
    studies: Sequence[Study], timing: Timing, named: bool, baseline: Baseline | None, progress: Progress
) -> BenchRecord:
    """`named` says that the backends were asked for by name. Everything is refused, if at all, before any timing."""
    warnings = [warning for study in studies for warning in study.warnings if warning not in study.checked.warnings]
    every = []
    for study in studies:
        backends, target = _backends(study, named), timing.error or study.precision
        timed = [
            _Timed(case, target, {name: [] for name in [port.name for port in case.inquiry.study.ports] or backends})
            for case in cases_of(study, timing.rows, target)
        ]
        every += [[each] for each in timed] if study.programs else [timed]  # each program is compiled from cold
    if baseline:
        baseline.check([(_described(each), list(each.trials)) for timed in every for each in timed], timing.repeats)
    for timed in every:
        _time(timed, timing, progress)
    cases = [_results(each) for timed in every for each in timed]
    rows = [row for case in cases for row in case["backends"].values()]
    record = strict(
        BenchRecord(
            {
                "format": FORMAT,
                "exit_code": 3
                if any(case["failures"] for case in cases)
                else int(not all(row["ranked"] for row in rows)),
                "settings": {
                    "repeats": timing.repeats,
                    "cold_repeats": timing.cold_repeats,
                    "cores": 1,
                    "precision": "float64",
                },
                "hardware": hardware(),
                "versions": versions_for(_library(timed[0], name) for timed in every for name in timed[0].trials),
                "cases": cases,
                "warnings": list(dict.fromkeys(warnings)),
            }
        )
    )
    return baseline.compared(record, timing.tolerance) if baseline else record


def _library(timed: _Timed, backend: str) -> str:
    return next((port.library for port in timed.case.inquiry.study.ports if port.name == backend), backend)


def _backends(study: Study, named: bool) -> list[str]:
    backends = [name for name in study.backends if name != REFERENCE]
    if not backends:
        raise StudyError("A benchmark compares samplers, and none is named.", "Add some: --backends numpyro,stan.")
    if study.backends == DEFAULT and not named:
        backends = ["pymc", "pymc:nuts", "numpyro", *(["numpyro:blackjax"] if find_spec("blackjax") else []), "stan"]
    return backends


def _time(timed: list[_Timed], timing: Timing, progress: Progress) -> None:
    for each in timed:
        progress("", f"cross-checking {_label(each.case)}")
        each.case, outcome = cross_checked(each.case, list(each.trials), partial(_slow_steps, progress))
        each.failures = {name: str(error) for name, error in outcome.failures.items()}
        each.faults = {name: fault_of(outcome, name) for name in each.trials}
        exact = [outcome.fits.get((REFERENCE, hypothesis.name)) for hypothesis in each.case.inquiry.listed]
        each.quadrature = [] if all(fit and fit.integral.reliable for fit in exact) else None
    stop_idle_workers()
    rounds = [*[False] * timing.repeats, *[True] * timing.cold_repeats]
    for number, cold in enumerate(rounds):
        for each in timed[:1] if cold else timed:
            for backend in _rotated([name for name in each.trials if name not in each.failures], number):
                progress(
                    "",
                    f"round {number + 1} of {len(rounds)}{' (cold)' if cold else ''}: {backend} on {_label(each.case)}",
                )
                try:
                    # The cross-check had the rounds 0 and 1.
                    found = trial(each.case.inquiry, backend, _library(each, backend), number + 2, cold, each.target)
                    each.trials[backend].append({"round": number + 1, "cold": cold, **found})
                except BackendError as error:
                    each.failures[backend] = str(error)
            if each.quadrature is not None and not cold:
                each.quadrature.append(quadrature_trial(each.case.inquiry))


def _slow_steps(progress: Progress, backend: str, message: str) -> None:
    if isinstance(message, Announcement):
        progress("", message)
    elif message == COMPILING:
        progress("", f"{backend}: {message}")


def _rotated(names: list[str], by: int) -> Iterator[str]:
    """Each backend takes each place in turn, so that a drift of the machine favours none."""
    return (names[(i + by) % len(names)] for i in range(len(names)))


def _label(case: Case) -> str:
    size = f" ({case.rows:,} rows{', collapsed' if case.collapsed else ''})" if case.rows else ""
    return case.inquiry.study.name + size


def _described(timed: _Timed) -> CaseJob:
    sampling = {key: value for key, value in timed.case.inquiry.study.sampling if key != "seed"}
    hypotheses = [hypothesis.name for hypothesis in timed.case.inquiry.listed]
    return {**timed.case.identity, "hypotheses": hypotheses, "sampling": sampling, "target_error": timed.target}


def _results(timed: _Timed) -> CaseRow:
    backends = {
        name: _backend_row(trials, timed.faults[name])
        for name, trials in timed.trials.items()
        if name not in timed.failures
    }
    ranked = {name: row for name, row in backends.items() if row["ranked"]}
    exact = timed.quadrature
    return {
        **_described(timed),
        "remedies": sorted(set(_remedies(timed.case))),
        "backends": backends,
        "rankings": {
            measure: ranking(measure, {name: repeats_of(row, measure) for name, row in ranked.items() if row[measure]})
            for measure in _RANKED
        },
        "quadrature": {key: summary([each[key] for each in exact]) for key in ("seconds", "error")} if exact else None,
        "failures": timed.failures,
        "trials": [{"backend": name, **each} for name, trials in timed.trials.items() for each in trials],
    }


def _backend_row(trials: list[Trial], fault: str | None) -> BackendRow:
    """Only the compilation is taken from the cold trials."""
    warm = [each for each in trials if not each["cold"]]
    doubts = [each["reason"] for each in warm if not each["reliable"]]
    if fault is None and 2 * len(doubts) > len(warm):
        fault = f"{len(doubts)} of its {len(warm)} results are unreliable: {doubts[0]}."
    measured = {
        measure: [each[measure] for each in (trials if measure == "cold_compilation" else warm) if measure in each]
        for measure in MEASURES
    }
    worst = [each.get("worst_parameter") for each in warm]
    return {
        "ranked": fault is None,
        "reason": fault,
        "state": warm[0]["state"],
        "unreliable": len(doubts),
        "extrapolated": any(each["extrapolated"] for each in warm),
        "worst_parameter": max(worst, key=worst.count),
        **cast(Measures, {measure: summary(values) if values else None for measure, values in measured.items()}),
    }


def _remedies(case: Case) -> Iterator[str]:
    asked = case.inquiry.study.sampling
    for name, recipe in ((name, each) for name, own in case.inquiry.problems.items() for each in own.agreed.values()):
        form, settings = recipe.form, recipe.settings
        if form.noncentred:
            yield f"non-centred under {name}"
        if settings.target_accept > asked.target_accept:
            yield f"target acceptance {settings.target_accept} under {name}"
        if settings.draws > asked.draws:
            yield f"{settings.draws} draws a chain under {name}"
