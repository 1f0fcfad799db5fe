"""The record of a run: the JSON document that docs/results.md describes."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from crossbayes.backends.registry import REFERENCE
from crossbayes.crosscheck.checks import Check
from crossbayes.errors import listing
from crossbayes.inference.estimators.quadrature import BEYOND_QUADRATURE
from crossbayes.models.language.labels import Labels
from crossbayes.results.bayes_factors import Headline
from crossbayes.results.store import FORMAT
from crossbayes.results.strict_json import strict
from crossbayes.results.summaries import MOST_DERIVED_ELEMENTS, reported
from crossbayes.runners.run.job import Findings
from crossbayes.studies.load import Study


def agreement_record(checks: list[Check]) -> dict[str, Any]:
    return {"passed": all(check.passed for check in checks), "checks": [asdict(check) for check in checks]}


def failure_record(findings: Findings) -> dict[str, str]:
    return {backend: str(error) for backend, error in findings.failures.items()}


def record_of(findings: Findings) -> dict[str, Any]:
    study, headline = findings.plan.study, Headline(findings)
    hypotheses, agreement, failures = headline.hypotheses(), agreement_record(findings.checks), failure_record(findings)
    beyond = [name for name in hypotheses if REFERENCE in study.backends and (REFERENCE, name) not in findings.fits]
    notes = list(_warnings(findings, hypotheses, beyond))
    if beyond and study.backends == (REFERENCE,):
        failures[REFERENCE] = f"{notes[0]}\nAdd a sampler: --backends stan,reference."
    sound = agreement["passed"] and all(row["reliable"] for row in hypotheses.values())
    record = {
        "format": FORMAT,
        "study": study.name,
        "exit_code": 3 if failures else 0 if sound else 1,
        "reference": headline.reference,
        "hypotheses": hypotheses,
        "families": headline.families(),
        "estimates": list(headline.estimates()),
        "posterior": [row for work in findings.work.values() for row in work.posterior],
        "finite": [row for work in findings.work.values() for row in work.finite],
        "agreement": agreement | {"repeated": [{"backend": b, "hypothesis": h} for b, h in findings.repeated]},
        "sampling": list(_sampling(findings)),
        **study_record(study),
        "failures": failures,
        "warnings": [*study.warnings, *notes],
        "seconds": findings.seconds,
    }
    return strict(record)


def study_record(study: Study) -> dict[str, Any]:
    values, written, origins = study.checked.values, study.source.written, study.data.origins
    return {
        "constants": {name: values[name].tolist() for name in written.constants},
        "prepared": {name: float(values[name]) for name in written.prepared if values[name].ndim == 0},
        "data": {
            "tables": study.data.tables,
            "variables": {
                name: _described(x) | ({"origin": origins[name]} if name in origins else {})
                for name, x in study.data.values.items()
            },
        },
        "settings": {
            "backends": study.backends,
            "precision": study.precision,
            **dict(study.sampling),
            "interval": dict(study.interval),
        },
    }


def _described(variable: Any) -> dict[str, Any]:
    if isinstance(variable, Labels):
        counts = dict(zip(variable.levels, np.bincount(variable.positions).tolist(), strict=True))
        return {"n": len(variable.positions), "mean": None, "sd": None, "labels": counts}
    by_column = variable.reshape(len(variable) if variable.ndim else 1, *variable.shape[1:])
    sd = by_column.std(axis=0, ddof=1).tolist() if len(by_column) > 1 else None
    return {"n": len(by_column), "mean": by_column.mean(axis=0).tolist(), "sd": sd}


def _sampling(findings: Findings) -> Iterator[dict[str, Any]]:
    for (backend, hypothesis), fit in findings.fits.items():
        if chains := [part.chains for part in fit.cells if part.chains]:
            yield {
                "backend": backend,
                "hypothesis": hypothesis,
                "draws": sum(each.diverging.size for each in chains),
                "warm_up": sorted({part.settings.tune for part in fit.cells if part.settings}),
                "draws_a_chain": sorted({each.diverging.shape[1] for each in chains}),
                "divergences": sum(int(each.diverging.sum()) for each in chains),
                "gradients": sum(int(each.steps.sum()) for each in chains),
                "remedies": sorted({remedy for part in fit.cells for remedy in part.remedies}),
                "noncentred": any(part.form.noncentred for part in fit.cells),
            }


def _warnings(findings: Findings, hypotheses: dict[str, dict[str, Any]], beyond: list[str]) -> Iterator[str]:
    study, (reference, first) = findings.plan.study, next(iter(hypotheses.items()))
    if beyond:
        yield f"For {listing(beyond)}, the reference checks densities only: {BEYOND_QUADRATURE}"
    if first["log_evidence"] == -math.inf:
        yield (
            f"The data rule out the reference, {reference}, so a Bayes factor against it is "
            "infinite, or undefined if both are ruled out."
        )
    for name, row in hypotheses.items():
        if not row["reliable"]:
            yield f"{name} is unreliable: {row['reason']}."
        elif row["log_evidence_error"] > study.precision:
            yield (
                f"The log evidence of {name} has an error of {row['log_evidence_error']:.2g}, above "
                f"the precision of {study.precision:g}."
            )
    for (backend, name), fit in findings.fits.items():
        if name in hypotheses and hypotheses[name]["reliable"] and not fit.integral.reliable:
            yield f"{backend}'s estimate for {name} was left out: {fit.integral.reason}."
    long = {name for h in findings.plan.listed for name in h.model.definitions.keys() - h.idle - set(reported(h))}
    if long:
        yield f"{listing(sorted(long))} has more than {MOST_DERIVED_ELEMENTS:,} elements and is not summarised."
