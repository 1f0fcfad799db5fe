"""A whole run: the main job, then the analyses, gathered into what can be shown and stored."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from crossbayes.backends.processes.engines import Progress
from crossbayes.backends.registry import REFERENCE, backend_named
from crossbayes.errors import StudyError
from crossbayes.inference.estimators.bridge import Sampler
from crossbayes.inference.problem import Form, Plan
from crossbayes.inference.seeds import generator_for
from crossbayes.models.language.evaluate import Batch
from crossbayes.results.draws import data_tree
from crossbayes.results.prior_curves import prior_curves
from crossbayes.results.run_record import record_of
from crossbayes.results.store import Outcome
from crossbayes.results.strict_json import strict
from crossbayes.runners.analyses.curves import curve, quickest, sensitivity_points
from crossbayes.runners.analyses.predictive import predict
from crossbayes.runners.analyses.sequential import arrivals, growing, sequential_points
from crossbayes.runners.doctor import versions_for
from crossbayes.runners.run.job import Findings, Job, Options
from crossbayes.runners.show import sources_by_hypothesis
from crossbayes.studies.load import Study
from crossbayes.studies.resolved import model_record, resolved_files, used_entries


def run_study(
    study: Study, samplers: Mapping[str, Sampler], stop: Callable[[], None], progress: Progress, kernel_density: bool
) -> Outcome:
    swept = (
        list(sensitivity_points(study)) if study.analyses.sensitivity else []
    )  # a bad point is refused before any work
    if study.analyses.sequential:
        arrivals(study)
    findings = Job(Plan(study), samplers, Options(kernel_density=kernel_density), stop).run()
    record = record_of(findings)
    blamed = {name for check in findings.checks for name in check.blamed}
    sampler = samplers.get(quickest([name for name in samplers if name not in (*findings.failures, *blamed)]) or "")
    with threadpool_limits(1):
        if swept:
            record["sensitivity"] = list(curve(swept, sampler, Form(), partial(progress, "sensitivity")))
        if study.analyses.sequential:
            _add_sequential(record, study, sampler, partial(progress, "sequential"))
        outcomes = _add_predictive(record, findings) if study.analyses.predictive else {}
    _flag_curves(record)
    record |= {"model": model_record(study), "used": used_entries(study), "versions": versions_for(samplers)}
    if "stan" in samplers:
        from crossbayes.backends.stan import toolchain

        record["versions"]["cmdstan"] = (found := toolchain.existing()) and found.version
    record = strict(record)
    seed, values = study.sampling.seed, study.checked.values
    draws = {
        task: partial(
            lambda fit, own: data_tree(fit, values, generator_for(seed, "draws"), own), fit, outcomes.get(task, {})
        )
        for task, fit in findings.fits.items()
        if fit.parts and fit.hypothesis in findings.plan.listed and fit.hypothesis.model.parameters
    }
    return Outcome(
        record,
        draws,
        _programs(findings),
        partial(resolved_files, study),
        lambda: strict(list(prior_curves(study, record))),
    )


def _add_sequential(
    record: dict[str, Any], study: Study, sampler: Sampler | None, notify: Callable[[str], None]
) -> None:
    skipped: list[str] = []
    form, padding = growing(study, sampler)
    record["sequential"] = list(curve(sequential_points(study, skipped), padding, form, notify))
    if len(record["sequential"]) < 2 and skipped:
        raise StudyError(
            f"The study has no answer for any shorter prefix of its rows, as {skipped[-1]}",
            "Leave the sequential analysis out.",
        )
    if skipped:
        record["warnings"].append(
            f"The sequential analysis leaves out {len(skipped)} prefixes that have no answer, the last {skipped[-1]}"
        )


def _add_predictive(record: dict[str, Any], findings: Findings) -> dict[tuple[str, str], dict[str, Batch]]:
    """From the posterior of the backend that gave each headline."""
    record["predictive"] = []
    outcomes: dict[tuple[str, str], dict[str, Batch]] = {}
    for name, row in record["hypotheses"].items():
        if row["reliable"] and (fit := findings.fits[row["backend"], name]).parts:
            predictions = predict(findings.plan, fit)
            record["predictive"] += predictions.rows
            record["warnings"] += [note for note in predictions.notes if note not in record["warnings"]]
            outcomes |= dict.fromkeys((task for task in findings.fits if task[1] == name), predictions.outcomes)
    return outcomes


def _flag_curves(record: dict[str, Any]) -> None:
    for analysis in ("sensitivity", "sequential"):
        rows = [row for point in record.get(analysis, ()) for row in point["hypotheses"].values()]
        if reasons := [row["reason"] for row in rows if not row["reliable"]]:
            record["warnings"].append(
                f"{len(reasons)} values of the {analysis} analysis are unreliable, the first because {reasons[0]}."
            )
            record["exit_code"] = record["exit_code"] or 1


def _programs(findings: Findings) -> dict[str, str]:
    programs = {}
    for backend in dict.fromkeys(name for name, _ in findings.fits if name != REFERENCE):
        cells = {
            name: [part.cell for part in fit.cells] for (own, name), fit in findings.fits.items() if own == backend
        }
        stem = "".join(c if c.isalnum() else "_" for c in backend) + "_model"
        for number, source in enumerate(sources_by_hypothesis(backend, cells), 1):
            programs[f"{stem}{f'_{number}' * (number > 1)}{backend_named(backend).suffix}"] = source
    return programs
