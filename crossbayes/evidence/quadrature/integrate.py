"""Deterministic integration of a density in a few dimensions: on grids, or one coordinate inside another."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from crossbayes.arrays import Array
from crossbayes.evidence.estimate import Estimate, LogDensity, log_sum, shares
from crossbayes.evidence.modes import Mode
from crossbayes.evidence.quadrature import nested
from crossbayes.evidence.quadrature.grids import Budget, Grid, ModeShare
from crossbayes.evidence.quadrature.lines import Guide
from crossbayes.evidence.reasons import Reason

MOST_DIMENSIONS = 5
GOAL = 2e-7
_CHEAP, _MOST_WORK, _MOST_NODES = 3e7, 4e9, 1_500_000  # work is nodes times the cost of a density
_NODES_BEFORE_NESTING = (500, 30_000, 400_000)  # by dimension: past these, nesting is quicker
_MOST_NESTED_POINTS = 8e7
_MOST_GRIDS, _MOST_MODES = 4, 8  # the modes that get a grid, where nesting can take over and where it cannot
_WORST = 3e-3  # error, past which the error itself is not trusted
_POINTS_FOR_QUANTILES = 20_000
_NOT_CONVERGED = Reason("not_converged", "the quadrature did not converge")


@dataclass(frozen=True)
class Rule:
    """Points with weights that sum to one, for posterior expectations."""

    points: Array
    weights: Array


@dataclass(frozen=True)
class Integral:
    """`coarser` is the rule before the last, for the error of an expectation. `spread` gives points for quantiles."""

    estimate: Estimate
    rule: Rule
    coarser: Rule
    spread: Callable[[], Rule]


@dataclass(frozen=True)
class Integrand:
    """`cost` is roughly the operations for one point, and `marks` are each coordinate's places where a peak may hide.

    `log_factors` gives a row for each point: the log density, and then the factors that it is the product of.
    """

    log_density: LogDensity
    cost: int
    marks: Sequence[Array] = ()
    log_factors: LogDensity | None = None


def is_affordable(dimension: int, cost: int) -> bool:
    return dimension <= MOST_DIMENSIONS and 2 * 11**dimension * cost <= _MOST_WORK


def can_nest(dimension: int, cost: int) -> bool:
    return dimension <= nested.MOST_DIMENSIONS and nested.usual_points(dimension) * cost <= _MOST_WORK


def integrate(
    integrand: Integrand, modes: Sequence[Mode], precision: float, goal: float = GOAL, patient: bool = True
) -> Integral:
    """`precision` is the error that must be reached, and `goal` the one worth a little work.

    Unless `patient`, only the grids are tried, and only as far as they are quick.
    """
    dimension, cost, worst = len(modes[0].point), integrand.cost, max(precision, _WORST)
    nests = can_nest(dimension, cost)
    most = _NODES_BEFORE_NESTING[dimension - 1] if nests else min(_MOST_WORK / cost, _MOST_NODES)
    weights = shares([mode.log_mass for mode in modes])
    count = _MOST_MODES if not nests else _MOST_GRIDS if weights[_MOST_GRIDS:].sum() < goal else 1
    gridded = _on_grids(integrand.log_density, modes[:count], Budget(goal, precision / 10, _CHEAP / cost, most), nests)
    gridded = replace(gridded, estimate=gridded.estimate + Estimate(0.0, 10 * float(weights[count:].sum())))
    enough = max(5 * goal, precision / 3 if dimension == 3 or cost > 1000 else 0)
    if not (nests and patient) or gridded.estimate.error <= enough:
        return _judged(gridded, worst)
    if not (other := _nested(integrand, modes, max(goal / 10, precision / 10 if dimension == 3 else 0))):
        return _judged(gridded, worst)
    gap = other.estimate - gridded.estimate
    if gridded.estimate.error < worst and gap.value < -5 * gap.error:  # a grid can lose mass, but not invent it
        return replace(
            gridded, estimate=gridded.estimate.flagged(Reason("estimates_disagree", "two kinds of quadrature disagree"))
        )
    improved = other.estimate.error < gridded.estimate.error or gap.value > 5 * gap.error
    return _judged(other if improved and other.estimate.error < worst else gridded, worst)


def _judged(integral: Integral, worst: float) -> Integral:
    reason = None if integral.estimate.error < worst else _NOT_CONVERGED
    return replace(integral, estimate=integral.estimate.flagged(reason))


def _on_grids(log_density: LogDensity, modes: Sequence[Mode], budget: Budget, hasty: bool) -> Integral:
    """If `hasty`, one part that fails is enough to give up."""
    parts = [ModeShare(log_density, mode, modes) for mode in modes]
    with np.errstate(all="ignore"):
        results = [parts[0].refined(budget)]
        if hasty and results[0].error > 0.01:
            parts, results = parts[:1], [replace(results[0], error=1.0)]
        results += [part.refined(budget) for part in parts[1:]]
    found = [(part, each) for part, each in zip(parts, results, strict=True) if each.grid.log_total > -math.inf]
    estimate = log_sum([Estimate(each.log_total, each.error) for _, each in found])
    if any(each.grid.cut_off for each in results):
        estimate = Estimate(
            estimate.value,
            1.0,
            Reason("not_converged", f"{_NOT_CONVERGED}: the density may not fall off, or may be improper"),
        )
    masses = shares([each.grid.log_total for _, each in found])

    def joined(rules: Sequence[tuple[Array, Array]], masses: Array) -> Rule:
        weights = np.concatenate([mass * own for mass, (_, own) in zip(masses, rules, strict=True)])
        return Rule(np.vstack([points for points, _ in rules]), weights)

    def nodes(grids: list[Grid]) -> Rule:
        rules = [(part.place(grid.t), shares(grid.log_weights)) for (part, _), grid in zip(found, grids, strict=True)]
        return joined(rules, shares([grid.log_total for grid in grids]))

    def spread() -> Rule:
        counts = np.ceil(_POINTS_FOR_QUANTILES * masses + 1e-9).astype(int)
        return joined([part.spread_points(each.grid, n) for (part, each), n in zip(found, counts, strict=True)], masses)

    rule, coarser = nodes([each.grid for _, each in found]), nodes([each.coarser for _, each in found])
    return Integral(estimate, rule, coarser, spread)


def _guides(modes: Sequence[Mode], marks: Sequence[Array]) -> list[Guide]:
    main = modes[0]
    widths = np.sqrt(np.diag(main.covariance))
    return [
        Guide(main.point[i], widths[i], np.array([*(mode.point[i] for mode in modes), *(marks[i] if marks else ())]))
        for i in range(len(main.point))
    ]


def _nested(integrand: Integrand, modes: Sequence[Mode], tolerance: float) -> Integral | None:
    log_factors = integrand.log_factors or (lambda points: integrand.log_density(points)[:, None])
    most_points = min(4 * _MOST_WORK / integrand.cost, _MOST_NESTED_POINTS)
    if not (found := nested.integrate_nested(log_factors, _guides(modes, integrand.marks), tolerance, most_points)):
        return None
    estimate, rule = found[0], Rule(*found[1:])

    def spread() -> Rule:
        if len(rule.weights) <= _POINTS_FOR_QUANTILES:
            return rule
        order = np.lexsort(rule.points.T[::-1])
        shares_below = (np.arange(_POINTS_FOR_QUANTILES) + 0.5) / _POINTS_FOR_QUANTILES
        chosen = order[np.searchsorted(np.cumsum(rule.weights[order]), shares_below).clip(max=len(order) - 1)]
        return Rule(rule.points[chosen], np.full(len(chosen), 1 / len(chosen)))

    return Integral(estimate, rule, rule, spread)
