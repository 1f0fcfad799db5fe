"""A batch's record in words and a table."""

from collections.abc import Iterator
from pathlib import PurePath

from crossbayes.reports.summary import Summary
from crossbayes.reports.tables import Record, Table
from crossbayes.reports.wording import bayes_factor_text, error_of, failure_messages, probability_text, with_error

_MOST_ROWS, _MOST_PROBLEMS = 300, 20
_STATES = {0: "passed", 1: "NOT SOUND", 2: "REFUSED", 3: "INCOMPLETE"}


def _named(record: Record) -> Iterator[tuple[str, Record]]:
    """Each run with a short name: its group, and its file without a folder that all share."""
    studies = list(dict.fromkeys(run["study"] for run in record["runs"]))
    together = len({PurePath(study).parent for study in studies}) == 1
    for run in record["runs"]:
        parts = [PurePath(run["study"]).name if together else run["study"]] * (len(studies) > 1 or not record["by"]) + [
            run["group"]
        ] * bool(run["group"])
        yield ": ".join(parts), run


def _rows(record: Record) -> Iterator[list[str]]:
    for name, run in _named(record):
        state = _STATES[run["exit_code"]]
        if run["problem"]:
            yield [name, "–", "–", "–", "–", state]
            continue
        for hypothesis, row in run["hypotheses"].items():
            if hypothesis != run["reference"]:
                yield [
                    name,
                    f"{hypothesis} against {run['reference']}",
                    bayes_factor_text(row["log_bf"], error_of(row)) + " (!)" * (not row["reliable"]),
                    with_error(row["log_bf"], error_of(row)),
                    probability_text(row["posterior_probability"], row["posterior_probability_error"]),
                    state,
                ]
            elif len(run["hypotheses"]) == 1:
                yield [
                    name,
                    hypothesis,
                    "–",
                    f"evidence {with_error(row['log_evidence'], error_of(row, 'log_evidence_error'))}",
                    "–",
                    state,
                ]


def _problems(record: Record) -> Iterator[str]:
    for name, run in (each for each in _named(record) if each[1]["exit_code"]):
        messages = [run["problem"]]
        if not run["problem"]:
            messages = [f"{backend} could not run: {why}" for backend, why in run["failures"].items()]
            messages += failure_messages(run["agreement"]["checks"])[:2]
            messages += [warning for warning in run["warnings"] if "unreliable" in warning]
        yield from (f"{name}: {message}" for message in messages)


def batch_summary(record: Record) -> Summary:
    runs, rows, problems = record["runs"], list(_rows(record)), list(_problems(record))
    sound, what = sum(not run["exit_code"] for run in runs), f"values of {record['by']}" if record["by"] else "studies"
    conclusion = f"{sound:,} of {len(runs):,} {what} gave a sound result that passed the cross-check."
    note = f"The first {_MOST_ROWS} of {len(rows):,} rows. The JSON and the CSV have all." * (len(rows) > _MOST_ROWS)
    header = [record["by"] or "study", "", "Bayes factor", "log", "probability", "check"]
    if len(problems) > _MOST_PROBLEMS:
        problems = [*problems[:_MOST_PROBLEMS], f"The JSON has {len(problems) - _MOST_PROBLEMS:,} more problems."]
    method = "Each row is from a full run on every backend, and has the numbers that the same study gives alone."
    return Summary(
        "Bayes factors of a batch",
        [conclusion],
        [Table("Results", header, rows[:_MOST_ROWS], 2, note)],
        problems,
        method,
    )
