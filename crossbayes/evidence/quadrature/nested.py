"""Quadrature one coordinate inside another, for the densities that defeat a grid.

Each innermost line finds its own peaks, so a ridge may be as thin and as curved as it likes. That takes about 200
points for each coordinate, multiplied together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crossbayes.arrays import Array
from crossbayes.evidence.estimate import Estimate, LogDensity, shares
from crossbayes.evidence.quadrature.lines import Guide, Scan, integrate_lines, scan

MOST_DIMENSIONS = 3
_LINES_AT_ONCE = 2048
_USUAL_POINTS = 200


class _TooMuchWorkError(Exception):
    pass


@dataclass(frozen=True)
class _Slices:
    """Integrals with the outer coordinates held, and their nodes: each one's slice, inner coordinates and log share."""

    values: Array
    errors: Array
    owner: Array
    points: Array
    log_share: Array


def usual_points(dimension: int) -> int:
    return _USUAL_POINTS**dimension


def integrate_nested(
    log_factors: LogDensity, guides: Sequence[Guide], tolerance: float, most_points: float
) -> tuple[Estimate, Array, Array] | None:
    """The log integral, with nodes and their weights; None if it needs more points than that.

    For each point, `log_factors` gives a row: the log density, and then any factors of it whose peaks should be seen.
    """
    try:
        with np.errstate(all="ignore"):
            whole = _Nest(log_factors, guides, most_points).fine(np.zeros((1, 0)), np.array([tolerance]))
    except _TooMuchWorkError:
        return None
    value = float(whole.values[0])
    if not len(whole.points):
        return None
    # Far in the tails, where lines are integrated loosely, one may lose a narrow peak unseen.
    error = float(whole.errors[0]) + min(10 * tolerance, 1e-5)
    return Estimate(value, error + 1e-14 * abs(value)), whole.points, shares(whole.log_share)


class _Nest:
    def __init__(self, log_factors: LogDensity, guides: Sequence[Guide], most_points: float) -> None:
        self.log_factors, self.guides, self.points_left = log_factors, guides, most_points

    def rough(self, held: Array) -> Array:
        """Good to about one in the log, which is enough to find a peak."""
        if held.shape[1] == len(self.guides):
            self.points_left -= len(held)
            if self.points_left < 0:
                raise _TooMuchWorkError
            return self.log_factors(held)
        return np.concatenate([self._scan(some).rough_totals() for some in self._portions(held)])[:, None]

    def _portions(self, held: Array) -> list[Array]:
        size = max(_LINES_AT_ONCE // 64 ** (len(self.guides) - 1 - held.shape[1]), 1)
        return np.split(held, range(size, len(held), size))

    def _scan(self, held: Array) -> Scan:
        # Alike guides would put an inner scan's last point right on a diagonal ridge.
        guide = self.guides[held.shape[1]]
        guide = replace(guide, width=guide.width * 1.1 ** held.shape[1])
        return scan(lambda line, x: self.rough(np.column_stack([held[line], x])), len(held), guide)

    def fine(self, held: Array, tolerance: Array) -> _Slices:
        if held.shape[1] == len(self.guides):
            nothing = np.zeros(len(held))
            return _Slices(self.rough(held)[:, 0], nothing, np.arange(len(held)), np.zeros((len(held), 0)), nothing)
        portions = self._portions(held)
        firsts = np.cumsum([0, *map(len, portions)])
        parts = [self._lines(some, tolerance[at : at + len(some)]) for some, at in zip(portions, firsts, strict=False)]
        return _joined(parts)

    def _lines(self, held: Array, tolerance: Array) -> _Slices:
        inner: list[_Slices] = []

        def fine(line: Array, x: Array, asked: Array) -> tuple[Array, Array, Array]:
            first = sum(len(each.values) for each in inner)
            inner.append(self.fine(np.column_stack([held[line], x]), asked))
            return inner[-1].values, inner[-1].errors, first + np.arange(len(x))

        found = integrate_lines(fine, self._scan(held), tolerance)
        if not inner:
            nodes = np.zeros((0, len(self.guides) - held.shape[1]))
            return _Slices(found.values, found.errors, found.line, nodes, found.log_weight)
        below = _joined(inner)
        node_of = np.full(len(below.values), -1)
        node_of[found.number] = np.arange(len(found.number))
        node = node_of[below.owner]
        log_share = below.log_share + (found.log_weight - found.values[found.line])[node]
        kept = (node >= 0) & (log_share > np.log(tolerance[found.line[node]]) - 11)
        points = np.column_stack([found.x[node[kept]], below.points[kept]])
        return _Slices(found.values, found.errors, found.line[node[kept]], points, log_share[kept])


def _joined(parts: list[_Slices]) -> _Slices:
    firsts = np.cumsum([0, *(len(part.values) for part in parts)])
    return _Slices(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.errors for part in parts]),
        np.concatenate([part.owner + first for part, first in zip(parts, firsts, strict=False)]),
        np.vstack([part.points for part in parts]),
        np.concatenate([part.log_share for part in parts]),
    )
