"""Which posterior means and sds exist. Draws always give a number, even where the integral behind it is infinite.

A moment is missing if, on a path into a tail or towards a pole, the quantity's power grows as fast as the mass falls.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.reference.interpreter import Interpreter, parameters_at
from crossbayes.backends.reference.written import with_deterministics
from crossbayes.inference.search.far_tails import Paths
from crossbayes.models.ir.model import Deterministic, TypedModel
from crossbayes.models.ir.program import Cell
from crossbayes.models.language.evaluate import evaluate, evaluate_once
from crossbayes.models.language.expressions import Apply, Expr, Name, names_in, walk

_BISECTIONS = 90
_NEAR_A_POLE = np.array([1e-5, 1e-8])  # as shares of the way there
_MOST_POLES = 200
_MOST_AXES = 64


def tail_index(paths: Paths, values: Array) -> Array:
    """For each row of values along the paths, the order from which its moments are infinite."""
    with np.errstate(all="ignore"):
        sizes = np.log(np.abs(values)).reshape(len(values), *paths.log_masses.shape)
        # A quantity may overflow before the density does; and mass that still rises has not reached its tail.
        change, growth = paths.last_change(np.isfinite(sizes + paths.log_masses), sizes)
        index = np.where((growth > 1) & (change < 0), -change / growth, np.inf)
    return index.min(axis=1, initial=np.inf)


def _divisors(model: TypedModel, values: Mapping[str, Array], names: list[str]) -> Iterator[Expr]:
    """Every random part of a divisor, since a square has no sign to change at its zero."""

    def parts(expr: Expr) -> Iterator[Expr]:
        for node in walk(expr):
            yield node
            if isinstance(node, Name) and isinstance(entry := model.definitions.get(node.id), Deterministic):
                yield from parts(entry.expr)

    def may_be_negative(power: Expr) -> bool:
        return bool(model.ancestors([power])) or bool((evaluate_once(power, values) < 0).any())

    for node in dict.fromkeys(node for name in names for node in parts(Name(name)) if isinstance(node, Apply)):
        if node.op == "/" or (node.op == "**" and may_be_negative(node.args[1])):
            yield from (part for part in parts(node.args[node.op == "/"]) if model.definitions.keys() & names_in(part))


def paths_to_poles(
    model: TypedModel, values: Mapping[str, Array], names: list[str], cell: Cell, origin: Array, widths: Array
) -> Paths | None:
    """From a point of the bulk to the places where a divisor in one of the named quantities changes its sign."""
    if not (divisors := list(dict.fromkeys(_divisors(model, values, names)))):
        return None
    needed = model.ancestors(divisors, through_priors=False)

    def signs(points: Array) -> Array:
        batch = with_deterministics(model, values, parameters_at(cell, points), needed)
        found = [evaluate(divisor, batch) for divisor in divisors]
        return np.sign(np.vstack([x.reshape(-1, x.shape[-1])[:_MOST_POLES] + np.zeros(len(points)) for x in found]))

    directions = np.vstack([np.eye(len(origin))[:_MOST_AXES], np.ones(len(origin))]) * widths
    reach = np.array([sign * 4.0**power for power in range(1, 16, 2) for sign in (-1, 1)])
    ends = (origin + reach[:, None, None] * directions).reshape(-1, len(origin))
    at_origin = signs(origin[None])
    crosses = signs(ends) * at_origin < 0
    if not len(rows := np.flatnonzero(crosses.any(axis=1))[:_MOST_POLES]):
        return None
    ways, (inside, outside) = ends[crosses[rows].argmax(axis=1)] - origin, np.outer([0, 1], np.ones(len(rows)))
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        same = signs(origin + middle[:, None] * ways)[rows, np.arange(len(rows))] == at_origin[rows, 0]
        inside, outside = np.where(same, middle, inside), np.where(same, outside, middle)
    points = origin + (inside[:, None] * (1 - _NEAR_A_POLE))[..., None] * ways[:, None]
    # However low the density is at a pole, it is level there, unless it vanishes as a power.
    heights = Interpreter(cell).evaluate(points.reshape(-1, len(origin))).reshape(len(rows), -1)
    change = np.where(heights[:, 0] > -1e4 + heights.max(), np.diff(heights)[:, 0], 0)
    change = np.where(np.abs(change) < 3, 0, change) * np.isfinite(heights).all(axis=1)
    log_masses = np.log(_NEAR_A_POLE) + np.outer(change, [0, 1])
    return Paths(points, np.where(np.isfinite(heights), log_masses, np.nan))
