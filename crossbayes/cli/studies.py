"""The commands that work on studies with their own data."""

import sys
from pathlib import Path
from typing import Any

from crossbayes.cli.shared import InPlaceOfAStudy, Shared, Where, app, assignments, emit, emit_result
from crossbayes.errors import StudyError


@app.command(sort_key=0)
def run(
    studies: list[Path] | None = None,
    /,
    *,
    stated: InPlaceOfAStudy = InPlaceOfAStudy(),
    shared: Shared = Shared(),
    sensitivity: tuple[str, ...] = (),
    sequential: bool = False,
    predictive: bool = False,
    kernel_density: bool = False,
    by: str | None = None,
    posteriors: bool = False,
    force: bool = False,
    trust: bool = False,
    where: Where = Where(),
) -> int:
    """Compute Bayes factors with every backend, and cross-check them.

    Parameters
    ----------
    studies
        The study file. Several, or a folder of them, make a batch with one table of results. Or .stan and .py
        programs, each of which is a hypothesis.
    trust
        Run the Python files that a study names under `programs`.
    by
        Make a batch of one run for each value of this column.
    posteriors
        Summarise each group's posteriors even if there are 100 or more on the reference alone. It is much slower.
    force
        Let --out replace the result of another study, or one whose study.yaml was edited.
    sensitivity
        Sweep a constant, as r=0.1:2:50 (from, to, points) or r=0.5,0.7,1. Repeat it for a grid.
    sequential
        Also compute the Bayes factors as the rows accrue.
    predictive
        Also make prior and posterior predictive draws and checks.
    kernel_density
        Also show the Savage-Dickey ratio as tutorials compute it, for comparison.
    """
    from crossbayes.api.running import run

    result = run(
        studies[0] if studies and len(studies) == 1 else studies or None,
        **vars(stated),
        sensitivity=assignments(sensitivity, "--sensitivity r=0.1:2:50") or None,
        sequential=sequential or None,
        predictive=predictive or None,
        kernel_density=kernel_density,
        by=by,
        posteriors=posteriors,
        force=force,
        trust=trust,
        **vars(where),
        **shared.keywords,
    )
    return emit_result(result, shared)


@app.command(sort_key=1)
def check(
    studies: list[Path],
    /,
    *,
    level: str | None = None,
    against: Path | None = None,
    hypothesis: str | None = None,
    trust: bool = False,
    shared: Shared = Shared(),
) -> int:
    """Run the agreement tests alone, in depth. With --out, also write junit.xml.

    Parameters
    ----------
    studies
        Study files, or folders of them.
    level
        Only this level: density (which needs no sampling), sampler, posterior or evidence.
    against
        A hand-written .stan or .py model to hold against the study, or against another program.
    trust
        Run the Python files that a study names under `programs`.
    hypothesis
        The hypothesis that the hand-written model stands for; by default the unconstrained one.
    """
    from crossbayes.api.checking import check

    result = check(*studies, level=level, against=against, hypothesis=hypothesis, trust=trust, **shared.keywords)
    return emit_result(result, shared)


@app.command(sort_key=2)
def bench(
    studies: list[Path],
    /,
    *,
    rows: str | None = None,
    repeats: int | None = None,
    cold_repeats: int | None = None,
    error: float | None = None,
    baseline: Path | None = None,
    tolerance: float | None = None,
    against: Path | None = None,
    trust: bool = False,
    shared: Shared = Shared(),
) -> int:
    """Compare the backends' performance. With --out, write JSON, CSV and a report with plots.

    Parameters
    ----------
    studies
        Study files, or folders of them.
    rows
        Scale the data to these sizes, as 100,1000,10000, with and without collapsing.
    repeats
        Timed trials of each backend; 5 by default.
    cold_repeats
        Further trials with an empty compile cache; 1 by default.
    error
        The error to reach in a log Bayes factor; by default the study's precision.
    baseline
        An earlier result, as a folder or its JSON. A regression against it gives exit code 1.
    tolerance
        How much worse a measure may get; 0.2 by default.
    against
        Another port of the program that is named, to compare with it.
    trust
        Run the Python files that a study names under `programs`.
    """
    from crossbayes.api.benchmarking import bench

    timing: dict[str, Any] = {"rows": rows, "repeats": repeats, "cold_repeats": cold_repeats, "error": error}
    programs: dict[str, Any] = {"against": against, "trust": trust}
    return emit_result(
        bench(*studies, **timing, **programs, baseline=baseline, tolerance=tolerance, **shared.keywords), shared
    )


@app.command(sort_key=5)
def show(
    study: Path | None = None,
    /,
    *,
    stated: InPlaceOfAStudy = InPlaceOfAStudy(),
    expanded: bool = False,
    backend: str | None = None,
    passes: bool = False,
    hypothesis: str | None = None,
    noncentred: bool = False,
    set: tuple[str, ...] = (),
    table: Path | None = None,
    json: bool = False,
) -> int:
    """Print the program that a backend runs.

    Parameters
    ----------
    study
        The study file.
    expanded
        Instead of a program, print the study in the plain language, as a formula expands to it.
    backend
        pymc, numpyro or stan.
    passes
        Instead of a backend's program, print the shared one after each pass of the compiler.
    hypothesis
        Only this hypothesis's program, where they differ.
    noncentred
        The program that a run turns to when a hierarchy samples badly.
    set
        NAME=VALUE changes a constant of the model.
    table
        A table to use instead of the study's.
    json
        Print each program with the inputs that it takes under each hypothesis.
    """
    from crossbayes.results.strict_json import strict
    from crossbayes.runners.show import passes_of, programs_of
    from crossbayes.studies.load import Overrides, Reading
    from crossbayes.studies.naming import study_or_formula
    from crossbayes.studies.resolved import expanded_study

    overrides = Overrides(constants=assignments(set, "--set r=0.5"), table=table)
    reading = Reading(study_or_formula(study, **vars(stated)), overrides)
    loaded = reading.study().written_out("show")
    if expanded and not (passes or backend or hypothesis or json):
        print(expanded_study(loaded, reading), end="")
        return 0
    if passes and not (expanded or backend or hypothesis or json):
        print(passes_of(loaded, noncentred), end="")
        return 0
    if passes or expanded or backend is None:
        raise StudyError(
            "Say which program to show.",
            "Give either --backend NAME, or one of --passes and --expanded without --json or --hypothesis.",
        )
    programs = programs_of(loaded, backend, hypothesis, noncentred)
    if json:
        emit(strict({"programs": programs}), "", as_json=True)
        return 0
    for program in programs:
        if len(programs) > 1:
            print(f"The program of {program['hypotheses']}:", file=sys.stderr, flush=True)
        print(program["source"], end="", flush=True)
    return 0
