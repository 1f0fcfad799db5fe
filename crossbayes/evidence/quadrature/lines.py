"""Integrals over the whole real line, of many positive functions at once.

It takes nothing on trust about where a function's mass lies, or how smooth it is. A scan finds every peak that shows in
the log, however narrow or low, and closes in on it. The stretches between are then split until the Chebyshev
coefficients of each have died away (Clenshaw and Curtis 1960, A method for numerical integration on an automatic
computer), which a kink prevents until its stretch is short.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from crossbayes.arrays import Array

# From each point's line and place to a row: its log value, and then those of any factors of it.
type Rough = Callable[[Array, Array], Array]
# From lines, places and relative tolerances to log values, their relative errors, and a number for each.
type Fine = Callable[[Array, Array, Array], tuple[Array, Array, Array]]

_SCAN = 2.0 ** np.array([1.5, 3, 5, 7, 10, 13, 17, 21, 26, 32, 40, 50, 62])  # in widths, on each side
_LADDER = np.array([3, 7.5, 30, 250, 4e3, 1e5, 1e7, 1e10])  # around a peak, likewise
_LOOSEST = 1e-3  # tolerance; at a looser one, a narrow peak beside another passes for a ripple
_RESOLVED = 1.5  # the fall in the log from a peak to its neighbours
_MOST_ZOOMS, _MOST_LOOKS, _MOST_SPLITS, _MOST_STRETCHES = 70, 6, 70, 400

_NODES = -np.cos(np.pi * np.arange(17) / 16)
_TO_COEFFICIENTS = np.linalg.inv(chebvander(_NODES, 16))
_WEIGHTS = np.array([2 / (1 - k * k) if k % 2 == 0 else 0 for k in range(17)]) @ _TO_COEFFICIENTS


@dataclass(frozen=True)
class Guide:
    """Where to look first: around `centre`, from `width` outwards, and at the `marks`."""

    centre: float
    width: float
    marks: Array


@dataclass(frozen=True)
class Scan:
    """Points sorted by line and place, between which each function is taken to be monotone."""

    count: int
    line: Array
    x: Array
    log: Array

    @property
    def starts(self) -> Array:
        return np.searchsorted(self.line, np.arange(self.count))

    def stretches(self) -> tuple[Array, Array, Array, Array, Array]:
        """Each one's line, its two ends, and the logs of an upper bound on its integral and of a guess at it."""
        i = np.flatnonzero(self.line[1:] == self.line[:-1])
        width, top = self.x[i + 1] - self.x[i], np.maximum(self.log[i], self.log[i + 1])
        fall = np.nan_to_num(np.abs(self.log[i] - self.log[i + 1]), nan=0, posinf=1e3)
        bound = top + np.log(width)
        return self.line[i], self.x[i], self.x[i + 1], bound, bound - np.log1p(np.minimum(fall, 1e3) / 3)

    def rough_totals(self) -> Array:
        line, _, _, _, guess = self.stretches()
        return _log_sums(line, guess, self.count)

    def beyond(self) -> Array:
        """The log of what may lie past each line's ends."""
        first, last = self.starts, np.append(self.starts[1:], len(self.x)) - 1
        return np.maximum(self.log[first], self.log[last]) + np.log(self.x[last] - self.x[first])


@dataclass(frozen=True)
class Integrals:
    """By line, the log integral and its relative error. By node, its line, place, number and log weight."""

    values: Array
    errors: Array
    line: Array
    x: Array
    number: Array
    log_weight: Array


def _log_sums(line: Array, logs: Array, count: int) -> Array:
    top = np.full(count, -1e308)
    np.maximum.at(top, line, logs)
    return top + np.log(np.bincount(line, np.exp(logs - top[line]), count))


def scan(rough: Rough, count: int, guide: Guide) -> Scan:
    places = np.unique([*(guide.centre + guide.width * np.array([*-_SCAN, 0, *_SCAN])), *guide.marks])
    line, x = np.repeat(np.arange(count), len(places)), np.tile(places, count)
    logs = rough(line, x)
    settled = np.zeros(logs.shape, dtype=bool)
    for _ in range(_MOST_LOOKS):  # the points around one peak may show another
        middle, column = _peaks(line, x, logs, settled)
        if not len(middle):
            break
        three, whole = middle[:, None] + np.arange(-1, 2), column == 0
        owner, (before, near, after) = line[middle], x[three].T[..., None]
        top, widths = _closed_in(rough, owner, column, x[three], logs[three, column[:, None]])
        steps = np.hstack([-widths[:, :1] * _LADDER, widths[:, 1:] * _LADDER])
        needed = (top + 1.5 * steps > before) & (top + 1.5 * steps < after) & whole[:, None]
        needed &= np.abs(top + steps - near) > np.abs(steps) / 3
        kept = np.ones(len(x), dtype=bool)  # a top that is next to the middle point takes its place
        kept[middle[whole & (np.abs(top - near)[:, 0] < 2 * widths.min(axis=1))]] = False
        owners = np.concatenate([owner, np.broadcast_to(owner[:, None], steps.shape)[needed]])
        more = np.concatenate([top[:, 0], (top + steps)[needed]])
        tops = np.arange(logs.shape[1]) == column[:, None]
        line, x = np.concatenate([owners, line[kept]]), np.concatenate([more, x[kept]])
        logs = np.vstack([rough(owners, more), logs[kept]])
        settled = np.vstack([np.pad(tops, ((0, needed.sum()), (0, 0))), settled[kept]])
        order = np.lexsort((x, line))
        order = order[np.append(True, (np.diff(x[order]) != 0) | (np.diff(line[order]) != 0))]
        line, x, logs, settled = line[order], x[order], logs[order], settled[order]
    return Scan(count, line, x, logs[:, 0])


def _peaks(line: Array, x: Array, logs: Array, settled: Array) -> tuple[Array, Array]:
    """The points that may stand beside a far higher one, and the column of the logs in which they do.

    A factor's peak counts too: if it has heavy tails, it can hide on the slope of another factor.
    """
    rises = np.zeros(logs.shape, dtype=bool)
    rises[1:-1] = (line[2:] == line[:-2])[:, None] & (logs[1:-1] > logs[:-2]) & (logs[1:-1] >= logs[2:])
    middle, column = np.nonzero(rises & ~settled)
    three = middle[:, None] + np.arange(-1, 2)
    unresolved = ~_is_resolved(x[three], logs[three, column[:, None]])
    middle, column = middle[unresolved], column[unresolved]
    first = np.diff(middle, prepend=-1) != 0  # one at a time, since closing in on one peak may resolve the other
    return middle[first], column[first]


def _is_resolved(x: Array, log: Array) -> Array:
    """Whether three points around a peak leave no room for a much higher one, not even one with Cauchy tails."""
    falls, widths = log[:, 1:2] - log[:, ::2], np.abs(x[:, ::2] - x[:, 1:2])
    slack = _RESOLVED + 1e-11 * np.abs(log[:, 1])
    level = np.maximum(falls, falls / widths * widths[:, ::-1]).max(axis=1) < slack
    return level | (widths.max(axis=1) < 1e-15 * np.abs(x[:, 1]))


def _closed_in(rough: Rough, line: Array, column: Array, x: Array, log: Array) -> tuple[Array, Array]:
    """From three points around each peak: its place, and its width on either side."""
    active = np.arange(len(x))
    for _ in range(_MOST_ZOOMS):
        (a, b, c), (low, high, next_low) = x[active].T, log[active].T
        left, right = (high - low) / (b - a), (next_low - high) / (c - b)
        bend = 2 * (left - right) / (c - a)
        vertex, width = (a + b) / 2 + left / bend, bend**-0.5
        # A parabola finds a normal peak at once. The other two points make any bracket shrink.
        tried = np.column_stack([vertex - width, vertex, vertex + width, b - (b - a) / 3, b + (c - b) / 3])
        spare = np.column_stack([b - (b - a) / 30, (a + c) / 2, b + (c - b) / 30, b, b])
        tried = np.where((tried > a[:, None]) & (tried < c[:, None]), tried, spare)
        places = np.hstack([x[active], tried])
        rows, found = np.arange(len(active))[:, None], rough(np.repeat(line[active], 5), tried.ravel())
        logs = np.hstack([log[active], found.reshape(len(active), 5, -1)[rows[:, 0], :, column[active]]])
        best = np.where((places > a[:, None]) & (places < c[:, None]), logs, -np.inf).argmax(axis=1)[:, None]
        # A point next to the best one, within rounding, would make a bracket that holds no peak.
        gap, least = places - places[rows, best], 1e-3 * np.fmin(width, np.minimum(b - a, c - b))[:, None]
        three = np.column_stack(
            [
                np.where(gap < -least, gap, -np.inf).argmax(axis=1),
                best,
                np.where(gap > least, gap, np.inf).argmin(axis=1),
            ]
        )
        three[:, 2] = np.where(gap[rows[:, 0], three[:, 2]] > 0, three[:, 2], 2)
        x[active], log[active] = places[rows, three], logs[rows, three]
        if not len(active := active[~_is_resolved(x[active], log[active])]):
            break
    falls, widths = log[:, 1:2] - log[:, ::2], np.abs(x[:, ::2] - x[:, 1:2])
    bent = np.sqrt(widths.sum(axis=1) / (2 * (falls / widths).sum(axis=1)))[:, None]
    widths = np.where(np.isfinite(bent) & (bent > widths / 10), np.minimum(bent, 8 * widths), widths)
    return x[:, 1:2], np.maximum(widths, np.spacing(np.abs(x[:, 1:2])))


def integrate_lines(fine: Fine, found: Scan, tolerance: Array) -> Integrals:
    """`tolerance` is each line's relative one. An error may exceed it, where rounding or the function forbid."""
    count, unit = found.count, found.rough_totals()
    possible = np.isfinite(unit)
    unit = np.where(possible, unit, 0)
    tolerance = tolerance + 1e-14 * np.abs(unit)
    line, left, right, bound, guess = found.stretches()
    bound, guess = np.exp(bound - unit[line]), np.exp(guess - unit[line])
    skipped = bound < 0.003 * tolerance[line]
    totals = np.bincount(line[skipped], guess[skipped], count).astype(float)
    errors = np.bincount(line[skipped], bound[skipped], count) + np.exp(found.beyond() - unit)
    line, left, right, bound = (each[~skipped] for each in (line, left, right, bound))
    kept: list[tuple[Array, ...]] = [(line[:0], left[:0], line[:0], left[:0])]
    for splits in range(_MOST_SPLITS + 1):
        if not len(line):
            break
        half = (right - left)[:, None] / 2
        x, lines = left[:, None] + half * (_NODES + 1), np.repeat(line, len(_NODES))
        asked = np.clip(0.3 * tolerance[line] / np.minimum(bound, 1), 0, _LOOSEST)
        log, noise, number = (part.reshape(x.shape) for part in fine(lines, x.ravel(), np.repeat(asked, len(_NODES))))
        values = np.exp(np.minimum(log - unit[line, None], 600)) * half
        sums, carried = values @ _WEIGHTS, (values * noise) @ _WEIGHTS
        error = np.abs(values @ _TO_COEFFICIENTS[-4:].T).sum(axis=1)
        scale = (totals + np.bincount(line, sums, count))[line]
        crowded = np.bincount(line, minlength=count)[line] > _MOST_STRETCHES
        rises, falls = log[:, 1:-1] - log[:, :-2], log[:, 1:-1] - log[:, 2:]
        has_peak = ((rises > 0) & (falls > 0) & (rises + falls > 2 * _RESOLVED + 1e-11 * np.abs(log[:, 1:-1]))).any(
            axis=1
        )
        done = (error <= 0.3 * tolerance[line] * scale + 2 * carried) & ~has_peak | crowded | (splits == _MOST_SPLITS)
        done |= half[:, 0] < 1e-14 * np.abs(left)
        totals += np.bincount(line[done], sums[done], count)
        errors += np.bincount(line[done], (error + carried)[done], count)
        weights = np.log(half * _WEIGHTS) + log
        kept.append((lines[np.repeat(done, len(_NODES))], x[done].ravel(), number[done].ravel(), weights[done].ravel()))
        line = np.tile(line[~done], 2)
        left, right, bound = _split(x[~done], values[~done])
    return Integrals(
        np.where(possible, unit + np.log(totals), -np.inf),
        np.where(possible, np.minimum(np.nan_to_num(errors / totals, nan=1), 1), 0),
        *map(np.concatenate, zip(*kept, strict=True)),
    )


def _split(x: Array, values: Array) -> tuple[Array, Array, Array]:
    """The ends of both parts, and rough bounds on their integrals. A tail is cut near its heavy end."""
    centroid = np.nan_to_num((values * _NODES) @ _WEIGHTS / (values @ _WEIGHTS))
    middle = np.where(np.abs(centroid) > 0.5, np.sign(centroid) * np.where(np.abs(centroid) > 0.9, 5, 3), 0)
    middle = 8 + middle.astype(int)[:, None]
    cut, nodes = np.take_along_axis(x, middle, axis=1)[:, 0], np.arange(len(_NODES))
    bounds = [np.where(side, values, 0).max(axis=1) for side in (nodes <= middle, nodes >= middle)]
    return np.concatenate([x[:, 0], cut]), np.concatenate([cut, x[:, -1]]), 2 * np.concatenate(bounds)
