"""A whole run: the main job, then the analyses, gathered into what can be shown and stored."""

from collections.abc import Callable
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from crossbayes.arrays import Batch
from crossbayes.backends.processes.engines import Engine, Progress, Samplers
from crossbayes.backends.protocol import Notify
from crossbayes.backends.registry import REFERENCE, backend_named, sources_by_hypothesis
from crossbayes.errors import StudyError
from crossbayes.inference.fits import Fit
from crossbayes.inference.inquiry import UNLISTED
from crossbayes.inference.seeds import generator_for
from crossbayes.models import limits
from crossbayes.models.passes.draft import Form
from crossbayes.results.draws import data_tree
from crossbayes.results.outcome import Outcome
from crossbayes.results.prior_curves import prior_curves
from crossbayes.results.records.common import real
from crossbayes.results.records.run import CURVES, RunRecord
from crossbayes.results.run_record import record_of
from crossbayes.results.store import Contents
from crossbayes.results.strict_json import strict
from crossbayes.runners.analyses.curves import curve, quickest, sensitivity_points
from crossbayes.runners.analyses.predictive import predict
from crossbayes.runners.analyses.sequential import growing, sequential_points
from crossbayes.runners.run.job import Job, Options, inquiry_of
from crossbayes.studies.arrival import arrivals
from crossbayes.studies.load import Study
from crossbayes.studies.resolved import resolved_files, stored_name

_FOLLOWED_MODELS = 20


def run_study(
    study: Study,
    samplers: Samplers,
    progress: Progress,
    kernel_density: bool,
    first_answer: Callable[[RunRecord], None] | None = None,
) -> Contents[RunRecord]:
    # A bad point of a curve is refused before any work.
    swept = list(sensitivity_points(study)) if study.analyses.sensitivity else []
    if study.analyses.sequential:
        arrivals(study)
    tell = (lambda outcome: first_answer(record_of(outcome))) if first_answer else None
    outcome = Job(
        inquiry_of(study, samplers), samplers, Options(kernel_density=kernel_density, first_answer=tell)
    ).run()
    study, record = outcome.inquiry.study, record_of(outcome)
    unfit = {*outcome.failures, *(name for check in outcome.checks for name in check.blamed)}
    sampler = samplers.engines.get(quickest([name for name in samplers.engines if name not in unfit]) or "")
    with threadpool_limits(1):
        if swept:
            record["sensitivity"] = strict(
                list(curve(swept, sampler, Form(), partial(progress, "sensitivity"), _followed(record)))
            )
        if study.analyses.sequential:
            _add_sequential(record, study, sampler, partial(progress, "sequential"))
        if study.formula and study.formula.origin.file.post_hoc:
            _add_post_hoc(record, study, sampler, partial(progress, "post hoc"))
        predicted = _add_predictive(record, outcome) if study.analyses.predictive else {}
    _flag_curves(record)

    def tree(fit: Fit) -> Any:
        rng = generator_for(study.sampling.seed, "draws")
        return data_tree(fit, study.checked.values, rng, predicted.get(fit.hypothesis.name, {}))

    draws = {
        assignment: partial(tree, fit)
        for assignment, fit in outcome.fits.items()
        if fit.posteriors and fit.hypothesis.name != UNLISTED and fit.hypothesis.model.parameters
    }
    files, programs = partial(resolved_files, study), _programs(outcome)
    return Contents("run", record, draws, programs, files, lambda: strict(list(prior_curves(study, record))))


def _followed(record: RunRecord) -> list[str]:
    """The hypotheses that a curve keeps. Of a large space those are the null, the best few and the full model."""
    rows, count = record["hypotheses"], record["space"]["models"] if "space" in record else 0
    models = list(rows)[:count]
    if count <= limits.HYPOTHESES:
        return list(rows)
    best = sorted(models, key=lambda name: -real(rows[name]["posterior_probability"] or 0))[:_FOLLOWED_MODELS]
    return list(dict.fromkeys([models[0], *best, *list(rows)[count - 1 :]]))


def _add_sequential(record: RunRecord, study: Study, sampler: Engine | None, notify: Notify) -> None:
    skipped: list[str] = []
    form, padding = growing(study, sampler)
    record["sequential"] = strict(
        list(curve(sequential_points(study, skipped), padding, form, notify, _followed(record)))
    )
    if len(record["sequential"]) < 2 and skipped:
        cause = f"The study has no answer for any shorter prefix of its rows, as {skipped[-1]}"
        raise StudyError(cause, "Leave the sequential analysis out.")
    if skipped:
        record["warnings"].append(
            f"The sequential analysis leaves out {len(skipped)} prefixes that have no answer, the last {skipped[-1]}"
        )


def _add_post_hoc(record: RunRecord, study: Study, sampler: Engine | None, notify: Notify) -> None:
    from crossbayes.runners.analyses.post_hoc import post_hoc_rows  # only a formula loads their parser

    record["post_hoc"] = strict(list(post_hoc_rows(study, sampler, notify, record["warnings"])))
    if reasons := [row["reason"] for row in record["post_hoc"] if not row["reliable"]]:
        record["warnings"].append(
            f"{len(reasons)} of the post hoc comparisons cannot be relied on, the first because {reasons[0]}."
        )


def _add_predictive(record: RunRecord, outcome: Outcome) -> dict[str, dict[str, Batch]]:
    """From the posterior of the backend that gave each headline. Returns the outcomes that were drawn."""
    record["predictive"], predicted = [], {}
    for name, row in record["hypotheses"].items():
        if row["reliable"] and (fit := outcome.fits.get((str(row["backend"]), name))) and fit.posteriors:
            predictions = predict(outcome.inquiry.study, fit)
            record["predictive"] += strict(predictions.rows)
            record["warnings"] += [note for note in predictions.notes if note not in record["warnings"]]
            predicted[name] = predictions.outcomes
    return predicted


def _flag_curves(record: RunRecord) -> None:
    for analysis in CURVES:
        rows = [row for point in record.get(analysis) or [] for row in point["hypotheses"].values()]
        if reasons := [row["reason"] for row in rows if not row["reliable"]]:
            record["warnings"].append(
                f"{len(reasons)} values of the {analysis} analysis are unreliable, the first because {reasons[0]}."
            )
            record["exit_code"] = record["exit_code"] or 1


def _programs(outcome: Outcome) -> dict[str, str]:
    if ports := outcome.inquiry.study.ports:
        return {stored_name(port, ports): port.source for port in ports}
    programs = {}
    for backend in dict.fromkeys(name for name, _ in outcome.fits if name != REFERENCE):
        cells = {name: [part.cell for part in fit.cells] for (own, name), fit in outcome.fits.items() if own == backend}
        stem = "".join(c if c.isalnum() else "_" for c in backend) + "_model"
        for number, source in enumerate(sources_by_hypothesis(backend, cells), 1):
            programs[f"{stem}{f'_{number}' if number > 1 else ''}{backend_named(backend).suffix}"] = source
    return programs
