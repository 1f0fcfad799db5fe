"""The record of a calibration: each backend's tests, at one false-alarm rate for them all."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from scipy.special import ndtri

from crossbayes.arrays import Array
from crossbayes.evidence.calibration import SUREST, correction, uniformity
from crossbayes.results.records.common import real
from crossbayes.results.records.simulation import CalibratedBackend, CalibrationRecord, CalibrationTest
from crossbayes.results.strict_json import strict
from crossbayes.runners.execution.tasks import TaskResult
from crossbayes.runners.simulation.calibration import CalibrationJob
from crossbayes.runners.simulation.design_record import problems_of, shared_record, stated_design
from crossbayes.runners.simulation.evidence import Evidences

FALSE_ALARM = 0.01
_POWER = 0.9
_FEWEST_RANKS = 20


def calibration_record(job: CalibrationJob, results: Sequence[TaskResult], seconds: float) -> CalibrationRecord:
    names, truths = list(job.prior), np.array(job.truths(range(job.design.datasets)))
    backends = {name: _backend(job, results[i :: len(job.backends)]) for i, name in enumerate(job.backends)}
    true_names = np.array(names)[truths]
    tests = [test for name, row in backends.items() for test in _tests(name, row, true_names)]
    limit = FALSE_ALARM / max(len(tests), 1)
    for test in tests:
        test["passed"] = test["p"] >= limit
    for name, row in backends.items():
        own = [test for test in tests if test["backend"] == name]
        errors = [real(test["error"]) for test in own if test["test"] == "factor"]
        caught = -(ndtri(limit / 2) + ndtri(1 - _POWER)) * max(errors, default=math.inf)
        row["passed"] = bool(own) and all(test["passed"] for test in own)
        row["detectable_factor"] = math.exp(min(caught, 700))
    passed = all(row["passed"] for row in backends.values())
    record: CalibrationRecord = {
        **shared_record(job.study, Evidences.joined(results)),
        "exit_code": int(not passed or any(row["problems"] for row in backends.values())),
        "passed": passed,
        "design": stated_design(job.design),
        "prior_probabilities": job.prior,
        "false_alarm_rate": FALSE_ALARM,
        "limit": limit,
        "tests": tests,
        "warnings": list(_warnings(job, backends)),
        "seconds": seconds,
        "truth": [names[row] for row in truths],
        "backends": backends,
    }
    return strict(record)


def _backend(job: CalibrationJob, results: Sequence[TaskResult]) -> CalibratedBackend:
    """Its verdict is filled in once all tests are known.

    An unreliable value is tested with the rest. Whether a data set has none depends on its data alone, which leaves the
    others calibrated.
    """
    found, names, prior = Evidences.joined(results), list(job.prior), np.array(list(job.prior.values()))
    drawn, log_odds = np.flatnonzero(prior > 0), {}
    with np.errstate(invalid="ignore"):
        joint = found.values[drawn] + np.log(prior[drawn, None])
        for i, row in enumerate(drawn if len(drawn) > 1 else ()):
            others = np.logaddexp.reduce(np.delete(joint, i, axis=0), axis=0)
            log_odds[names[row]] = (joint[i] - others).clip(-SUREST, SUREST).tolist()
    ranks: dict[str, list[float]] = {}
    for name, share in (item for result in results for each in result["ranks"] for item in each.items()):
        ranks.setdefault(name, []).append(share)
    problems = problems_of(found, found.all_bayes_factors(names[0]))
    return {"problems": problems, "log_odds": log_odds, "ranks": ranks, "passed": False, "detectable_factor": None}


def _tests(backend: str, row: CalibratedBackend, true_names: Array) -> Iterator[CalibrationTest]:
    def test(kind: Literal["factor", "confidence", "ranks"], name: str, count: int, p: float) -> CalibrationTest:
        return {"backend": backend, "test": kind, "quantity": name, "datasets": count, "p": p, "passed": False}

    names = list(row["log_odds"])
    for name in names[1:] if len(names) == 2 else names:  # of two, one says it all
        known = ~np.isnan(every := np.array(row["log_odds"][name], dtype=float))
        log_odds, happened = every[known], (true_names == name)[known]
        for kind in ("factor", "confidence") if known.any() else ():
            found = correction(log_odds, happened, log_odds if kind == "confidence" else np.ones(len(log_odds)))
            yield {**test(kind, name, len(log_odds), found.p), "value": found.value, "error": found.error}
    for name, shares in row["ranks"].items():
        if len(shares) >= _FEWEST_RANKS:
            p, shape = uniformity(np.array(shares))
            yield {**test("ranks", name, len(shares), p), "shape": shape}


def _warnings(job: CalibrationJob, backends: dict[str, CalibratedBackend]) -> Iterator[str]:
    yield from job.study.warnings
    if len(job.backends) < len(job.study.backends):
        yield "The reference is left out, since the model is beyond quadrature."
    if job.design.at:
        yield (
            "Stated values are not drawn from the prior. The tests remain exact for a location and a scale under Flat "
            "and Jeffreys priors, if the other parameters are relative to them; otherwise a failure may be due to that."
        )
    weakest = max(real(row["detectable_factor"]) for row in backends.values())
    if weakest > 2 and sum(p > 0 for p in job.prior.values()) > 1:
        more = job.design.datasets * (math.log(weakest) / math.log(2)) ** 2
        cure = f"That needs about {float(f'{more * 1.05:.2g}'):,.0f} data sets, or a" if more < 1e6 else "Use a"
        yield (
            f"This calibration could miss a factor of 2 in a Bayes factor. {cure} smaller --n, which leaves more doubt."
        )
