"""`crossbayes.run` and `crossbayes.load`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crossbayes.reports.progress import progress_display
from crossbayes.runners.launch import samplers_for
from crossbayes.runners.store import check_destination, read_outcome
from crossbayes.runners.study.load import Overrides, StudyLike, load_study

if TYPE_CHECKING:
    from crossbayes.api.result import Result


def run(
    study: StudyLike,
    *,
    data: Any = None,
    table: str | os.PathLike[str] | None = None,
    backends: Sequence[str] | str | None = None,
    seed: int | None = None,
    constants: Mapping[str, Any] | None = None,
    sensitivity: Mapping[str, Any] | None = None,
    sequential: bool | Mapping[str, int] | None = None,
    predictive: bool | Mapping[str, Any] | None = None,
    kernel_density: bool = False,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> "Result":
    """Bayes factors from every backend, cross-checked.

    `study` is a study file's path, or the same content as a mapping. `data` is a mapping of arrays, or a data frame
    that serves as the table. `sensitivity` maps constants to their values. `kernel_density` adds the Savage-Dickey
    ratio as tutorials compute it, for comparison. `out` is a folder for the result and its report.

    Bad input raises StudyError. Disagreement or a failed backend does not raise: see `sound` and `exit_code`.
    """
    analyses = {"sensitivity": sensitivity, "sequential": sequential, "predictive": predictive}
    loaded = load_study(study, Overrides(backends, seed, constants or {}, table, data, analyses))
    if out is not None:
        check_destination(Path(out))
    with progress_display(progress) as show, samplers_for(loaded.backends, show) as (samplers, stop):
        from crossbayes.api.result import Result
        from crossbayes.runners.outcome import run_study

        result = Result(run_study(loaded, samplers, stop, show, kernel_density))
        if out is not None:
            show("", "writing the result")
            result.save(out)
    return result


def load(folder: str | os.PathLike[str]) -> "Result":
    """The result that `run(..., out=folder)` or `crossbayes run --out` wrote."""
    from crossbayes.api.result import Result

    return Result(read_outcome(Path(folder)))
