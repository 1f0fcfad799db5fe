"""Maps a cell's unconstrained points to its values, in NumPy.

The conventions are Stan's (Stan Reference Manual, Constraint Transforms): exp for one bound, the logistic function
for two, and the inverse isometric log ratio for a simplex.
"""

import numpy as np

from crossbayes.models.ir.model import Array
from crossbayes.models.ir.program import Cell, Define, Draw, Program, Step, steps_used
from crossbayes.models.language.evaluate import Batch, batch_of, evaluate, total
from crossbayes.models.language.expressions import Expr
from crossbayes.models.language.families import support_of


def bounds_of(draw: Draw) -> tuple[Expr, Expr]:
    return draw.bounds or support_of(draw.prior)


def steps_for_parameters(program: Program) -> list[Step]:
    """Leaves out the definitions that only the likelihoods use, which may have an element for each row of data."""
    return steps_used([step for step in program.steps if isinstance(step, Draw | Define)], program.results)


def constrain(cell: Cell, points: Array, everything: bool = False, inputs: Batch | None = None) -> tuple[Batch, Array]:
    """The values of the parameters, or of every step, and the log Jacobian, at points given one a row.

    `inputs` replace some of the cell's, with a value for each point.
    """
    batch, log_jacobian = batch_of(cell.inputs) | (inputs or {}), np.zeros(len(points))
    columns = np.ascontiguousarray(points.T)
    for step in cell.program.steps if everything else steps_for_parameters(cell.program):
        if isinstance(step, Define):
            batch[step.name] = evaluate(step.expr, batch)
        elif isinstance(step, Draw):
            free = columns[cell.layout[step.name]]
            with np.errstate(all="ignore"):
                if step.prior.family == "Dirichlet":
                    value, stretch = _simplex(free)
                else:
                    value, stretch = between(free, *(evaluate(end, batch) for end in bounds_of(step)))
            batch[step.name] = value if step.size is not None else value[0]
            log_jacobian += total(stretch)
    return batch, log_jacobian


def complete(cell: Cell, draws: Batch, everything: bool = False) -> Batch:
    """The values of the parameters, or of every step, given those of the draws."""
    batch = batch_of(cell.inputs) | draws
    for step in cell.program.steps if everything else steps_for_parameters(cell.program):
        if isinstance(step, Define):
            batch[step.name] = evaluate(step.expr, batch)
    return batch


def parameters_of(cell: Cell, draws: Batch, count: int) -> Batch:
    """The model's own parameters at `count` points, by their written names."""
    batch = complete(cell, draws)
    return {name: np.broadcast_to(batch[own], (*batch[own].shape[:-1], count)) for name, own in cell.program.outputs}


def between(free: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The constrained value and the log of its derivative. A bound is infinite for all elements or for none."""
    has_lower, has_upper = (lower != -np.inf).any(), (upper != np.inf).any()
    if has_lower and has_upper:
        small = np.exp(-np.abs(free))
        step = (upper - lower) * small / (1 + small)
        return np.where(free > 0, upper - step, lower + step), np.log(upper - lower) - np.abs(free) - 2 * np.log1p(
            small
        )
    if has_lower or has_upper:
        return (lower + np.exp(free) if has_lower else upper - np.exp(free)), free
    return free, np.zeros((len(free), 1))


def unbounded(value: Array, lower: Array, upper: Array) -> Array:
    """The inverse of `between`."""
    has_lower, has_upper = (lower != -np.inf).any(), (upper != np.inf).any()
    if has_lower and has_upper:
        return np.log(value - lower) - np.log(upper - value)
    return np.log(value - lower) if has_lower else np.log(upper - value) if has_upper else value


def _simplex(free: Array) -> tuple[Array, Array]:
    count = np.arange(1.0, len(free) + 1)[:, None]
    weighted = free / np.sqrt(count * (count + 1))
    zeros = np.zeros((1, free.shape[1]))
    logits = np.vstack([np.cumsum(weighted[::-1], axis=0)[::-1], zeros]) - np.vstack([zeros, count * weighted])
    logits -= logits.max(axis=0)
    logits -= np.log(np.exp(logits).sum(axis=0))
    return np.exp(logits), logits + 0.5 * np.log(len(logits)) / len(logits)


def unconstrain(cell: Cell, draws: Batch) -> Array:
    """The inverse of `constrain`."""
    batch, columns = complete(cell, draws), []
    for draw in cell.program.draws:
        value = draws[draw.name] if draw.size is not None else draws[draw.name][None]
        lower, upper = (evaluate(end, batch) for end in bounds_of(draw))
        with np.errstate(all="ignore"):
            if draw.prior.family == "Dirichlet":
                logs, count = np.log(value), np.arange(1.0, len(value))[:, None]
                columns.append((np.cumsum(logs[:-1], axis=0) - count * logs[1:]) / np.sqrt(count * (count + 1)))
            else:
                columns.append(unbounded(value, lower, upper))
    return np.vstack(columns).T
