"""The trapezoidal rule around a density's modes.

It converges exponentially on an analytic integrand (Trefethen and Weideman 2014, The exponentially convergent
trapezoidal rule). The grid is laid along a mode's own axes and stretched by sinh, so that heavy tails take few nodes,
and it grows from the mode only where the integrand matters. No smoothness is assumed: the error is measured, by moving
the grid before the last.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crossbayes.arrays import Array
from crossbayes.evidence.estimate import LogDensity, log_sum_exp, shares
from crossbayes.evidence.modes import Mode
from crossbayes.evidence.quadrature.lattice import flood, log_stretch, neighbours, stretched, unstretched

_NEGLIGIBLE = 24.0  # in the log, below the heaviest mode
_REFINEMENT = 0.7
_SHIFT = np.array([0.35, 0.7, 0.22, 0.58, 0.41])  # in spacings; no kink along an axis or a diagonal is blind to it
_SHARPNESS = 8  # of the borders between the modes' shares
_FLATTENED = 0.6  # the power of the weights by which points for quantiles are placed, so that tails get more
_THIN = 25.0  # a second difference of the log at which a ridge is a fifth as wide as the grid's spacing


@dataclass(frozen=True)
class Budget:
    """Nodes of one grid: `cheap` is spent to reach the `goal`, and `most` to get below `needed`."""

    goal: float
    needed: float
    cheap: float
    most: float


@dataclass(frozen=True)
class Grid:
    spacing: float
    t: Array
    log_weights: Array
    cut_off: bool

    @property
    def log_total(self) -> float:
        return log_sum_exp(self.log_weights) + self.t.shape[1] * np.log(self.spacing)


@dataclass(frozen=True)
class Refined:
    """The last two grids."""

    grid: Grid
    coarser: Grid
    log_total: float
    error: float


class ModeShare:
    """The share of the integrand that one mode's grid takes: each point goes to the grid that is finest there."""

    def __init__(self, log_density: LogDensity, mode: Mode, modes: Sequence[Mode]) -> None:
        self.log_density, self.mode, self.modes = log_density, mode, modes
        self.dimension = len(mode.point)
        self.floor = max(each.log_density + _log_volume(each) for each in modes) - _NEGLIGIBLE

    def place(self, t: Array) -> Array:
        return self.mode.point + stretched(t) @ self.mode.factor.T

    def log_integrand(self, t: Array) -> Array:
        return self._own_and_whole(t)[0]

    def _own_and_whole(self, t: Array) -> tuple[Array, Array]:
        points = self.place(t)
        log_cell = log_stretch(t) + _log_volume(self.mode)
        own = whole = self.log_density(points) + log_cell
        if len(self.modes) > 1:
            cells = [
                log_stretch(_nodes_of(mode, points)) + _log_volume(mode) for mode in self.modes if mode is not self.mode
            ]
            own = whole - np.logaddexp.reduce(_SHARPNESS * (log_cell - np.array([log_cell, *cells])), axis=0)
        return own, whole

    def _grids(self, most: float) -> Iterator[Grid]:
        spacing, centres = 1.0, _nodes_of(self.mode, np.array([mode.point for mode in self.modes]))
        seeds = centres
        while True:
            grid = self._flood(spacing, seeds, most)
            yield grid
            spacing, seeds = spacing * _REFINEMENT, np.vstack([centres, grid.t[grid.log_weights > self.floor]])

    def _flood(self, spacing: float, seeds: Array, most: float) -> Grid:
        nodes, log_weights = [], []

        def matters(t: Array) -> Array:
            own, whole = self._own_and_whole(t)
            nodes.append(t)
            log_weights.append(own)
            # A finer grid may take all that lies around this one's mode, so the first goes wherever there is mass.
            return (whole if spacing == 1 else own) > self.floor

        cut_off = flood(matters, spacing, seeds, int(most))
        return Grid(spacing, np.vstack(nodes), np.concatenate(log_weights), cut_off)

    def refined(self, budget: Budget) -> Refined:
        """Errors are relative to this part, but are judged by what they do to the whole."""
        grids = self._grids(2 * budget.most)
        grid = coarser = next(grids)
        while not grid.cut_off:
            coarser, grid = grid, next(grids)
            share = math.exp(np.clip(grid.log_total - self.floor - _NEGLIGIBLE, -50, 0))
            goal, needed = budget.goal / share + 1e-14 * abs(self.floor), budget.needed / share
            ahead = len(grid.t) / _REFINEMENT**self.dimension
            goal = math.inf if ahead > budget.most else max(goal, needed) if ahead > budget.cheap else goal
            log_total, error = self._measured(grid, coarser, goal, needed)
            if not grid.cut_off and error <= goal:
                left_out = 5 * shares(grid.log_weights)[grid.log_weights < self.floor].sum()
                return Refined(grid, coarser, log_total, error + left_out + 1e-10 + 1e-14 * abs(self.floor))
        return Refined(grid, coarser, grid.log_total, 1.0)

    def _measured(self, grid: Grid, coarser: Grid, goal: float, needed: float) -> tuple[float, float]:
        """The log integral and its error. Each test is made only while the goal may still be met."""
        log_total, error = grid.log_total, abs(grid.log_total - coarser.log_total)
        if grid.cut_off or error > min(goal, 0.1):
            return log_total, error
        if (
            error > needed and goal == math.inf
        ):  # no finer grid can be had, so this one is moved, and the mean is better than any of three
            totals = [log_total, *self._moved(grid)]
            log_total, error = float(np.mean(totals)), float(np.ptp(totals)) + 0.03 * error
        else:  # two grids can agree by chance, or by sharing a node on a kink; not wherever one of them lies
            error = max(error, *(abs(total - log_total) for total in self._moved(coarser)))
        return log_total, error + (5 * self._thin_share(grid) if 1e-6 < error <= goal else 0)

    def _thin_share(self, grid: Grid) -> float:
        """Of the mass on ridges thinner than the grid, which it may have lost further on.

        Such a ridge can run between the nodes, so the density is asked where a parabola puts its crest.
        """
        nodes = np.flatnonzero(grid.log_weights > self.floor)
        before, after = grid.log_weights[nodes, None] - neighbours(grid.t, grid.spacing, grid.log_weights, nodes)
        row, axis = np.nonzero((before > 0) & (after >= 0) & (before + after > _THIN) & (before + after < np.inf))
        if not len(row):
            return 0.0
        bend, crest = (before + after)[row, axis], grid.t[nodes[row]]
        crest[np.arange(len(row)), axis] += grid.spacing * (before - after)[row, axis] / (2 * bend)
        heights = np.maximum(self.log_integrand(crest), grid.log_weights[nodes[row]])
        return math.exp(min(log_sum_exp(heights + np.log(2 * np.pi / bend) / 2) - log_sum_exp(grid.log_weights), 0))

    def _moved(self, grid: Grid) -> list[float]:
        shift, log_cell = grid.spacing * _SHIFT[: self.dimension], self.dimension * np.log(grid.spacing)
        return [log_sum_exp(self.log_integrand(grid.t + side * shift)) + log_cell for side in (-1, 1)]

    def spread_points(self, grid: Grid, count: int) -> tuple[Array, Array]:
        """Weighted points between the nodes, for quantiles. The density there is interpolated, so this is cheap."""
        order = np.lexsort(grid.t.T[::-1])
        cells = order[_systematic(shares(_FLATTENED * grid.log_weights[order]), count)]
        # An additive recurrence spreads the points of each cell evenly.
        offsets = np.arange(count)[:, None] * np.sqrt([2, 3, 5, 7, 11])[: self.dimension] % 1 - 0.5
        here = grid.log_weights[cells, None]
        before, after = (neighbours(grid.t, grid.spacing, grid.log_weights, cells) - here).clip(-8, 8)
        log_ratio = (offsets * (after - before) / 2 + offsets**2 * (after + before) / 2).sum(axis=1)
        return self.place(grid.t[cells] + grid.spacing * offsets), shares(log_ratio + (1 - _FLATTENED) * here[:, 0])


def _log_volume(mode: Mode) -> float:
    return float(np.linalg.slogdet(mode.factor)[1])


def _nodes_of(mode: Mode, points: Array) -> Array:
    return unstretched(np.linalg.solve(mode.factor, (points - mode.point).T).T)


def _systematic(weights: Array, count: int) -> NDArray[np.intp]:
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count).clip(max=len(weights) - 1)
