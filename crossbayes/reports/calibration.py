"""A calibration's record in words and tables."""

import math
from collections.abc import Iterator

from crossbayes.errors import listing
from crossbayes.reports.simulation import methods_used, problem_lines
from crossbayes.reports.summary import Summary, TextTable
from crossbayes.reports.wording import number, with_error
from crossbayes.results.records.common import real
from crossbayes.results.records.simulation import CalibrationRecord, CalibrationTest

_METHOD = (
    "For each data set a hypothesis, its parameters and the observations were drawn from the prior, and every backend "
    "analysed the same data. A hypothesis must then be true as often as its posterior probability says (Schad et al. "
    "2022): the tests fit a factor on its odds, and a power of them. The true parameters and their log likelihood must "
    "have uniform ranks among the posterior draws (Talts et al. 2018), by Neyman's smooth test."
)
_NAMES = {"factor": "factor, ", "confidence": "power, ", "ranks": "ranks, "}


def _cell(test: CalibrationTest | None) -> str:
    if test is None:
        return "–"
    found = "" if test["test"] == "ranks" else f"{_correction(test)}, "
    return f"{found}p {number(test['p'], 2)}{'' if test['passed'] else ' FAIL'}"


def _correction(test: CalibrationTest) -> str:
    if real(test["error"]) > 1:
        return "unknown"
    if test["test"] == "factor":
        return with_error(factor := math.exp(real(test["value"])), factor * real(test["error"]))
    return with_error(1 + real(test["value"]), test["error"])


def _failures(record: CalibrationRecord) -> Iterator[str]:
    for test in (test for test in record["tests"] if not test["passed"]):
        backend, name = test["backend"], test["quantity"]
        if test["test"] == "ranks":
            yield f"{backend}: the ranks of {name} are not uniform. Its posterior looks {test['shape']}."
        elif test["test"] == "factor":
            direction = "high" if real(test["value"]) < 0 else "low"
            yield (
                f"{backend}: the odds of {name} are too {direction}. The factor that would mend "
                f"them is {_correction(test)}."
            )
        else:
            yield f"{backend}: the probabilities of {name} are too {'sure' if real(test['value']) < 0 else 'cautious'}."
    for backend, row in record["backends"].items():
        if not any(test["backend"] == backend for test in record["tests"]):
            yield f"{backend}: nothing could be tested. Use more data sets."
        yield from problem_lines(row["problems"], record["design"]["datasets"], f"{backend}: ")


def calibration_summary(record: CalibrationRecord) -> Summary:
    backends, count = record["backends"], record["design"]["datasets"]
    failed = [name for name, row in backends.items() if not row["passed"]]
    conclusions = [
        f"Calibration FAILED for {listing(failed)}, on {count:,} data sets from the prior."
        if failed
        else f"Calibration passed for {listing(backends)}: {len(record['tests'])} tests on {count:,} data sets."
    ]
    if (weakest := max(real(row["detectable_factor"]) for row in backends.values())) < 1e3:
        conclusions.append(
            "It would catch a Bayes factor that is wrong by a factor of "
            f"{math.ceil(10 * weakest) / 10:g} nine times in ten."
        )
    elif any(test["test"] == "factor" for test in record["tests"]):
        conclusions.append(
            "That says almost nothing about the Bayes factors: there are too few data sets that leave doubt."
        )
    tests = {(test["test"], test["quantity"], test["backend"]): test for test in record["tests"]}
    rows = [
        [f"{_NAMES[kind]}{quantity}", *(_cell(tests.get((kind, quantity, name))) for name in backends)]
        for kind, quantity in dict.fromkeys(key[:2] for key in tests)
    ]
    note = (
        f"The factor on a hypothesis's odds, and their power, should be 1. A test fails below "
        f"p = {record['limit']:.2g}, so that a sound model fails any in "
        f"{record['false_alarm_rate']:.0%} of calibrations at most."
    )
    table = TextTable("Tests", ["", *backends], rows, 1, note)
    return Summary(
        "Calibration",
        conclusions,
        [table],
        list(_failures(record)),
        record["warnings"],
        _METHOD,
        f"Evidence by {methods_used(record)}.",
    )
