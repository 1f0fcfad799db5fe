"""Counts a posterior's separated modes, by climbs from many random starts."""

import math

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.protocol import Model
from crossbayes.evidence.ascent import ascend, laplace_log_mass
from crossbayes.evidence.estimate import shares
from crossbayes.inference.search.scouting import Rival
from crossbayes.inference.search.starts import Terrain

MOST_MODES = 8
_STARTS, _ITERATIONS, _LONGEST_STEP = 96, 400, 3.0
_FEWEST_VISITS = 3
_MATTERS = 1e-6  # a mode's share of the mass


def every_mode(model: Model, terrain: Terrain, draws: Array, rng: np.random.Generator) -> list[Rival]:
    """Those that matter, or none unless each was reached several times.

    If some were reached only once or twice, there are likely to be others that no climb reached at all.
    """
    dimension = draws.shape[2]
    starts = np.vstack([terrain.random_points(_STARTS // 2, rng), rng.uniform(-2, 2, (_STARTS // 2, dimension))])
    starts, longest = np.vstack([starts, draws[:, -1]]), np.where(terrain.bounded, _LONGEST_STEP, np.inf)
    widths = np.minimum(np.median(draws.std(axis=1), axis=0) + 1e-12, longest)

    def never(points: Array, heights: Array) -> Array:
        return np.zeros(len(points), dtype=bool)

    ends = ascend(model.gradient, starts, widths, np.zeros(starts.shape, dtype=bool), longest, _ITERATIONS, never, rng)
    modes, visits, left = list[Rival](), list[int](), np.isfinite(ends.heights)
    for i in np.argsort(-ends.heights):
        if left[i] and ends.converged[i]:
            point, own = ends.points[i], ends.widths[i]
            same = left & (np.abs(ends.points - point) < 2 * own).all(axis=1)
            left &= ~same
            if not math.isnan(log_mass := laplace_log_mass(model.gradient, point, ends.heights[i], own)):
                modes.append(Rival(point, own, log_mass, point))
                visits.append(int(same[:_STARTS].sum()))
    heavy = [i for i, share in enumerate(shares([mode.log_mass for mode in modes])) if share > _MATTERS]
    is_whole = 0 < len(heavy) <= MOST_MODES and min(visits[i] for i in heavy) >= _FEWEST_VISITS
    # A climb that is still under way, and as high as a mode, may be in another.
    is_whole = (
        is_whole and not (ends.heights[left] > model.evaluate(modes[heavy[0]].point[None])[0] - 5).sum() > _STARTS / 10
    )
    return [modes[i] for i in heavy] if is_whole else []
