"""`crossbayes.run` and `crossbayes.load`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from crossbayes.backends.processes.engines import samplers_for
from crossbayes.backends.protocol import Announcement
from crossbayes.errors import StudyError
from crossbayes.reports.progress import progress_display
from crossbayes.results.folders import check_destination
from crossbayes.results.store import check_replaceable, read_contents
from crossbayes.studies.load import Overrides, load_study
from crossbayes.studies.naming import StudyLike, gathered, studies_in, study_or_formula
from crossbayes.studies.programs import is_program

if TYPE_CHECKING:
    from crossbayes.api.result import Result
    from crossbayes.results.records.run import RunRecord


def run(
    study: StudyLike | Sequence[StudyLike] | None = None,
    *,
    formula: str | None = None,
    family: str | None = None,
    compare: str | None = None,
    keep: Sequence[str] | str | None = None,
    data: Any = None,
    table: str | os.PathLike[str] | None = None,
    backends: Sequence[str] | str | None = None,
    seed: int | None = None,
    constants: Mapping[str, Any] | None = None,
    sensitivity: Mapping[str, Any] | None = None,
    sequential: bool | Mapping[str, int] | None = None,
    predictive: bool | Mapping[str, Any] | None = None,
    kernel_density: bool = False,
    by: str | None = None,
    posteriors: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    trust: bool = False,
    progress: bool = True,
) -> Result:
    """Bayes factors from every backend, cross-checked.

    `study` is a study file's path, or the same content as a mapping. `data` is a mapping of arrays, or a data frame
    that serves as the table. `sensitivity` maps constants to their values. `kernel_density` adds the Savage-Dickey
    ratio as tutorials compute it, for comparison. `out` is a folder for the result and its report; with
    `force` it may hold the result of another study, or an edited one.

    In place of a study, `formula` is one such as "rt ~ shape * color + (1 | id)", with its `family`, which models to
    `compare`, and the terms to `keep` in all of them.

    A .stan or .py file, or a list of them, is a study too, with a hypothesis for each. `data` may be a JSON file.
    A study that names a Python file is run only with `trust`.

    A list or a folder of studies makes a batch, and so does `by`, a column with one run for each of its values. A batch
    runs in `workers` local processes, or on Dask: `scheduler` is an address or a client. With `out` it can resume.
    On the reference alone, 100 groups or more are integrated together, and get summaries only with `posteriors`.

    Bad input raises StudyError. Disagreement or a failed backend does not raise: see `sound` and `exit_code`.
    """
    study = study_or_formula(study, formula, family=family, compare=compare, keep=keep)
    analyses = {"sensitivity": sensitivity, "sequential": sequential, "predictive": predictive}
    overrides = Overrides(backends, seed, constants or {}, table, data, analyses, trust=trust)
    if isinstance(study, list | tuple) and any(map(is_program, study)):
        (study,) = gathered(list(study))
    many = isinstance(study, list | tuple) or (isinstance(study, str | os.PathLike) and Path(study).is_dir())
    if many or by is not None or scheduler is not None:
        from crossbayes.api.batches import run_batch
        from crossbayes.api.jobs import Runner

        return run_batch(
            studies_in([study]), overrides, by, kernel_density, posteriors, Runner(workers, scheduler, out, progress)
        )
    if workers is not None:
        raise StudyError("Workers are for a batch, and this is one study.", "Leave them out, or add --by COLUMN.")
    loaded = load_study(cast(StudyLike, study), overrides)
    if out is not None:
        check_destination(Path(out))
    if out is not None and not force:
        from crossbayes.studies.resolved import resolved_files

        check_replaceable(Path(out), loaded.name, lambda: resolved_files(loaded))
    with progress_display(progress) as show, samplers_for(loaded.backends, show, loaded.ports) as samplers:
        from crossbayes.api.result import Result
        from crossbayes.reports.run import early_lines
        from crossbayes.runners.run.whole_run import run_study

        def first_answer(record: RunRecord) -> None:
            for line in early_lines(record):
                show("", Announcement(line))

        result = Result(run_study(loaded, samplers, show, kernel_density, first_answer if progress else None))
        if out is not None:
            show("", "writing the result")
            result.save(out, force=force)
    return result


def load(folder: str | os.PathLike[str]) -> Result:
    """The result that `run`, `check`, `bench`, `simulate` or `calibrate` wrote to `out`."""
    from crossbayes.api.kinds import KINDS
    from crossbayes.api.result import Result

    return Result(read_contents(Path(folder), KINDS))
