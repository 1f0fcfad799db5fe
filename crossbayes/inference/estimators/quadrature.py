"""Evidence without a sampler: a sum over finite states, or the reference's quadrature."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from crossbayes.backends.protocol import Model
from crossbayes.backends.reference.interpreter import Interpreter
from crossbayes.backends.registry import REFERENCE
from crossbayes.evidence.estimate import Estimate, log_sum_exp, shares
from crossbayes.evidence.quadrature.integrate import (
    GOAL,
    MOST_DIMENSIONS,
    Integrand,
    Rule,
    can_nest,
    integrate,
    is_affordable,
)
from crossbayes.inference.fits import CellFit, Fit, Sample
from crossbayes.inference.problem import Form, Plan
from crossbayes.inference.search.survey import Survey
from crossbayes.models.ir.coordinates import parameters_of
from crossbayes.models.ir.model import Array, Hypothesis
from crossbayes.models.ir.program import Cell

_COLLAPSE_FROM_ROWS = 6
BEYOND_QUADRATURE = (
    f"quadrature needs at most {MOST_DIMENSIONS} continuous parameters, a mode, a "
    "density that is not too costly, and a "
    "region that can be written as bounds."
)


def sample_at(model: Model, cell: Cell, points: Array, weights: Array, chains: int = 0) -> Sample:
    return Sample(parameters_of(cell, model.values(points), len(points)), weights, chains)


def enumerated(model: Model, cell: Cell, form: Form) -> CellFit:
    assert cell.states is not None
    log_density = model.evaluate(cell.states)
    estimate = Estimate(log_sum_exp(log_density))
    sample = sample_at(model, cell, cell.states, shares(log_density)) if estimate.value > -math.inf else None
    return CellFit(cell, form, model, "enumeration" if cell.dimension else "direct", estimate, sample)


def ruled_out(model: Model, found: Survey, form: Form) -> CellFit:
    """Away from walls, a density of these families is zero everywhere or nowhere."""
    cell = found.cell
    reason = "no parameter value was found under which the data are possible" if cell.walled else None
    if np.isfinite(model.evaluate(np.linspace(-1, 1, 5)[:, None] * np.ones(cell.dimension))).any():
        reason = "the reference finds the data impossible, but this backend does not"
    return CellFit(cell, form, model, "direct", Estimate(-math.inf, 0.0, reason))


def reference_form() -> Form:
    return Form(collapse_from=_COLLAPSE_FROM_ROWS)


def interpreter(cell: Cell) -> Model:
    return cast(Model, Interpreter(cell))


def within_quadrature(plan: Plan, hypothesis: Hypothesis, alone: bool) -> bool:
    """Beside samplers, a costly integral is not worth the wait."""
    cells = plan.cells(hypothesis, reference_form())
    return all(
        not (cell.leftover or cell.walled)
        and is_affordable(cell.dimension, cell.cost * (1 if alone else 10 * len(cells)))
        for cell in cells
        if cell.states is None
    )


def by_reference(plan: Plan, hypothesis: Hypothesis, alone: bool) -> Fit | None:
    """None if the hypothesis is beyond quadrature."""
    if not within_quadrature(plan, hypothesis, alone):
        return None
    form, fits = reference_form(), []
    for index, cell in enumerate(plan.cells(hypothesis, form)):
        fit = enumerated(interpreter(cell), cell, form) if cell.states is not None else _best(plan, hypothesis, index)
        if fit is None:
            return None
        fits.append(fit)
    return Fit(REFERENCE, hypothesis, fits)


def _best(plan: Plan, hypothesis: Hypothesis, index: int) -> CellFit | None:
    """A hierarchy that defeats the grids as written seldom does so non-centred, which is quicker than nesting."""
    form = reference_form()
    other = plan.other_form(hypothesis, index, form)
    surveys = {form: plan.survey(hypothesis, index, form)}
    if not len(surveys[form].scattered):
        return ruled_out(interpreter(surveys[form].cell), surveys[form], form)

    def attempts() -> Iterator[tuple[Form, bool]]:
        proper, cell = not plan.impropriety(hypothesis, index), surveys[form].cell
        if other:
            yield from [(form, False)] if surveys[form].has_peak else []
            surveys[other] = plan.survey(hypothesis, index, other)
            yield from [(other, False)] if surveys[other].has_peak else []
        if not other or (proper and can_nest(cell.dimension, cell.cost)):
            # Many modes are the sign of a ridge, which nesting follows only at a price.
            ranked = sorted(surveys, key=lambda each: (not surveys[each].has_peak, len(surveys[each].modes)))
            yield from ((each, proper) for each in ranked if surveys[each].modes)

    fits = []
    for each, patient in attempts():
        fits.append(_integrated(plan, hypothesis, index, each, patient))
        if fits[-1].estimate.reliable and (patient or fits[-1].estimate.error < plan.study.precision / 10):
            break
    return min(fits[::-1], key=lambda fit: (not fit.estimate.reliable, fit.estimate.error), default=None)


def _integrated(plan: Plan, hypothesis: Hypothesis, index: int, form: Form, patient: bool) -> CellFit:
    found, precision = plan.survey(hypothesis, index, form), plan.study.precision
    cell, model = found.cell, interpreter(found.cell)
    goal = precision / 10 if plan.evidence_only else GOAL
    marks = [found.terrain.marks(axis, np.zeros(1, dtype=int))[0] for axis in range(cell.dimension)]
    integrand = Integrand(model.evaluate, cell.cost, marks, Interpreter(cell).with_factors)
    integral = integrate(integrand, found.modes, precision, goal, patient)
    fit = CellFit(cell, form, model, "quadrature", plan.qualified(integral.estimate, hypothesis, index, form))
    if plan.evidence_only:
        return fit

    def nodes(rule: Rule) -> Sample:
        matters = rule.weights > 1e-16
        return sample_at(model, cell, rule.points[matters], rule.weights[matters])

    last = nodes(integral.rule)
    rules = last, last if integral.coarser is integral.rule else nodes(integral.coarser)
    return replace(fit, sample=nodes(integral.spread()), rules=rules)
