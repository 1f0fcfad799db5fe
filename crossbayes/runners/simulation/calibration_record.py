"""The record of a calibration: each backend's tests, at one false-alarm rate for them all."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from crossbayes.evidence.calibration import SUREST, correction, uniformity
from crossbayes.models.ir.model import Array
from crossbayes.results.strict_json import strict
from crossbayes.runners.execution.tasks import Result
from crossbayes.runners.simulation.calibration import CalibrationJob
from crossbayes.runners.simulation.design_record import problems_of, shared_record
from crossbayes.runners.simulation.evidence import Evidences
from crossbayes.runners.simulation.statements import as_text

FALSE_ALARM = 0.01
_POWER = 0.9
_FEWEST_RANKS = 20


def calibration_record(job: CalibrationJob, results: Sequence[Result], seconds: float) -> dict[str, Any]:
    names, truths = list(job.prior), np.array(job.truths(range(job.design.datasets)))
    by_backend = {name: results[i :: len(job.backends)] for i, name in enumerate(job.backends)}
    backends = {name: _backend(job, own, truths) for name, own in by_backend.items()}
    tests = [{"backend": name, **test} for name, row in backends.items() for test in row.pop("tests")]
    limit = FALSE_ALARM / max(len(tests), 1)
    for test in tests:
        test["passed"] = test["p"] >= limit
    for name, row in backends.items():
        own = [test for test in tests if test["backend"] == name]
        errors = [test["error"] for test in own if test["test"] == "factor"]
        caught = -(ndtri(limit / 2) + ndtri(1 - _POWER)) * max(errors, default=math.inf)
        row |= {
            "passed": bool(own) and all(test["passed"] for test in own),
            "detectable_factor": math.exp(min(caught, 700)),
        }
    passed = all(row["passed"] for row in backends.values())
    record = shared_record(job.study, Evidences.joined(results)) | {
        "exit_code": int(not passed or any(row["problems"] for row in backends.values())),
        "passed": passed,
        "design": {"datasets": len(truths), "n": job.design.n, "at": {k: as_text(v) for k, v in job.design.at.items()}},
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


def _backend(job: CalibrationJob, results: Sequence[Result], truths: Array) -> dict[str, Any]:
    """An unreliable value is tested with the rest. Whether a data set has none depends on its data alone, which
    leaves the others calibrated."""
    found, prior = Evidences.joined(results), np.array(list(job.prior.values()))
    drawn = np.flatnonzero(prior > 0)
    with np.errstate(invalid="ignore"):
        joint = found.values[drawn] + np.log(prior[drawn, None])
        log_odds = {
            list(job.prior)[row]: (joint[i] - np.logaddexp.reduce(np.delete(joint, i, axis=0), axis=0)).clip(
                -SUREST, SUREST
            )
            for i, row in enumerate(drawn)
            if len(drawn) > 1
        }
    ranks: dict[str, list[float]] = {}
    for name, share in (item for result in results for each in result["ranks"] for item in each.items()):
        ranks.setdefault(name, []).append(share)
    tests = [
        test
        for name, own in list(log_odds.items())[len(log_odds) == 2 :]  # of two, one says it all
        for test in _probability_tests(name, own, truths == list(job.prior).index(name))
    ]
    for name, shares in ranks.items():
        if len(shares) >= _FEWEST_RANKS:
            p, shape = uniformity(np.array(shares))
            tests.append({"test": "ranks", "quantity": name, "datasets": len(shares), "p": p, "shape": shape})
    return {"tests": tests, "problems": problems_of(found), "log_odds": log_odds, "ranks": ranks}


def _probability_tests(name: str, log_odds: Array, happened: Array) -> Iterator[dict[str, Any]]:
    known = ~np.isnan(log_odds)
    log_odds, happened = log_odds[known], happened[known]
    for test, feature in (("factor", np.ones(len(log_odds))), ("confidence", log_odds)) if known.any() else ():
        yield {
            "test": test,
            "quantity": name,
            "datasets": len(log_odds),
            **vars(correction(log_odds, happened, feature)),
        }


def _warnings(job: CalibrationJob, backends: dict[str, dict[str, Any]]) -> Iterator[str]:
    yield from job.study.warnings
    if len(job.backends) < len(job.study.backends):
        yield "The reference is left out, since the model is beyond quadrature."
    if job.design.at:
        yield (
            "Stated values are not drawn from the prior. The tests remain exact for a location and a scale under Flat "
            "and Jeffreys priors, if the other parameters are relative to them; otherwise a failure may be due to that."
        )
    weakest = max(row["detectable_factor"] for row in backends.values())
    if weakest > 2 and sum(p > 0 for p in job.prior.values()) > 1:
        more = job.design.datasets * (math.log(weakest) / math.log(2)) ** 2
        cure = f"That needs about {float(f'{more * 1.05:.2g}'):,.0f} data sets, or a" if more < 1e6 else "Use a"
        yield (
            f"This calibration could miss a factor of 2 in a Bayes factor. {cure} smaller --n, which leaves more doubt."
        )
