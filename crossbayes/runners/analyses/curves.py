"""Bayes factors at many points, each by the cheapest reliable method."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from crossbayes.crosscheck.density import check_density, points_to_test
from crossbayes.errors import BackendError, StudyError
from crossbayes.evidence.estimate import Estimate
from crossbayes.inference.estimators.bridge import Sampler, by_sampler
from crossbayes.inference.estimators.quadrature import by_reference
from crossbayes.inference.fits import Fit
from crossbayes.inference.problem import Form, Plan
from crossbayes.models.checker.check import check_model
from crossbayes.models.ir.model import Hypothesis
from crossbayes.studies.load import Study, with_constants

_QUICKEST_FIRST = ("stan", "numpyro")  # NumPyro is quicker, but may have to compile for each point

type Point = tuple[dict[str, float], Study]


def quickest(samplers: Collection[str], first: tuple[str, ...] = _QUICKEST_FIRST) -> str | None:
    return next((name for name in (*first, *samplers) if name in samplers), None)


def sensitivity_points(study: Study) -> Iterator[Point]:
    grid = study.analyses.sensitivity
    for values in product(*grid.values()):
        at = dict(zip(grid, values, strict=True))
        written = with_constants(study.source.written, at)
        try:
            checked = check_model(written, study.data.values)
        except StudyError as error:
            where = ", ".join(f"{name} = {value:g}" for name, value in at.items())
            raise StudyError(f"In the sensitivity analysis at {where}: {error.cause}", error.cure, error.at) from None
        yield at, replace(study, source=replace(study.source, written=written), checked=checked)


def curve(
    points: Iterable[Point], sampler: Sampler | None, form: Form, notify: Callable[[str], None]
) -> Iterator[dict[str, Any]]:
    for at, study in points:
        notify(", ".join(f"{name} = {value:g}" for name, value in at.items()))
        plan = Plan(study, form)
        plan.evidence_only = True
        found = {hypothesis.name: cheapest_fit(plan, hypothesis, sampler) for hypothesis in plan.listed}
        reference, rows = next(iter(found.values()))[0], dict[str, dict[str, Any]]()
        for name, (evidence, fit) in found.items():
            log_bf = evidence - reference if rows else Estimate(0.0, 0.0, evidence.reason)
            rows[name] = {"log_bf": log_bf.value, "error": log_bf.stated_error}
            rows[name] |= {"backend": fit and fit.backend, "method": fit and fit.method}
            rows[name] |= {"reliable": log_bf.reliable} | ({} if log_bf.reliable else {"reason": log_bf.reason})
        yield {"at": at, "hypotheses": rows}


def cheapest_fit(
    plan: Plan, hypothesis: Hypothesis, sampler: Sampler | None, quadrature: bool = True
) -> tuple[Estimate, Fit | None]:
    """The log evidence, and the fit that gave it."""
    fit = by_reference(plan, hypothesis, alone=sampler is None) if quadrature else None
    if sampler and not (fit and fit.integral.reliable):
        try:
            fit = by_sampler(plan, hypothesis, sampler)
        except BackendError as error:
            return Estimate(np.nan, np.inf, f"{sampler.name} could not run: {error.cause}"), None
    if fit is None:
        return Estimate(np.nan, np.inf, "it is beyond quadrature, and no sampler is available"), None
    fit, fault = _density_checked(plan, fit)
    return (fit.integral - plan.log_mass[hypothesis.name]).flagged(fault), fit


def _density_checked(plan: Plan, fit: Fit) -> tuple[Fit, str | None]:
    """The program that was integrated, collapsed or padded as it may be, against the model as written."""
    rng, roundings = np.random.default_rng(0), [0.0] * len(fit.cells)
    for index, part in enumerate(fit.cells):
        if part.cell.states is not None:
            points = part.cell.states[:64]
        elif len((found := plan.survey(fit.hypothesis, index, part.form)).scattered):
            points = points_to_test(found.near_posterior(4, rng), rng, 4)
        else:
            continue
        check, roundings[index] = check_density(fit.backend, part.model, part.cell, fit.hypothesis, plan.values, points)
        if not check.passed:
            return fit, f"the density of {fit.backend} differs from the model as written"
    return fit.with_rounding(roundings), None
