"""Pads growing data to their final length and masks the added rows, since XLA would compile again for each length."""

import numpy as np

from crossbayes.models.ir.program import Cell, Define, Inputs, Observe, expressions_of
from crossbayes.models.language.expressions import Apply, Expr, Name, names_in

MASK = "__mask"


def padded(cell: Cell) -> Inputs:
    """The inputs as they are, unless every growing one runs row by row into an observation and nowhere else."""
    growing, masks = set(cell.capacity), {}

    def row_by_row(expr: Expr) -> bool:
        if growing.isdisjoint(names_in(expr)) or not isinstance(expr, Apply):
            return True
        fixed = {"index": expr.args[:1], "@": expr.args[1:]}.get(expr.op, ())
        known = expr.function.elementwise or expr.op in ("index", "@")
        return known and growing.isdisjoint(names_in(*fixed)) and all(map(row_by_row, expr.args))

    for step in cell.program.steps:
        if growing.isdisjoint(names_in(*expressions_of(step))):
            continue
        match step:
            case Define(name, expr) if row_by_row(expr):
                growing.add(name)
            case Observe(name, Name(value), dist) if value in cell.capacity and all(map(row_by_row, dist.args)):
                masks[name + MASK] = np.arange(cell.capacity[value]) < len(cell.inputs[value])
            case _:
                return cell.inputs
    longer = {
        name: cell.inputs[name][np.minimum(np.arange(rows), len(cell.inputs[name]) - 1)]
        for name, rows in cell.capacity.items()
    }
    return cell.inputs | longer | masks
