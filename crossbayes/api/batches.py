"""`crossbayes.run` over many studies."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from crossbayes.api.jobs import Runner, Work
from crossbayes.api.report import Report
from crossbayes.errors import StudyError
from crossbayes.reports.batch import batch_summary
from crossbayes.reports.summary import Summary
from crossbayes.results.tables.run import TABLES, Tables
from crossbayes.runners.batch import batch_record, batch_rows, members_of, tasks_of
from crossbayes.studies.load import Overrides, StudyLike

if TYPE_CHECKING:
    from crossbayes.reports.drawing import Plot


class Batch(Report):
    """Its tables are those of a run, with the study and the group in front. `checks` has only those that failed."""

    kind = "batch"

    def summary(self) -> Summary:
        return batch_summary(self.record)

    def _tables(self) -> Tables:
        return {name: partial(batch_rows, self.record, name) for name in TABLES}

    def _plots(self) -> Iterable["Plot"]:
        return ()


def run_batch(
    studies: Sequence[StudyLike], overrides: Overrides, by: str | None, kernel_density: bool, runner: Runner
) -> Batch:
    if not isinstance(by, str | None):
        raise StudyError(
            "A batch is split by one column.", "Give its name as text. For two, join them in a new column."
        )
    warnings: list[str] = []
    members = members_of(studies, overrides, by, warnings)
    # A task's key holds its content, so studies may be added, moved or mended before the batch resumes.
    work = Work("", tasks_of(members, kernel_density), len(members), len(members), "studies")
    return runner.report(
        Batch.kind, work, lambda results, seconds: Batch(batch_record(members, results, by, warnings, seconds))
    )
