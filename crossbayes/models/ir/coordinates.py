"""Moves between a cell's unconstrained points, the values of its program's draws, and the model's own parameters."""

import math
import zlib

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.models.ir.program import Cell, Define, Draw, Noise, Program, Step, steps_used
from crossbayes.models.language.evaluate import batch_of, evaluate
from crossbayes.models.language.kernels import total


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
            with np.errstate(all="ignore"):
                value, stretch = step.transform.constrain(columns[cell.layout[step.name]], batch)
            batch[step.name] = value if step.size is not None else value[0]
            log_jacobian += total(stretch)
    return batch, log_jacobian


def unconstrain(cell: Cell, draws: Batch) -> Array:
    """The inverse of `constrain`."""
    batch, columns = complete(cell, draws), []
    for draw in cell.program.draws:
        with np.errstate(all="ignore"):
            columns.append(draw.transform.unconstrain(np.atleast_2d(draws[draw.name]), batch))
    return np.vstack(columns).T


def complete(cell: Cell, draws: Batch, everything: bool = False) -> Batch:
    """The values of the parameters, or of every step, given those of the draws."""
    batch = batch_of(cell.inputs) | draws
    for step in cell.program.steps if everything else steps_for_parameters(cell.program):
        if isinstance(step, Define):
            batch[step.name] = evaluate(step.expr, batch)
    return batch


def parameters_of(cell: Cell, draws: Batch, count: int) -> Batch:
    """The model's own parameters at `count` points, by their written names."""
    return _named(cell, _with_recovered(cell, draws, count)[0], count)


def as_written(cell: Cell, draws: Batch, count: int) -> tuple[Batch, Array]:
    """Those parameters, and by how much the program's log density exceeds that of the written model there."""
    batch, log_noise = _with_recovered(cell, draws, count)
    return _named(cell, batch, count), evaluate(cell.program.log_jacobian, batch) - log_noise


def _named(cell: Cell, batch: Batch, count: int) -> Batch:
    return {name: np.broadcast_to(batch[own], (*batch[own].shape[:-1], count)) for name, own in cell.program.outputs}


def _with_recovered(cell: Cell, draws: Batch, count: int) -> tuple[Batch, Array]:
    """Also draws back what was integrated out, and gives the log density of the noise that went into it.

    The draws themselves seed the noise, so the same points always mean the same parameters.
    """
    batch, log_noise = complete(cell, draws), np.zeros(1)
    if not cell.program.recovery:
        return batch, log_noise
    rng = np.random.default_rng([zlib.crc32(batch[draw.name].tobytes()) for draw in cell.program.draws])
    for step in cell.program.recovery:
        match step:
            case Noise(name, size):
                dims = () if size is None else (int(evaluate(size, batch)[0]),)
                batch[name] = rng.standard_normal((*dims, count))
                log_noise = log_noise - total(np.square(batch[name]) + math.log(2 * math.pi)) / 2
            case Define(name, expr):
                batch[name] = evaluate(expr, batch)
    return batch, log_noise
