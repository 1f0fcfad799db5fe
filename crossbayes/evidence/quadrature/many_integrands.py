"""Quadrature for many integrands of one kind at once, such as one model under many data sets.

It is the stretched trapezoidal rule of `grids.py`, with each integrand in the frame of its own mode and the nodes
shared. Three interleaved grids give the value, and the spread among those and a few more its error.
What is in any doubt gets no value here.
"""

from dataclasses import replace

import numpy as np

from crossbayes.arrays import Array
from crossbayes.evidence.modes import Densities, Peaks, climb
from crossbayes.evidence.quadrature.lattice import flood, log_stretch, stretched

_SPACINGS = 1.3 * 0.88 ** np.arange(10)  # to choose from, for each axis
_REFINEMENTS = (1, 0.78, 0.56, 0.4)
_SHIFTS = np.array([-1, 0, 1]) / 3
# Shifts along the first cannot see a ridge that runs diagonally between two axes. Any two differ in one of the others.
_DIRECTIONS = ((1, 1, 1, 1, 1), (0, 1, -1, 0, 1), (0, 0, 0, 1, 1))
_NEGLIGIBLE = 13.0  # in the log, below the mode
_PILOT = 16
_POINTS_AT_ONCE = 2**14
_MOST_NODES = 200_000


def rivalled(densities: Densities, peaks: Peaks, which: Array, starts: Array) -> Array:
    """The integrands in which a climb from one of the starts ends away from the mode, with mass that matters."""
    if not len(which):
        return which

    def arrived(state: Peaks, active: Array, _: Array) -> Array:
        return peaks.distance(state.points[active], which[active]) <= 2

    found = climb(densities, which, starts, peaks.frames[which], finished=arrived)
    heavy = np.where(found.settled, found.log_masses - peaks.log_masses[which], found.heights - peaks.heights[which])
    return np.unique(which[(heavy > -_NEGLIGIBLE) & (peaks.distance(found.points, which) > 2)])


def integrate_together(densities: Densities, peaks: Peaks, which: Array, goal: float) -> tuple[Array, Array]:
    """Each integrand's log integral and its error; NaN unless it is among `which` and its error is within the goal."""
    values, errors = np.full((2, len(peaks.heights)), np.nan)
    if not len(which):
        return values, errors
    peaks, spacings = _laid_out(densities, peaks, which, goal)

    def attempt(some: Array, spacings: Array) -> Array:
        """Returns those that need a finer grid. One that ran off the grid would do so again."""
        found, error = _Grids(densities, peaks, some, spacings).integrals()
        good = error <= goal
        values[some[good]], errors[some[good]] = found[good], error[good]
        return some[~good & np.isfinite(error)]

    for factor in _REFINEMENTS:
        if len(which) > 10 * _PILOT and factor != _REFINEMENTS[-1]:
            failed, which = attempt(which[:_PILOT], factor * spacings), which[_PILOT:]
            which = np.concatenate([failed, attempt(which, factor * spacings) if 2 * len(failed) <= _PILOT else which])
        elif len(which):
            which = attempt(which, factor * spacings)
    return values, errors


def _laid_out(densities: Densities, peaks: Peaks, which: Array, goal: float) -> tuple[Peaks, Array]:
    """Frames in which the most skewed coordinate, often a bounded one, varies along one axis; and each axis's spacing.

    Both come from integrals along lines through the modes of a few integrands. They decide the cost, not the error.
    """
    some, t = which[:_PILOT], _SPACINGS[:, None, None] * (np.arange(-20, 21) + _SHIFTS[:, None])

    def spacings_along(directions: Array) -> Array:
        """The directions are by integrand, coordinate and line."""
        offsets = directions.transpose(0, 2, 1)[:, :, None] * stretched(t).reshape(-1, 1)
        points = (peaks.points[some, None, None] + offsets).reshape(-1, directions.shape[1])
        logs = densities(points, np.repeat(some, len(points) // len(some))).reshape(len(some), -1, t.size)
        logs += log_stretch(t.reshape(-1, 1)) - peaks.heights[some, None, None]
        totals = np.exp(logs.clip(-50, 50)).reshape(len(some), -1, *t.shape).sum(axis=-1)
        fine = np.quantile(_amplitude(totals, axis=-1), 0.9, axis=0) < goal / 2.5
        return np.where(fine, _SPACINGS, _SPACINGS[-1]).max(axis=1)

    covariances = peaks.frames[some] @ peaks.frames[some].transpose(0, 2, 1)
    order = np.argsort(spacings_along(covariances / np.sqrt(np.einsum("nii->ni", covariances))[:, None]), kind="stable")
    frames = np.linalg.qr(peaks.frames[:, order].transpose(0, 2, 1), mode="r").transpose(0, 2, 1)
    frames = (frames * np.sign(np.einsum("nii->ni", frames))[:, None])[:, np.argsort(order)]
    return replace(peaks, frames=frames), spacings_along(frames[some])


def _amplitude(totals: Array, axis: int) -> Array:
    """A grid's error is nearly a sine wave in its shift. Three shifts show its amplitude, and their mean cancels it."""
    return np.sqrt(2) * totals.std(axis=axis) / totals.mean(axis=axis)


class _Grids:
    def __init__(self, densities: Densities, peaks: Peaks, which: Array, spacings: Array) -> None:
        self.densities, self.which, self.spacings = densities, which, spacings
        self.heights, self.log_masses = peaks.heights[which], peaks.log_masses[which]
        # By coordinate, integrand and axis, with the mode as one more axis: one product then places every node.
        self.maps = np.concatenate([peaks.frames[which], peaks.points[which, :, None]], axis=2).transpose(1, 0, 2)

    def _weights(self, t: Array, rows: Array) -> Array:
        """By integrand and node, relative to the mode."""
        nodes, stretch = np.vstack([stretched(t).T, np.ones(len(t))]), log_stretch(t)
        weights, step = np.empty((len(rows), len(t))), max(_POINTS_AT_ONCE // len(t), 1)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            points = (self.maps[:, some].reshape(-1, len(nodes)) @ nodes).reshape(t.shape[1], -1).T
            logs = self.densities(points, np.repeat(self.which[some], len(t))).reshape(len(some), -1)
            np.exp((logs - self.heights[some, None] + stretch).clip(-50, 50), out=weights[start : start + step])
        return weights

    def _sums(self, shift: Array) -> tuple[Array, Array]:
        """Over one grid: all the weights, and those at its rim; infinite if the grid was cut off."""
        total, rim = np.zeros((2, len(self.which)))
        alive = np.arange(len(self.which))

        def matters(steps: Array) -> Array:
            nonlocal alive
            weights = self._weights((steps + shift) * self.spacings, alive)
            above = weights > np.exp(-_NEGLIGIBLE)
            total[alive] += weights.sum(axis=1)
            rim[alive] += weights.sum(axis=1, where=~above)
            alive = alive[above.any(axis=1)]
            return above.any(axis=0)

        if flood(matters, 1.0, np.zeros((1, len(self.maps))), _MOST_NODES):
            rim[alive] = np.inf
        return total, rim

    def integrals(self) -> tuple[Array, Array]:
        dimension = len(self.maps)
        directions = np.array([each[:dimension] for each in _DIRECTIONS if any(each[:dimension])])
        unshifted = self._sums(np.zeros(dimension))
        sums = [[self._sums(shift * each) if shift else unshifted for shift in _SHIFTS] for each in directions]
        totals, rims = np.moveaxis(np.array(sums), 2, 0)
        values = self.log_masses + np.log(totals[0].mean(axis=0) * self.spacings.prod())
        left_out = 3 * (rims / totals).mean(axis=(0, 1))
        return values, _amplitude(totals, axis=1).max(axis=0) + left_out + 1e-14 * np.abs(values)
