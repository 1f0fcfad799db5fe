"""The members of a batch, their tasks, and the record that gathers their results."""

import hashlib
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import cast

from crossbayes.backends.registry import REFERENCE
from crossbayes.backends.versions import versions_for
from crossbayes.errors import StudyError, listing, worst_exit_code
from crossbayes.models import limits
from crossbayes.results.records.common import FORMAT
from crossbayes.results.records.run import BatchRecord, FinishedRun, RefusedRun
from crossbayes.results.tables.run import batch_rows
from crossbayes.runners.batch.alone import refused, run_alone
from crossbayes.runners.execution.journal import digest, study_digest
from crossbayes.runners.execution.tasks import Task, TaskResult
from crossbayes.studies.load import Overrides, Reading, Study, load_study
from crossbayes.studies.naming import StudyLike, name_among_many
from crossbayes.studies.tables.table import Table

_FEWEST_TOGETHER, _MOST_TOGETHER, _ROWS_TOGETHER = 100, 1000, 10**6
_NO_POSTERIORS = "The groups were integrated together, which gives no posterior summaries. --posteriors gives them."


@dataclass(frozen=True)
class Member:
    """`group` is its value of the column. `load` raises if it has no answer, which concerns this member alone."""

    study: str
    group: str | None
    load: Callable[[], Study]
    part: tuple[Reading, Table] | None = None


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
                    Member(name, group, partial(reading.study, part), (reading, part))
                    for group, part in reading.split(by, warnings)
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


def shares_of(members: Sequence[Member], posteriors: bool, warnings: list[str]) -> list[list[Member]]:
    """The members of each task. Many groups of one study share tasks, if they can be integrated together."""
    shares: list[list[Member]] = []
    for _, each in groupby(members, lambda member: member.part and id(member.part[0])):
        own = list(each)
        if posteriors or len(own) < _FEWEST_TOGETHER or not (own[0].part and _can_go_together(own)):
            shares += [[member] for member in own]
            continue
        warnings += [] if _NO_POSTERIORS in warnings else [_NO_POSTERIORS]
        longest = max(len(member.part[1].rows) for member in own if member.part)
        tasks = math.ceil(len(own) / min(_MOST_TOGETHER, max(_ROWS_TOGETHER // longest, 2)))
        shares += [own[len(own) * i // tasks : len(own) * (i + 1) // tasks] for i in range(tasks)]
    return shares


def _first_study(members: Sequence[Member]) -> Study | None:
    for member in members:
        with suppress(StudyError):
            return member.load()
    return None


def _can_go_together(members: Sequence[Member]) -> bool:
    study = _first_study(members[:_FEWEST_TOGETHER])
    if not (study and study.backends == (REFERENCE,)):
        return False
    from crossbayes.runners.batch.together import suits

    return suits(study)


def tasks_of(shares: Sequence[Sequence[Member]], kernel_density: bool) -> Iterator[Task]:
    """Each table is read here, so that the workers need no files."""
    for members in shares:
        yield _shared_task(members) if len(members) > 1 else _own_task(members[0], kernel_density)


def _own_task(member: Member, kernel_density: bool) -> Task:
    try:
        study = member.load()
    except StudyError as error:
        return Task("", 1, partial(refused, str(error), error.exit_code), partial(refused, exit_code=3))
    key = digest(study_digest(study), study.warnings, study.data.tables, kernel_density)
    return Task(key, 1, partial(run_alone, study, kernel_density), partial(refused, exit_code=3))


def _shared_task(members: Sequence[Member]) -> Task:
    from crossbayes.runners.batch.together import run_together

    readings, parts = zip(*(member.part for member in members if member.part), strict=True)
    reading, study = readings[0].for_parts(), _first_study(members)
    content = hashlib.sha256(pickle.dumps(parts)).hexdigest()
    key = digest(study and study_digest(study), reading.sources.entries, reading.sources.options, content)

    def lost(why: str) -> TaskResult:
        return {"members": [{"exit_code": 3, "problem": why}] * len(parts)}

    return Task(key, len(parts), partial(run_together, reading, parts), lost)


def batch_record(
    members: Sequence[Member], results: Sequence[TaskResult], by: str | None, warnings: list[str], seconds: float
) -> BatchRecord:
    runs = [
        cast(FinishedRun | RefusedRun, {"study": member.study, "group": member.group, **result})
        for member, result in zip(
            members, (one for each in results for one in each.get("members", [each])), strict=True
        )
    ]
    finished = [run for run in runs if run["problem"] is None]
    record: BatchRecord = {
        "format": FORMAT,
        "exit_code": worst_exit_code(run["exit_code"] for run in runs),
        "by": by,
        "runs": runs,
        "results": [],
        "warnings": [*warnings, *_gathered(finished, len(runs))],
        "versions": versions_for(dict.fromkeys(name for run in finished for name in run["settings"]["backends"])),
        "seconds": seconds,
    }
    record["results"] = batch_rows("hypotheses", record)
    return record


def _gathered(runs: Sequence[FinishedRun], members: int) -> Iterator[str]:
    """Each of the members' warnings once, with whom it concerns."""
    concerned: dict[str, list[str]] = {}
    for run in runs:
        for warning in run["warnings"]:
            concerned.setdefault(warning, []).append(run["group"] or run["study"])
    for warning, names in concerned.items():
        yield warning if len(names) == members else f"{listing(names, 4)}: {warning}"
