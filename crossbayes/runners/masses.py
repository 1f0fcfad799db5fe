"""The prior mass of a region, and the prior probabilities of hypotheses."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from crossbayes.backends.reference.interpreter import Interpreter
from crossbayes.backends.reference.prior import draw_as_written, draw_in_cell, elements_of
from crossbayes.errors import StudyError
from crossbayes.evidence.diagnostics import weight_ess
from crossbayes.evidence.estimate import Estimate, log_sum, log_sum_exp, shares
from crossbayes.evidence.quadrature import integrate
from crossbayes.evidence.sobol import SobolReplicates
from crossbayes.models.evaluate import batch_of, evaluate
from crossbayes.models.expressions import Expr, Name, call
from crossbayes.models.passes.lower import lower, prior_of_event
from crossbayes.models.program import Cell
from crossbayes.models.spec import Array, Hypothesis, Model
from crossbayes.runners.survey import mass_out_of_reach, survey

_REPLICATES = 16
_GOAL = 1e-4


def log_prior_mass(hypothesis: Hypothesis, values: Mapping[str, Array], rng: np.random.Generator) -> Estimate:
    """Of the region, given the pins."""
    if hypothesis.region is None:
        return Estimate(0.0)
    prior = prior_of_event(hypothesis)
    cells = lower([prior], values)[prior.name]

    def counted() -> Estimate:
        return _average(
            lambda uniform: np.where(inside_as_written(prior, values, uniform), 0.0, -np.inf), _size(prior), rng
        )

    if any(cell.leftover for cell in cells):
        mass = counted()
    elif any(parameter.family.multivariate for parameter in prior.model.parameters.values()):
        parts = [_by_quadrature(cell, rng) for cell in cells]
        mass = log_sum([part or Estimate(0.0, math.inf, "it is beyond quadrature") for part in parts])
        mass = mass if mass.error < _GOAL else min(mass, counted(), key=_worth)
    else:
        mass = log_sum([_cell_mass(cell, rng) for cell in cells])
    if mass.value == -math.inf:
        cause = f"The region of {hypothesis.name}, {hypothesis.text}, has no prior mass, or too little to compute."
        raise StudyError(
            cause, "Check the direction of each inequality against the support of the priors.", hypothesis.at
        )
    return replace(mass, value=min(mass.value, 0.0))


def _size(hypothesis: Hypothesis) -> int:
    return sum(parameter.shape.size for parameter in hypothesis.model.parameters.values())


def inside_as_written(prior: Hypothesis, values: Mapping[str, Array], uniform: Array) -> Array:
    assert prior.region is not None
    return np.broadcast_to(
        evaluate(prior.region, batch_of(values) | draw_as_written(prior, values, uniform)), uniform.shape[1]
    )


def _cell_mass(cell: Cell, rng: np.random.Generator) -> Estimate:
    if cell.states is not None:
        return Estimate(log_sum_exp(Interpreter(cell).density(cell.states)))
    # Where the weight is the same everywhere, the tails included, it is a product of distribution functions.
    extreme = rng.uniform(size=(elements_of(cell), 256)) ** rng.choice([1, 8], (elements_of(cell), 256))
    log_weights = draw_in_cell(
        cell, np.clip(np.where(rng.integers(2, size=extreme.shape), extreme, 1 - extreme), 1e-12, 1 - 1e-12)
    )[1]
    if np.isfinite(log_weights).all() and np.ptp(log_weights) < 1e-13:
        return Estimate(float(log_weights[0]))
    found = _by_quadrature(cell, rng)
    if found and found.error < _GOAL / 100:
        return found
    averaged = _average(lambda uniform: draw_in_cell(cell, uniform)[1], elements_of(cell), rng)
    return min(found or averaged, averaged, key=_worth)


def _worth(estimate: Estimate) -> tuple[bool, float]:
    return not estimate.reliable, estimate.error


def _by_quadrature(cell: Cell, rng: np.random.Generator) -> Estimate | None:
    if cell.states is not None or cell.dimension > 4 or not (found := survey(cell, rng)).modes:
        return None
    estimate = integrate(Interpreter(cell).evaluate, found.modes, cell.cost, _GOAL, cell.program.smooth).estimate
    return estimate + Estimate(0.0, mass_out_of_reach(found))


def _average(log_weight: Callable[[Array], Array], dimension: int, rng: np.random.Generator) -> Estimate:
    sobol, log_weights = SobolReplicates(dimension, _REPLICATES, rng), np.zeros((_REPLICATES, 0))
    most = int(np.clip(2**19 // dimension, 2**9, 2**16))
    while True:
        more = [
            log_weight(points.T) for points in sobol.more(log_weights.shape[1] or min(2**12, 2 ** int(math.log2(most))))
        ]
        log_weights = np.hstack([log_weights, more])
        weights = shares(log_weights.ravel()).reshape(log_weights.shape)
        # Sobol points can agree exactly on a share that is only nearly right, so one point's worth is added.
        error = math.hypot(weights.sum(axis=1).std(ddof=1) * math.sqrt(_REPLICATES), weights.max())
        if (weights.any() and error < _GOAL) or 2 * log_weights.shape[1] > most:
            reason = "too few prior draws fall inside the region" if weight_ess(weights) < 200 else None
            return Estimate(log_sum_exp(log_weights.ravel()) - math.log(log_weights.size), error, reason)


def _pins_inform_parents(hypothesis: Hypothesis) -> bool:
    """Substituting a value is conditioning on it, unless a parent of its prior also matters in some other way."""
    model = hypothesis.model
    parents = model.ancestors(expr for name in hypothesis.pins for expr in model.parameters[name].expressions)
    rest = {
        name: entry
        for name, entry in model.definitions.items()
        if name not in hypothesis.pins or hypothesis.free_elements(name)
    }
    roots = [expr for dist in model.likelihoods.values() for expr in dist.expressions]
    roots += [] if hypothesis.region is None else [hypothesis.region]
    return not parents.isdisjoint(Model(rest, {}).ancestors(roots))


def as_event(hypothesis: Hypothesis) -> Hypothesis | None:
    """The hypothesis as a region of the unconstrained model, if it is one. A value of a finite prior counts."""
    model = hypothesis.model
    if not hypothesis.is_event or _pins_inform_parents(hypothesis):
        return None
    parts: list[Expr] = [] if hypothesis.region is None else [hypothesis.region]
    for name, pinned in hypothesis.pins.items():
        is_vector = model.parameters[name].shape.dims
        parts += [
            call("==", call("index", Name(name), i) if is_vector else Name(name), value) for i, value in pinned.items()
        ]
    return replace(hypothesis, pins={}, region=call("and", *parts))


def is_partition(
    events: Sequence[Hypothesis], masses: Sequence[Estimate], values: Mapping[str, Array], rng: np.random.Generator
) -> bool:
    """Whether the regions' masses add up to one, and each draw from the prior lies in exactly one of them."""
    total = log_sum(masses)
    if len(events) < 2 or abs(total.value) > 6 * total.error + 1e-9:
        return False
    regions = [event.region for event in events if event.region is not None]
    prior = prior_of_event(replace(events[0], region=call("or", *regions)))
    batch = batch_of(values) | draw_as_written(prior, values, rng.uniform(size=(_size(prior), 4096)))
    return bool(np.mean(sum(evaluate(region, batch).astype(int) for region in regions) == 1) > 0.999)
