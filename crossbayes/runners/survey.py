"""A first look at a cell's density, in NumPy: where the modes are, where to start, and whether it can be proper."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from crossbayes.backends.protocol import Start
from crossbayes.backends.reference.interpreter import Interpreter
from crossbayes.backends.reference.prior import draw_in_cell, elements_of
from crossbayes.evidence.estimate import shares
from crossbayes.evidence.modes import Mode, evaluations_per_start, find_modes
from crossbayes.models.coordinates import bounds_of, unconstrain
from crossbayes.models.evaluate import batch_of, evaluate
from crossbayes.models.expressions import names_in
from crossbayes.models.program import Cell
from crossbayes.models.spec import Array

_WORK = 3e7  # densities times their cost, for the search for modes
_MOST_DIMENSIONS = 40
_NOTICEABLE = 1e-10  # a mode's share of the mass
NEEDS_A_CHAIN = 1e-3
_WALK = np.concatenate([np.arange(60.0), np.arange(60, 800, 10)])  # exp(-800) is below the smallest double


@dataclass(frozen=True)
class Survey:
    """`scattered` are dispersed points of finite density. If there is none, the data rule the cell out."""

    cell: Cell
    modes: list[Mode]
    scattered: Array

    @property
    def shares(self) -> Array:
        return shares([mode.log_mass for mode in self.modes])

    def near_posterior(self, count: int, rng: np.random.Generator) -> Array:
        """Points around the modes that matter, each in turn; without modes, the scattered ones."""
        if not self.modes:
            return self.scattered[np.resize(rng.permutation(len(self.scattered)), count)]
        heavy = [mode for mode, share in zip(self.modes, self.shares, strict=True) if share > NEEDS_A_CHAIN]
        modes = [heavy[i % len(heavy)] for i in range(count)]
        centres = np.array([mode.point for mode in modes])
        steps = np.array([mode.factor @ rng.standard_normal(len(mode.point)) for mode in modes])
        for _ in range(3):  # a curved or lopsided posterior may be far lower there than a normal one
            fall = np.array([mode.log_density for mode in modes]) - Interpreter(self.cell).evaluate(centres + steps)
            steps[fall > 10 + 3 * centres.shape[1]] *= 0.1
        return centres + steps

    def start(self, chains: int, rng: np.random.Generator) -> Start:
        points = self.near_posterior(chains, rng)
        covariance = self.modes[0].covariance if self.modes else None
        for draw in self.cell.program.draws:
            if draw.prior.family == "Dirichlet":  # the backends' simplex transforms differ
                own = self.cell.layout[draw.name]
                points[:, own] = rng.uniform(-0.5, 0.5, points[:, own].shape)
                if covariance is not None:
                    variance = np.diag(covariance)[own].mean()
                    covariance[own, :] = covariance[:, own] = 0
                    covariance[own, own] = variance * np.eye(own.stop - own.start)
        return Start(points, covariance)


def survey(cell: Cell, rng: np.random.Generator, similar: Survey | None = None) -> Survey:
    """A `similar` cell's modes shorten the search, as between the points of a curve."""
    log_density, dimension = Interpreter(cell).evaluate, cell.dimension
    if similar and len(similar.modes) == 1 and similar.cell.dimension == dimension:
        (mode,) = similar.modes
        if modes := find_modes(log_density, mode.point[None], mode.factor):
            return Survey(cell, modes, modes[0].point[None])
    count = int(np.clip(_WORK / cell.cost / 10, 16, 256))
    from_prior = unconstrain(cell, draw_in_cell(cell, rng.uniform(size=(elements_of(cell), count)))[0])
    pools = [np.nan_to_num(pool, posinf=0, neginf=0) for pool in (rng.uniform(-2, 2, (count, dimension)), from_prior)]
    heights = [log_density(pool) for pool in pools]
    if not np.isfinite(heights).any():
        pools = [np.sinh(rng.normal(0, 6, (16 * count, dimension))), rng.normal(0, 6, (16 * count, dimension))]
        heights = [log_density(pool) for pool in pools]
    better = max((0, 1), key=lambda i: (np.sort(heights[i])[len(heights[i]) // 2], np.isfinite(heights[i]).sum()))
    scattered = pools[better][np.isfinite(heights[better])]
    if not len(scattered) or dimension > _MOST_DIMENSIONS:
        return Survey(cell, [], scattered)
    searches = int(np.clip(_WORK / ((cell.cost + 200) * evaluations_per_start(dimension)), 2, 48))
    candidates, best = np.vstack(pools), np.argsort(-np.concatenate(heights))
    # The highest points find the main mode soonest, and the prior's own find the others.
    modes = find_modes(log_density, np.vstack([candidates[best[: (searches + 3) // 4]], pools[1][: searches * 3 // 4]]))
    if modes and dimension <= 10:  # a model that sees a parameter through its square has a mirror image of each mode
        mirrored = np.vstack([modes[0].point * (1 - 2 * np.eye(dimension)), -modes[0].point])
        high = log_density(mirrored) > modes[0].log_density - 30
        images = find_modes(log_density, mirrored[high & (modes[0].distance(mirrored) > 4)].reshape(-1, dimension))
        modes += [image for image in images if all(mode.distance(image.point[None])[0] > 1 for mode in modes)]
    modes.sort(key=lambda mode: -mode.log_mass)
    weights = shares([mode.log_mass for mode in modes])
    return Survey(cell, [mode for mode, share in zip(modes, weights, strict=True) if share > _NOTICEABLE], scattered)


def never_falls_off(found: Survey, improper: Collection[str]) -> str | None:
    """The first parameter with an improper prior along which the density levels out, however low that plateau lies."""
    cell, log_density = found.cell, Interpreter(found.cell).evaluate
    centre = found.modes[0].point if found.modes else found.scattered[0]
    for draw in cell.program.draws:
        if draw.term.name not in improper:
            continue
        is_log = draw.prior.family == "HalfFlat" or draw.bounds is not None
        for axis in range(cell.dimension)[cell.layout[draw.name]][:100]:
            moves = (
                np.array([30.0, 60, -30, -60])
                if is_log
                else np.array([1e8, 1e16, -1e8, -1e16]) * max(abs(centre[axis]), 1)
            )
            points = np.tile(centre, (4, 1))
            points[:, axis] += moves
            mass = log_density(points) + (0 if is_log else np.log(np.abs(moves)))
            if (np.isfinite(mass[1::2]) & (mass[1::2] > mass[::2] - 0.5)).any():
                return draw.term.name
    return None


def mass_out_of_reach(found: Survey) -> float:
    """Roughly the share of the posterior that lies closer to a bound than a double can resolve.

    Under Beta(0.2, 0.2), after successes alone, a thousandth of it is within 1e-16 of 1. No estimator sees that part,
    so it is read off the slope of the density along each bounded coordinate, just before the density fails.
    """
    cell, log_density, lost = found.cell, Interpreter(found.cell).evaluate, 0.0
    centre = found.modes[0].point if found.modes else found.scattered[0]
    moves = np.eye(cell.dimension)[scale_coordinates(cell)[:_MOST_DIMENSIONS]]
    moves = np.vstack([moves, -moves])
    here, *away = log_density(np.vstack([centre, centre + 12 * moves]))
    for move in moves[np.array(away) > here - 12]:  # what falls faster leaves less than 1e-13 out of reach
        heights = log_density(centre + _WALK[:, None] * move)
        last = int(np.argmin(np.isfinite(heights))) - 1
        if last > 6:
            slope = max((heights[last - 6] - heights[last]) / (_WALK[last] - _WALK[last - 6]), 1e-6)
            seen = np.trapezoid(np.exp(heights[:last] - heights[:last].max()), _WALK[:last])
            lost += np.exp(heights[last - 1] - heights[:last].max()) / slope / seen
    return min(float(lost), 1.0)


def scale_coordinates(cell: Cell) -> list[int]:
    """The coordinates that are logs of a scale, or logits of a share: single numbers first."""
    inputs, found = batch_of(cell.inputs), []
    for draw in sorted(cell.program.draws, key=cell.size_of):
        ends = bounds_of(draw)
        bounded = any(
            not inputs.keys() >= names_in(end).keys() or np.isfinite(evaluate(end, inputs)).any() for end in ends
        )
        if bounded and cell.size_of(draw) <= 6:
            found += [(draw.bounds is not None, i) for i in range(cell.dimension)[cell.layout[draw.name]]]
    return [i for _, i in sorted(found, key=lambda entry: entry[0])]
