"""`crossbayes.bench`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crossbayes.api.report import Report
from crossbayes.reports.bench import bench_summary
from crossbayes.reports.progress import progress_display
from crossbayes.reports.summary import Summary
from crossbayes.results.store import check_destination
from crossbayes.results.tables.run import Tables
from crossbayes.studies.load import Overrides, StudyLike, load_study, name_among_many, studies_in
from crossbayes.studies.options import Timing, options

if TYPE_CHECKING:
    from crossbayes.reports.drawing import Plot


class Benchmark(Report):
    """Its tables are `bench`, with a row for each case, backend and measure; `trials`; and `changes`."""

    kind = "bench"

    def summary(self) -> Summary:
        return bench_summary(self.record)

    def _tables(self) -> Tables:
        from crossbayes.results.tables.bench import TABLES

        return {name: partial(rows, self.record) for name, rows in TABLES.items()}

    def _plots(self) -> Iterable["Plot"]:
        from crossbayes.reports.bench_plots import plots

        return plots(self.record)


def bench(
    *studies: StudyLike | Sequence[StudyLike],
    rows: Sequence[int] | int | str | None = None,
    repeats: int | None = None,
    cold_repeats: int | None = None,
    error: float | None = None,
    baseline: str | os.PathLike[str] | None = None,
    tolerance: float | None = None,
    data: Any = None,
    table: str | os.PathLike[str] | None = None,
    backends: Sequence[str] | str | None = None,
    seed: int | None = None,
    constants: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Benchmark:
    """A fair comparison of the backends' performance, on studies or folders of studies.

    `rows` scales each study to these sizes, with and without collapsing. `repeats` is 5, and `cold_repeats`, with an
    empty compile cache, 1. `error` is the error to reach in a log Bayes factor; by default the study's `precision`.
    `baseline` is an earlier result: a measure that is worse by `tolerance` (0.2) and beyond noise makes `exit_code` 1.
    """
    timing = options(Timing, rows=rows, repeats=repeats, cold_repeats=cold_repeats, error=error, tolerance=tolerance)
    overrides = Overrides(backends, seed, constants or {}, table, data)
    loaded = [
        replace(load_study(study, overrides), name=name_among_many(study, number))
        for number, study in enumerate(studies_in(studies), 1)
    ]
    if out is not None:
        check_destination(Path(out), Benchmark.kind)
    from crossbayes.runners.bench.baseline import Baseline
    from crossbayes.runners.bench.job import bench_studies

    earlier = None if baseline is None else Baseline(Path(baseline))
    with progress_display(progress, every_step=True) as show:
        result = Benchmark(bench_studies(loaded, timing, backends is not None, earlier, show))
    if out is not None:
        result.save(out)
    return result
