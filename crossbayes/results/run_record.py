"""Writes the record of a run, from which all that a user sees is made."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, cast

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.registry import REFERENCE
from crossbayes.backends.versions import versions_for
from crossbayes.crosscheck.checks import Check
from crossbayes.crosscheck.ports import sizes_of
from crossbayes.errors import listing
from crossbayes.inference.estimators.quadrature import BEYOND_QUADRATURE
from crossbayes.inference.hand_written.improper import names_of
from crossbayes.inference.hand_written.problems import ProgramProblem
from crossbayes.models.language.labels import Labels
from crossbayes.results.bayes_factors import Headline
from crossbayes.results.inclusion import inclusion_rows
from crossbayes.results.outcome import Outcome
from crossbayes.results.records.common import FORMAT, CheckRow, SamplingSettings, Versions, real
from crossbayes.results.records.run import (
    DataSummary,
    FormulaReading,
    HypothesisRow,
    RunRecord,
    SamplingRow,
    VariableSummary,
)
from crossbayes.results.strict_json import strict
from crossbayes.results.summaries import MOST_DERIVED_ELEMENTS, reported
from crossbayes.studies.load import Study
from crossbayes.studies.resolved import model_record, used_entries
from crossbayes.studies.tables.rows import Data

if TYPE_CHECKING:
    from crossbayes.studies.formulas import ExpandedFormula

_MOST_DOUBTS = 5


def check_rows(checks: list[Check]) -> list[CheckRow]:
    return [cast(CheckRow, strict(asdict(check))) for check in checks]


def sampling_settings(study: Study) -> SamplingSettings:
    return cast(
        SamplingSettings, {"backends": list(study.backends), "precision": study.precision, **dict(study.sampling)}
    )


def record_of(outcome: Outcome) -> RunRecord:
    study, headline = outcome.inquiry.study, Headline(outcome)
    hypotheses, passed = headline.hypotheses(), all(check.passed for check in outcome.checks)
    for name, problem in outcome.inquiry.problems.items():
        if isinstance(problem, ProgramProblem):
            _add_prior(hypotheses[name], problem)
    failures = {backend: str(error) for backend, error in outcome.failures.items()}
    served = {each.hypothesis for each in outcome.findings if each.backend == REFERENCE}
    beyond = [name for name in hypotheses if REFERENCE in study.backends and name not in served]
    notes = list(_warnings(outcome, hypotheses, beyond))
    if beyond and study.backends == (REFERENCE,):
        failures[REFERENCE] = f"{notes[0]}\nAdd a sampler: --backends stan,reference."
    sound = passed and all(row["reliable"] for row in hypotheses.values())
    values, written = study.checked.values, study.source.written
    record: RunRecord = {
        "format": FORMAT,
        "study": study.name,
        "exit_code": 3 if failures else 0 if sound else 1,
        "reference": headline.denominator,
        "hypotheses": hypotheses,
        "families": headline.families() | inclusion_rows(study, headline.log_evidence),
        "estimates": list(headline.estimates()),
        "posterior": outcome.posterior,
        "finite": outcome.finite,
        "agreement": {
            "passed": passed,
            "checks": check_rows(outcome.checks),
            "repeated": [{"backend": backend, "hypothesis": name} for backend, name in outcome.repeated],
        },
        "sampling": list(_sampling(outcome)),
        "constants": {name: values[name].tolist() for name in written.constants},
        "prepared": {name: float(values[name]) for name in written.prepared if values[name].ndim == 0},
        "data": data_summary(study.data),
        "settings": {
            **sampling_settings(study),
            "interval": {"kind": study.interval.kind, "prob": study.interval.prob},
        },
        "failures": failures,
        "warnings": [*study.warnings, *notes],
        "seconds": outcome.seconds,
        "model": model_record(study),
        "used": used_entries(study),
        "versions": _versions(study),
    }
    if (space := study.space) and hypotheses.keys() >= space.positions.keys():
        known = [name for name in space.names if hypotheses[name]["posterior_probability"] is not None]
        best = max(known, key=lambda name: real(hypotheses[name]["posterior_probability"]), default=None)
        record["space"] = {"compare": space.compare, "models": len(space), "best": best}
        from crossbayes.results.averaging import effect_rows  # only a space loads the formulas' parser

        record["effects"] = list(effect_rows(headline))
    if study.formula:
        record["formula"] = _reading(study.formula)
    return strict(record)


def _reading(formula: ExpandedFormula) -> FormulaReading:
    stated, expansion = formula.origin.stated, formula.expansion
    written, groups = stated.formula, {each.name for own in stated.formula.random for each in own.group}
    fixed = {each.name for term in written.fixed for each in term}
    reading: FormulaReading = {
        "formula": written.text,
        "family": stated.family,
        "keep": stated.kept_names,
        "columns": dict.fromkeys((each.name for each in written.responses), "response"),
        "groups": [":".join(each.name for each in own.group) for own in written.random],
        "levels": {name: len(labels.levels) for name, labels in expansion.factors.items()},
        "unit": expansion.response.family.unit.format(expansion.response.name),
        "own_priors": {name: text for name, (text, _) in stated.priors.items()},
    }
    reading["columns"] |= {name: "group" if name in groups - fixed else "factor" for name in expansion.factors}
    reading["columns"] |= {each.name: "covariate" for each in expansion.covariates}
    return reading


def _add_prior(row: HypothesisRow, problem: ProgramProblem) -> None:
    """Of the first port, since each writes its prior in its own way."""
    mass = next(iter(problem.ports.values())).mass
    row["log_prior_mass"] = mass.log_mass.value if mass.log_mass.reliable else None
    row["log_prior_mass_error"], row["improper"] = mass.log_mass.stated_error, names_of(mass.improper)


def _versions(study: Study) -> Versions:
    found = versions_for(study.backends)
    if "stan" in study.backends:
        from crossbayes.backends.stan.toolchain import installed_version

        found["cmdstan"] = installed_version()
    return found


def data_summary(data: Data) -> DataSummary:
    variables = {name: _described(value) for name, value in data.values.items()}
    for name in variables.keys() & data.origins.keys():
        variables[name]["origin"] = data.origins[name]
    return {"tables": data.tables, "variables": variables}


def _described(variable: Array | Labels) -> VariableSummary:
    if isinstance(variable, Labels):
        counts = dict(zip(variable.levels, np.bincount(variable.positions).tolist(), strict=True))
        return {"n": len(variable.positions), "mean": None, "sd": None, "labels": counts}
    if variable.ndim > 2 or not (variable.size and np.isfinite(variable).all()):  # only a program takes such data
        return {"n": len(np.atleast_1d(variable)), "mean": None, "sd": None}
    by_column = variable.reshape(len(variable) if variable.ndim else 1, *variable.shape[1:])
    sd = by_column.std(axis=0, ddof=1).tolist() if len(by_column) > 1 else None
    return {"n": len(by_column), "mean": by_column.mean(axis=0).tolist(), "sd": sd}


def _sampling(outcome: Outcome) -> Iterator[SamplingRow]:
    for fit in (each.fit for each in outcome.findings if each.fit):
        if chains := [part.chains for part in fit.cells if part.chains]:
            yield {
                "backend": fit.backend,
                "hypothesis": fit.hypothesis.name,
                "draws": sum(each.diverging.size for each in chains),
                "warm_up": sorted({each.recipe.settings.tune for each in fit.cells if each.recipe}),
                "draws_a_chain": sorted({each.diverging.shape[1] for each in chains}),
                "divergences": sum(int(each.diverging.sum()) for each in chains),
                "gradients": sum(int(each.steps.sum()) for each in chains),
                "remedies": fit.remedies,
                "noncentred": any(each.part.form.noncentred for each in fit.cells),
            }


def _warnings(outcome: Outcome, hypotheses: dict[str, HypothesisRow], beyond: list[str]) -> Iterator[str]:
    study, (reference, first) = outcome.inquiry.study, next(iter(hypotheses.items()))
    if beyond:
        yield f"For {listing(beyond)}, the reference checks densities only: {BEYOND_QUADRATURE}"
    if first["log_evidence"] == -math.inf:
        yield (
            f"The data rule out the reference, {reference}, so a Bayes factor against it is "
            "infinite, or undefined if both are ruled out."
        )
    doubts = []
    for name, row in hypotheses.items():
        if not row["reliable"]:
            doubts.append(f"{name} is unreliable: {row['reason']}.")
        elif real(row["log_evidence_error"]) > study.precision:
            doubts.append(
                f"The log evidence of {name} has an error of {row['log_evidence_error']:.2g}, above "
                f"the precision of {study.precision:g}."
            )
    if study.space and len(doubts) > _MOST_DOUBTS:
        doubts[_MOST_DOUBTS:] = [f"{len(doubts) - _MOST_DOUBTS:,} more models are unreliable or miss the precision."]
    yield from doubts
    for each in (each for each in outcome.findings if each.hypothesis in hypotheses and not each.against):
        if hypotheses[each.hypothesis]["reliable"] and not each.integral.reliable:
            yield f"{each.backend}'s estimate for {each.hypothesis} was left out: {each.integral.reason}."
    for name, problem in outcome.inquiry.problems.items():
        sizes = [sizes_of(port) for port in problem.ports.values()] if isinstance(problem, ProgramProblem) else []
        if any(each != sizes[0] for each in sizes):
            yield f"The ports of {name} have different parameters, so not all their densities could be compared."
    long = {
        name
        for h in outcome.inquiry.listed
        for name in (h.model.definitions.keys() & h.model.written_order) - h.idle - set(reported(h))
        if name not in h.model.parameters  # a latent class has its tables
    }
    if long:
        yield f"{listing(sorted(long))} has more than {MOST_DERIVED_ELEMENTS:,} elements and is not summarised."
