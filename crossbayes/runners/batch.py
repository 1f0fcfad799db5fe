"""A batch: many studies, or one for each value of a column, each as a full cross-checked run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from crossbayes.backends.processes.engines import samplers_for, silent
from crossbayes.errors import CrossbayesError, StudyError, listing, worst_exit_code
from crossbayes.models import limits
from crossbayes.results.store import FORMAT
from crossbayes.results.tables.run import Rows, raw_rows
from crossbayes.runners.doctor import versions_for
from crossbayes.runners.execution.journal import digest, study_digest
from crossbayes.runners.execution.tasks import Result, Task
from crossbayes.studies.load import Overrides, Reading, Study, StudyLike, load_study, name_among_many

_LEFT_OUT = ("format", "study", "model", "seconds", "versions")  # of a run's record


@dataclass(frozen=True)
class Member:
    """`group` is its value of the column. `load` raises if it has no answer, which concerns this member alone."""

    study: str
    group: str | None
    load: Callable[[], Study]


def members_of(studies: Sequence[StudyLike], overrides: Overrides, by: str | None, warnings: list[str]) -> list[Member]:
    members = []
    for number, study in enumerate(studies, 1):
        name = name_among_many(study, number)
        if by is None:
            members.append(Member(name, None, partial(load_study, study, overrides)))
        else:
            try:
                reading = Reading(study, overrides)
                members += [
                    Member(name, group, partial(reading.study, part)) for group, part in reading.split(by, warnings)
                ]
            except StudyError as error:
                if len(studies) == 1:
                    raise
                members.append(Member(name, None, partial(_raise, error)))
        if len(members) > limits.BATCH_STUDIES:
            raise StudyError(f"A batch may have {limits.BATCH_STUDIES:,} studies.", "Split it, or check the column.")
    return members


def _raise(error: StudyError) -> Study:
    raise error


def tasks_of(members: Sequence[Member], kernel_density: bool) -> Iterator[Task]:
    """Each study is read here, so that the workers need no files."""
    for member in members:
        try:
            study = member.load()
        except StudyError as error:
            yield Task("", 1, partial(_refused, str(error), error.exit_code), partial(_refused, exit_code=3))
            continue
        key = digest(study_digest(study), study.warnings, study.data.tables, kernel_density)
        yield Task(key, 1, partial(_run, study, kernel_density), partial(_refused, exit_code=3))


def _refused(problem: str, exit_code: int) -> Result:
    return {"exit_code": exit_code, "problem": problem, "retry": True}


def _run(study: Study, kernel_density: bool) -> Result:
    from crossbayes.runners.run.whole_run import run_study

    try:
        with samplers_for(study.backends, silent) as (samplers, stop):
            record = run_study(study, samplers, stop, silent, kernel_density).record
    except CrossbayesError as error:
        return _refused(str(error), error.exit_code)
    checks = record["agreement"]["checks"]
    record["agreement"] |= {"count": len(checks), "checks": [check for check in checks if not check["passed"]]}
    kept = {key: value for key, value in record.items() if key not in _LEFT_OUT}
    return kept | {"problem": None, "retry": bool(record["failures"])}


def batch_record(
    members: Sequence[Member], results: Sequence[Result], by: str | None, warnings: list[str], seconds: float
) -> dict[str, Any]:
    runs = [
        {"study": member.study, "group": member.group, **result}
        for member, result in zip(members, results, strict=True)
    ]
    backends = dict.fromkeys(name for run in runs for name in run.get("settings", {}).get("backends", ()))
    record = {"format": FORMAT, "exit_code": worst_exit_code(run["exit_code"] for run in runs), "by": by, "runs": runs}
    return record | {
        "results": batch_rows(record, "hypotheses"),
        "warnings": [*warnings, *_gathered(runs)],
        "versions": versions_for(backends),
        "seconds": seconds,
    }


def _gathered(runs: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Each of the members' warnings once, with whom it concerns."""
    concerned: dict[str, list[str]] = {}
    for run in runs:
        for warning in run.get("warnings", ()):
            concerned.setdefault(warning, []).append(run["group"] or run["study"])
    for warning, names in concerned.items():
        yield warning if len(names) == len(runs) else f"{listing(names, 4)}: {warning}"


def batch_rows(record: Mapping[str, Any], table: str) -> Rows:
    """A run's table for each member in turn. In the main table, a member without a result has a row too."""
    rows: Rows = []
    for run in record["runs"]:
        where = {"study": run["study"]} | ({"group": run["group"]} if record["by"] else {})
        own = [] if run["problem"] else raw_rows(run, table)
        state = {key: run[key] for key in ("exit_code", "problem")} if table == "hypotheses" else {}
        rows += [where | row | state for row in own or [{"reliable": False}] * bool(state)]
    return rows
