"""`crossbayes.run` over many studies."""

from collections.abc import Sequence

from crossbayes.api.jobs import Runner, Workload
from crossbayes.api.result import Result
from crossbayes.errors import StudyError
from crossbayes.results.store import Contents
from crossbayes.runners.batch.job import batch_record, members_of, shares_of, tasks_of
from crossbayes.studies.load import Overrides
from crossbayes.studies.naming import StudyLike


def run_batch(
    studies: Sequence[StudyLike],
    overrides: Overrides,
    by: str | None,
    kernel_density: bool,
    posteriors: bool,
    runner: Runner,
) -> Result:
    if not isinstance(by, str | None):
        raise StudyError(
            "A batch is split by one column.", "Give its name as text. For two, join them in a new column."
        )
    warnings: list[str] = []
    members = members_of(studies, overrides, by, warnings)
    shares = shares_of(members, posteriors, warnings)
    # A task's key holds its content, so studies may be added, moved or mended before the batch resumes.
    work = Workload("", tasks_of(shares, kernel_density), len(shares), len(members), "studies")
    return runner.result(
        "batch", work, lambda results, seconds: Contents("batch", batch_record(members, results, by, warnings, seconds))
    )
