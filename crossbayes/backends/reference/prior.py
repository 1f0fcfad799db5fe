"""Draws from priors, by inverting distribution functions, so that any uniform points will do."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import gammaincinv, ndtri

from crossbayes.backends.reference.densities import DENSITIES
from crossbayes.backends.reference.tails import TAILS, quantile
from crossbayes.models.ir.coordinates import between, bounds_of, steps_for_parameters
from crossbayes.models.ir.finite_states import possible_values
from crossbayes.models.ir.model import Array, Deterministic, Hypothesis, Parameter
from crossbayes.models.ir.program import Cell, Define, Draw
from crossbayes.models.language.evaluate import OPERATIONS, Batch, batch_of, evaluate
from crossbayes.models.language.expressions import Distribution
from crossbayes.models.language.families import support_of


def continuous_draw(dist: Distribution, args: list[Array], lower: Array, upper: Array, uniform: Array) -> Array:
    """For an improper prior, merely points of many sizes."""
    if dist.family == "Dirichlet":
        gammas = np.maximum(gammaincinv(args[0], uniform), 1e-300)
        return gammas / gammas.sum(axis=0)
    if dist.family == "MultivariateNormal":
        return args[0] + OPERATIONS["@"](OPERATIONS["cholesky"](args[1]), ndtri(uniform))
    if dist.family in TAILS:
        return quantile(dist.family, args, lower, upper, uniform)
    free = 2 * ndtri(uniform)
    return between(np.sinh(free) if np.isinf(lower).all() and np.isinf(upper).all() else free, lower, upper)[0]


def draw_in_cell(cell: Cell, uniform: Array) -> Batch:
    """Each draw from its prior between its bounds, given one row of uniforms for each element."""
    batch, used = batch_of(cell.inputs), 0
    with np.errstate(all="ignore"):
        for step in steps_for_parameters(cell.program):
            if isinstance(step, Define):
                batch[step.name] = evaluate(step.expr, batch)
            elif isinstance(step, Draw):
                args, (lower, upper) = (
                    [evaluate(e, batch) for e in each] for each in (step.prior.args, bounds_of(step))
                )
                own, used = uniform[used : used + cell.size_of(step)], used + cell.size_of(step)
                value = continuous_draw(step.prior, args, lower, upper, own) if len(own) else own
                batch[step.name] = value if step.size is not None else value[0]
    return {draw.name: batch[draw.name] for draw in cell.program.draws}


def elements_of(cell: Cell) -> int:
    return sum(cell.size_of(draw) for draw in cell.program.draws)


def draw_as_written(hypothesis: Hypothesis, values: Mapping[str, Array], uniform: Array) -> Batch:
    """The model's definitions under its prior, with the pins but not the region; one row of uniforms an element."""
    model, batch, rows = hypothesis.model, batch_of(values), iter(uniform)
    with np.errstate(all="ignore"):
        for name, entry in model.definitions.items():
            if isinstance(entry, Deterministic):
                batch[name] = evaluate(entry.expr, batch)
                continue
            own = np.array([next(rows) for _ in range(entry.shape.size)])
            value = (
                np.array(list(_finite(entry, batch, values, own)))
                if entry.family.finite
                else _pinned_draw(entry, hypothesis, batch, own)
            )
            for position, number in hypothesis.pins.get(name, {}).items():
                value[position] = number
            batch[name] = value if entry.shape.dims else value[0]
    return {name: batch[name] for name in model.definitions}


def _pinned_draw(parameter: Parameter, hypothesis: Hypothesis, batch: Batch, uniform: Array) -> Array:
    """A draw whose free elements follow their distribution given the pinned ones."""
    prior, pins = parameter.prior, hypothesis.pins.get(parameter.name, {})
    args = [evaluate(arg, batch) for arg in prior.args]
    lower, upper = (evaluate(end, batch) for end in support_of(prior))
    value = continuous_draw(prior, args, lower, upper, uniform)
    pinned, numbers = list(pins), np.array(list(pins.values()))[:, None]
    if pins and prior.family == "Dirichlet":
        value[pinned] = 0
        return value * (1 - numbers.sum()) / value.sum(axis=0)
    if pins and prior.family == "MultivariateNormal":
        cov = np.moveaxis(args[1], -1, 0)
        gain = cov[:, :, pinned] @ np.linalg.pinv(cov[:, pinned][:, :, pinned])
        return value + (gain @ (numbers - value[pinned]).T[..., None])[..., 0].T
    return value


def _finite(parameter: Parameter, batch: Batch, values: Mapping[str, Array], uniform: Array) -> Iterator[Array]:
    args = [evaluate(arg, batch) for arg in parameter.prior.args]
    for position, share in enumerate(uniform):
        states = possible_values(parameter, position, values)
        if parameter.prior.family == "Discrete":
            weights = args[1]
        else:
            own = [arg[position] if arg.ndim > 1 else arg for arg in args]
            weights = np.exp(DENSITIES[parameter.prior.family](states[:, None], *own))
        below = np.cumsum(weights, axis=0) / weights.sum(axis=0)
        chosen = np.searchsorted(below[:, 0], share) if below.shape[1] == 1 else (below < share).sum(axis=0)
        yield states[chosen.clip(max=len(states) - 1)]
