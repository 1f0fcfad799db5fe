"""A batch's record in words and a table."""

from collections.abc import Iterator
from pathlib import PurePath

from crossbayes.reports.check import failure_messages
from crossbayes.reports.run import backend_failures
from crossbayes.reports.summary import Summary, TextTable
from crossbayes.reports.wording import (
    error_of,
    flagged_bayes_factor,
    log_evidence_text,
    probability_text,
    with_error,
)
from crossbayes.results.records.run import CURVES, BatchRecord, FinishedRun, RefusedRun

_MOST_ROWS, _MOST_PROBLEMS = 300, 20
_STATES = {0: "passed", 1: "NOT SOUND", 2: "REFUSED", 3: "INCOMPLETE"}


def _named(record: BatchRecord) -> Iterator[tuple[str, FinishedRun | RefusedRun]]:
    """Each run with a short name: its group, and its file without a folder that all share."""
    studies = list(dict.fromkeys(run["study"] for run in record["runs"]))
    together = len({PurePath(study).parent for study in studies}) == 1
    for run in record["runs"]:
        study = PurePath(run["study"]).name if together else run["study"]
        yield ": ".join(filter(None, [study if len(studies) > 1 or not record["by"] else "", run["group"]])), run


def _rows(record: BatchRecord) -> Iterator[list[str]]:
    for name, run in _named(record):
        state = _STATES[run["exit_code"]]
        if run["problem"] is not None:
            yield [name, "–", "–", "–", "–", state]
            continue
        terms = run["families"] if "space" in run else {}
        for term, own in terms.items():
            chance = probability_text(own["posterior_probability"], own["posterior_probability_error"])
            yield [
                name,
                f"inclusion of {term}",
                flagged_bayes_factor(own),
                with_error(own["log_bf"], error_of(own)),
                chance,
                state,
            ]
        for hypothesis, row in list(run["hypotheses"].items())[run["space"]["models"] if terms else 0 :]:
            if hypothesis != run["reference"]:
                yield [
                    name,
                    f"{hypothesis} against {run['reference']}",
                    flagged_bayes_factor(row),
                    with_error(row["log_bf"], error_of(row)),
                    probability_text(row["posterior_probability"], row["posterior_probability_error"]),
                    state,
                ]
            elif len(run["hypotheses"]) == 1:
                yield [
                    name,
                    hypothesis,
                    "–",
                    f"evidence {log_evidence_text(row)}",
                    "–",
                    state,
                ]


def _problems(record: BatchRecord) -> Iterator[str]:
    for name, run in (each for each in _named(record) if each[1]["exit_code"]):
        yield from (f"{name}: {message}" for message in (_faults(run) if run["problem"] is None else [run["problem"]]))


def _faults(run: FinishedRun) -> Iterator[str]:
    yield from backend_failures(run)
    yield from failure_messages(run["agreement"]["checks"])[:2]
    yield from (
        f"{name} is unreliable: {row['reason']}." for name, row in run["hypotheses"].items() if not row["reliable"]
    )
    for analysis in CURVES:
        rows = (row for point in run.get(analysis) or [] for row in point["hypotheses"].values())
        if reason := next((row["reason"] for row in rows if not row["reliable"]), None):
            yield f"A value of the {analysis} analysis is unreliable: {reason}."


def batch_summary(record: BatchRecord) -> Summary:
    runs, rows, problems = record["runs"], list(_rows(record)), list(_problems(record))
    sound, what = sum(not run["exit_code"] for run in runs), f"values of {record['by']}" if record["by"] else "studies"
    conclusion = f"{sound:,} of {len(runs):,} {what} gave a sound result that passed the cross-check."
    note = (
        f"The first {_MOST_ROWS} of {len(rows):,} rows. The JSON and the CSV have all."
        if len(rows) > _MOST_ROWS
        else ""
    )
    header = [record["by"] or "study", "", "Bayes factor", "log", "probability", "check"]
    if len(problems) > _MOST_PROBLEMS:
        problems = [*problems[:_MOST_PROBLEMS], f"The JSON has {len(problems) - _MOST_PROBLEMS:,} more problems."]
    method = "Within its error, each row has the numbers that the same study gives alone, on the same backends."
    return Summary(
        "Bayes factors of a batch",
        [conclusion],
        [TextTable("Results", header, rows[:_MOST_ROWS], 2, note)],
        problems,
        record["warnings"],
        method,
    )
