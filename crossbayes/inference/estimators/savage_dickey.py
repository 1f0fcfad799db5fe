"""Savage-Dickey estimates, for the hypotheses in which the reference is nested or which are nested in it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crossbayes.backends.reference.densities import DENSITIES
from crossbayes.evidence.estimate import Estimate
from crossbayes.evidence.savage_dickey import kernel_density_ratio, savage_dickey
from crossbayes.inference.estimators.bridge import Sampler
from crossbayes.inference.fits import Fit
from crossbayes.inference.problem import Plan
from crossbayes.models.ir.coordinates import bounds_of
from crossbayes.models.ir.model import Hypothesis
from crossbayes.models.ir.program import Cell
from crossbayes.models.language.evaluate import batch_of, evaluate
from crossbayes.models.language.expressions import names_in


@dataclass(frozen=True)
class Ratio:
    """A log Bayes factor against the reference that comes from the draws of `alternative` alone."""

    backend: str
    method: str
    hypothesis: str
    alternative: str
    log_bf: Estimate


def ratios_from(plan: Plan, fit: Fit, sampler: Sampler, kernel_density: bool) -> Iterator[Ratio]:
    """Those that have this fit's hypothesis as the alternative."""
    reference, alternative = plan.listed[0], fit.hypothesis
    for null in plan.listed[1:] if alternative is reference else [reference] if alternative in plan.listed else []:
        # The alternative's draws have the parameters that the null leaves idle, so its density must have them too.
        stated = null if null.idle <= alternative.idle else null.as_stated
        if (ratio := _conditional_ordinate(plan, fit, stated, sampler)) is None:
            continue
        found = {"savage_dickey": ratio - plan.log_mass[alternative.name] + plan.log_mass[null.name]}
        if kernel_density and (smoothed := _kernel_density(plan, fit, stated)):
            found["savage_dickey_kde"] = smoothed
        for method, log_bf in found.items():
            if null is reference:
                yield Ratio(fit.backend, method, alternative.name, alternative.name, log_bf)
            else:
                yield Ratio(fit.backend, method, null.name, alternative.name, Estimate(0.0) - log_bf)


def _tested_elements(alternative: Hypothesis, null: Hypothesis) -> list[tuple[str, int]] | None:
    """The elements that only the null pins, if it is the alternative with more pins."""
    kept = all(
        null.pins.get(name, {}).get(i) == value for name, pins in alternative.pins.items() for i, value in pins.items()
    )
    if null.model != alternative.model or not kept:
        return None
    return [(name, i) for name, pins in null.pins.items() for i in pins if i not in alternative.pins.get(name, {})]


def _tested_coordinates(wide: Cell, narrow: Cell, alternative: Hypothesis, null: Hypothesis) -> list[int] | None:
    """The coordinates that the null's cell lacks, if the rest are the same ones with the same bounds."""
    if wide.leftover or narrow.leftover or wide.walled or narrow.walled:
        return None
    tested: list[int] = []
    for draw in wide.program.draws:
        own = range(wide.dimension)[wide.layout[draw.name]]
        if wide.program == narrow.program:
            kept = narrow.size_of(draw)
        elif any(
            each.bounds or each.prior.family == "Dirichlet" for each in (*wide.program.draws, *narrow.program.draws)
        ):
            return None
        else:  # a pin on a multivariate normal has a program of its own
            kept = sum(narrow.size_of(each) for each in narrow.program.draws if each.term == draw.term)
        if kept == 0:
            tested += own
            continue
        if kept < wide.size_of(draw):
            free = alternative.free_elements(draw.term.name)
            if len(free) != len(own):  # some elements of the vector have slots of their own
                return None
            tested += [axis for axis, i in zip(own, free, strict=True) if i in null.pins[draw.term.name]]
        given = [name for name in names_in(*bounds_of(draw)) if name in wide.inputs and wide.inputs[name].ndim == 0]
        if wide.program == narrow.program and any(wide.inputs[name] != narrow.inputs[name] for name in given):
            return None
    return tested


def _conditional_ordinate(plan: Plan, fit: Fit, null: Hypothesis, sampler: Sampler) -> Estimate | None:
    if len(fit.cells) != 1 or not _tested_elements(fit.hypothesis, null):
        return None
    wide = fit.cells[0]
    narrow = plan.cells(null, wide.form)
    if wide.posterior is None or len(narrow) != 1 or (narrow[0].states is not None and narrow[0].dimension):
        return None
    if not (tested := _tested_coordinates(wide.cell, narrow[0], fit.hypothesis, null)):
        return None
    estimate = savage_dickey(
        wide.model.evaluate, sampler.bind(narrow[0]).evaluate, wide.posterior.points, tested, wide.cell.cost
    )
    return estimate.flagged(wide.estimate.reason)


def _kernel_density(plan: Plan, fit: Fit, null: Hypothesis) -> Estimate | None:
    """For one tested number with a plain prior, as in the tutorials."""
    (name, position), *others = _tested_elements(fit.hypothesis, null) or []
    model, sample = null.model, fit.cells[0].sample
    prior = model.parameters[name].prior
    if (
        others
        or fit.hypothesis.region
        or not sample
        or prior.truncated
        or model.parameters[name].shape.dims
        or model.ancestors(prior.args)
    ):
        return None
    value = null.pins[name][position]
    batch = batch_of(plan.values)
    log_prior = DENSITIES[prior.family](np.array([value]), *(evaluate(arg, batch) for arg in prior.args))
    return kernel_density_ratio(sample.parameters[name].reshape(sample.chains, -1), value, float(log_prior[0]))
