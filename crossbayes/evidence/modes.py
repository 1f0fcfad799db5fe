"""Finds the modes of a density from many starts at once, and how wide each is.

Newton's method on finite differences, taken in a frame that follows the curvature. Nothing then depends on the units
of the coordinates or on how strongly they are correlated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from crossbayes.arrays import Array
from crossbayes.evidence.estimate import LogDensity, log_sum_exp

type Densities = Callable[[Array, Array], Array]  # of points one a row, and the integrand that each belongs to

_STEP = 0.2  # of the finite differences, in standard deviations: wide enough to pass over a kink
_STRIDES = 2.0 ** np.array([-19, -16.5, -14, -10, -7, -5, -3, -2, -1, 0, 1, 2, 4, 6])
_ITERATIONS = 60
_SAME_MODE = 1.0  # standard deviations
_SAME_SLOPE = 4.0  # likewise, for a climb that did not settle
_MOST_UNSETTLED = 3
_MOST_STALLS = 12  # steps without a gain, in which the frame may still be finding its size


@dataclass(frozen=True)
class Mode:
    """If not `settled`, this is where a climb gave up, as on a thin ridge or a flat top, and its mass may be more."""

    point: Array
    log_density: float
    factor: Array  # a square root of the covariance
    settled: bool = True

    @property
    def covariance(self) -> Array:
        return self.factor @ self.factor.T

    @property
    def log_mass(self) -> float:
        """Laplace's approximation."""
        return self.log_density + np.linalg.slogdet(self.factor)[1] + len(self.point) * np.log(2 * np.pi) / 2

    def distance(self, points: Array) -> Array:
        return np.linalg.norm(np.linalg.solve(self.factor, (points - self.point).T), axis=0)


@dataclass(frozen=True)
class Peaks:
    """For each climb, a point, its log density, a root of the covariance there, and whether it is a mode."""

    points: Array
    heights: Array
    frames: Array
    settled: Array

    def distance(self, points: Array, which: Array) -> Array:
        offsets = (points - self.points[which])[..., None]
        return np.linalg.norm(np.linalg.solve(self.frames[which], offsets)[..., 0], axis=1)

    @property
    def log_masses(self) -> Array:
        return self.heights + np.linalg.slogdet(self.frames)[1]


def evaluations_per_start(dimension: int) -> int:
    """What a search usually takes."""
    return 15 * (dimension * (dimension + 1) + len(_STRIDES))


def climb(
    densities: Densities,
    which: Array,
    starts: Array,
    frames: Array,
    iterations: int = _ITERATIONS,
    finished: Callable[[Peaks, Array, Array], Array] | None = None,
) -> Peaks:
    """Newton's method from each start. `finished` is given the active climbs and their gains, and may end some."""
    dimension, settled = starts.shape[1], np.zeros(len(which), dtype=bool)
    state = Peaks(
        starts.copy(), densities(starts, which), np.broadcast_to(frames, (*starts.shape, dimension)).copy(), settled
    )
    active, stalls = np.flatnonzero(np.isfinite(state.heights)), np.zeros(len(which), dtype=int)
    gains = np.full(len(which), np.inf)
    for iteration in range(iterations):
        if finished is not None and len(active):
            active = active[~finished(state, active, gains[active])]
        if not len(active):
            break

        def own(tried: Array, owners: Array = which[active]) -> Array:
            return densities(tried, np.repeat(owners, len(tried) // len(owners)))

        with np.errstate(all="ignore"):
            moved = _newton_step(own, state.points[active], state.heights[active], state.frames[active], iteration)
            sane = np.abs(np.linalg.slogdet(np.nan_to_num(moved[2]))[1]) < 100 * dimension
        active = active[sane]
        gains[active] = moved[1][sane] - state.heights[active]
        stalls[active] = np.where(gains[active] < 1e-3, stalls[active] + 1, 0)
        state.points[active], state.heights[active], state.frames[active], settled[active] = (x[sane] for x in moved)
        active = active[~settled[active] & (stalls[active] < _MOST_STALLS)]
    return state


def holding(densities: Densities, held: Array) -> Densities:
    """For each integrand, the density with some coordinates held at values; the others are NaN in `held`.

    A held coordinate becomes a standard normal that affects nothing, so a climb from zero leaves it alone.
    """

    def with_held(points: Array, which: Array) -> Array:
        free = np.isnan(held)[which]
        spare = np.where(free, 0, points)
        return densities(np.where(free, points, held[which]), which) - np.einsum("ij,ij->i", spare, spare) / 2

    return with_held


def find_modes(log_density: LogDensity, starts: Array, known: Sequence[Mode] = ()) -> list[Mode]:
    """The known modes and the others that were reached, the heaviest first."""
    modes, seen = [mode for mode in known if mode.settled], np.zeros(len(starts), dtype=bool)

    def note_settled(state: Peaks) -> None:
        for i in np.flatnonzero(state.settled & ~seen):
            if all(mode.distance(state.points[i : i + 1])[0] > _SAME_MODE for mode in modes):
                modes.append(Mode(state.points[i].copy(), float(state.heights[i]), _triangular(state.frames[i])))
        seen[:] = state.settled

    def arrived(state: Peaks, active: Array, _: Array) -> Array:
        """A climb that is higher than a mode is on its way to another, however near it passes."""
        note_settled(state)
        return _on_a_slope_of(modes, state.points[active], state.heights[active], _SAME_MODE)

    if not len(starts):
        return list(known)
    ends = climb(
        lambda points, _: log_density(points), np.arange(len(starts)), starts, np.eye(starts.shape[1]), finished=arrived
    )
    note_settled(ends)
    unsettled = [mode for mode in known if not mode.settled] + _unsettled(log_density, ends, modes)
    most = len(modes) + _MOST_UNSETTLED
    for each in sorted(unsettled, key=lambda mode: -mode.log_mass):
        if len(modes) < most and not _leads_up_to(log_density, each, modes):
            modes.append(each)
    return sorted(modes, key=lambda mode: -mode.log_mass)


def noticeable(modes: Sequence[Mode], share: float) -> list[Mode]:
    total = log_sum_exp([mode.log_mass for mode in modes])
    return [mode for mode in modes if mode.log_mass >= total + np.log(share)]


def _on_a_slope_of(modes: Sequence[Mode], points: Array, heights: Array, reach: float) -> Array:
    near = np.zeros(len(points), dtype=bool)
    for mode in modes:
        near |= (mode.distance(points) < reach) & (heights < mode.log_density + 0.01)
    return near


def _leads_up_to(log_density: LogDensity, end: Mode, modes: Sequence[Mode]) -> bool:
    """Whether a straight way, with no valley in it, goes from this end to a mode that is as high."""
    if not (higher := [mode.point for mode in modes if mode.log_density > end.log_density - 0.01]):
        return False
    shares = np.array([1e-6, 1e-4, 0.01, *np.linspace(0.1, 0.9, 9), 0.99])[:, None, None]
    heights = log_density((end.point + shares * (np.array(higher) - end.point)).reshape(-1, len(end.point)))
    return bool((heights.reshape(len(shares), -1).min(axis=0) > end.log_density - 0.5).any())


def _unsettled(log_density: LogDensity, ends: Peaks, modes: Sequence[Mode]) -> list[Mode]:
    """Each axis of a frame is cut back to where the density has barely fallen, so that no mass is overstated."""
    lost = ~ends.settled & np.isfinite(ends.heights) & ~_on_a_slope_of(modes, ends.points, ends.heights, _SAME_SLOPE)
    sizes, found = 2.0 ** -np.arange(0, 48, 1.5), []
    for i in np.flatnonzero(lost)[np.argsort(-ends.heights[lost])][: 3 * _MOST_UNSETTLED]:
        point, frame = ends.points[i], ends.frames[i]
        steps = sizes[:, None, None] * frame.T
        tried = log_density((point + np.array([steps, -steps])).reshape(-1, len(point))).reshape(2, len(sizes), -1)
        close = (tried / 2).sum(axis=0) > ends.heights[i] - 1
        if close.any(axis=0).all() and np.diag(factor := _triangular(frame * sizes[close.argmax(axis=0)])).all():
            found.append(Mode(point.copy(), float(ends.heights[i]), factor, settled=False))
    return found


def _triangular(frame: Array) -> Array:
    lower = np.linalg.qr(frame.T, mode="r").T
    return lower * np.where(np.diag(lower) < 0, -1, 1)


def _newton_step(
    log_density: LogDensity, points: Array, heights: Array, frames: Array, iteration: int
) -> tuple[Array, Array, Array, Array]:
    """New points, heights and frames, and which have settled. The density gets as many points for each, in turn."""

    def around(offsets: Array) -> Array:
        tried = points[:, None] + offsets @ frames.transpose(0, 2, 1)
        return log_density(tried.reshape(-1, points.shape[1])).reshape(len(points), -1)

    slope, curvature = _derivatives(around, heights, points.shape[1])
    usable = (np.abs(curvature) < 1e150).all(axis=(1, 2))  # LAPACK fails on what is finite but has no finite square
    bends, axes = np.linalg.eigh(np.where(usable[:, None, None], curvature, 0))
    # Far from a mode the density's own rounding would swamp differences of unit curvature.
    unit = np.maximum(1, 1e-9 * np.abs(heights))[:, None]
    along = np.einsum("nij,ni->nj", axes, np.where(usable[:, None], slope, 0))
    step = along / np.maximum(np.abs(bends), 1e-6 * unit) + np.where(bends < 0, np.where(along < 0, -0.5, 0.5), 0)
    offsets = _STRIDES[:, None] * np.einsum("nij,nj->ni", axes, step)[:, None]
    tried = around(offsets)
    rows, best = np.arange(len(points)), tried.argmax(axis=1)
    gain = np.maximum(tried[rows, best] - heights, 0)
    moved = points + (gain > 0)[:, None] * np.einsum("nij,nj->ni", frames, offsets[rows, best])
    damping = 0.5 if iteration < 12 else 0.3  # at a flat top the full correction would swing for ever
    # On a straight slope the frame need grow no further than to where the density changes by one.
    size = np.maximum(np.abs(bends) / unit, np.minimum(np.square(along / unit), 1))
    stretch = np.where(usable[:, None], np.clip(size, 1e-3, 1e6) ** -damping, 0.1)
    settled = usable & (gain < 1e-3 * unit[:, 0]) & ((bends > 0.5 * unit) & (bends < 2 * unit)).all(axis=1)
    if settled.any():
        stretch[settled] = bends[settled] ** -0.5
    return moved, np.where(gain > 0, tried[rows, best], heights), frames @ axes * stretch[:, None], settled


def _derivatives(around: LogDensity, heights: Array, dimension: int) -> tuple[Array, Array]:
    """The gradient and minus the Hessian, by central differences."""
    first, second = np.array([*combinations(range(dimension), 2)], dtype=int).reshape(-1, 2).T
    axes = np.eye(dimension)
    offsets = _STEP * np.vstack([axes, axes[first] + axes[second]])
    forward, backward = np.split(around(np.vstack([offsets, -offsets])), 2, axis=1)
    bends = (2 * heights[:, None] - forward - backward) / _STEP**2
    curvature = bends[:, :dimension, None] * axes
    cross = (bends[:, dimension:] - bends[:, first] - bends[:, second]) / 2
    curvature[:, first, second] = curvature[:, second, first] = cross
    return (forward - backward)[:, :dimension] / (2 * _STEP), curvature
