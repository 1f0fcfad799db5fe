"""The mass of a hand-written prior, which a bound, an order or a dropped constant may have moved away from one.

Each parameter's prior is integrated alone, with its parents held fixed, because a whole hierarchy is hard to integrate
without its data. The masses multiply as long as none depends on its parents, which is tested.
"""

import math

import numpy as np

from crossbayes.arrays import Array, chunk_length
from crossbayes.backends.native import PriorTerm
from crossbayes.evidence.bridge.estimator import Posterior, bridge
from crossbayes.evidence.diagnostics import ess_mean
from crossbayes.evidence.estimate import Estimate, LogDensity
from crossbayes.evidence.health import health_of
from crossbayes.evidence.modes import find_modes
from crossbayes.evidence.quadrature.integrate import Integrand, integrate
from crossbayes.evidence.reasons import Reason

MOST_COORDINATES, MOST_UNLIKE_BLOCKS = 100, 50
_MOST_FOR_QUADRATURE = 3
_CHAINS, _DRAWS, _ENOUGH_DRAWS = 32, 400, 2000
_THINNINGS = (1, 3, 9, 27)


def log_prior_mass(term: PriorTerm, draws: Array, precision: float, rng: np.random.Generator) -> Estimate:
    """`draws` are whole points, by row, at which the prior is not zero."""
    starts, elsewhere = draws[rng.choice(len(draws), 6)], rng.uniform(-2, 2, draws.shape[1:])
    own = starts[:, term.coordinates]
    with np.errstate(all="ignore"):
        # The mass may be steady near the posterior and differ where the parents' own prior lies.
        settings = {
            scores.tobytes(): parents
            for parents in (*starts[:2], elsewhere, -elsewhere)
            if np.isfinite(scores := term.log_density(parents, own)).any(axis=0).all()
        }
        first, *others = (_given(term, parents, own, precision, rng) for parents in settings.values())
    gaps = [other - first for other in others]
    if doubt := first.reason or next((other.reason for other in others if other.reason), None):
        return _unknown(f"the prior of {term.name} may not integrate to one, and could not be measured ({doubt})")
    if any(abs(gap.value) > 5 * gap.error + 1e-6 for gap in gaps):
        return _unknown(f"the prior of {term.name} is not normalised, and its mass depends on other parameters")
    return Estimate(first.value, max([first.error, *(abs(gap.value) / 2 for gap in gaps)]))


def _unknown(why: str) -> Estimate:
    return Estimate(0.0, math.inf, Reason("unknown_prior_mass", why))


def _given(term: PriorTerm, parents: Array, starts: Array, precision: float, rng: np.random.Generator) -> Estimate:
    """The sum over the blocks. Those that score the same points alike share one integral, and so its error."""
    blocks = term.log_density(parents, starts).shape[1]
    by_block = starts.reshape(len(starts), blocks, -1)
    if by_block.shape[2] > MOST_COORDINATES:
        return _unknown(f"it joins more than {MOST_COORDINATES} numbers")
    probes = np.vstack([by_block[:, 0], by_block[:, -1], rng.normal(size=by_block[:, 0].shape)])
    scores = np.nan_to_num(term.log_density(parents, np.tile(probes, blocks)), nan=-np.inf)
    _, unlike, counts = np.unique(scores, axis=1, return_index=True, return_counts=True)
    if len(unlike) > MOST_UNLIKE_BLOCKS:
        return _unknown(f"it has more than {MOST_UNLIKE_BLOCKS} different parts")
    total = Estimate(0.0)
    for block, count in zip(unlike, counts, strict=True):
        mass = _log_integral(_of_block(term, parents, by_block[0], block), by_block[:, block], precision / count, rng)
        total += Estimate(count * mass.value, count * mass.error, mass.reason)
    return total


def _of_block(term: PriorTerm, parents: Array, by_block: Array, block: int) -> LogDensity:
    def scored(points: Array) -> Array:
        rows = np.repeat(by_block[None], len(points), axis=0)  # the other blocks stay where they are valid
        rows[:, block] = points
        return term.log_density(parents, rows.reshape(len(points), by_block.size))[:, block]

    def log_density(points: Array) -> Array:
        size = chunk_length(by_block.size)
        parts = [scored(points[i : i + size]) for i in range(0, len(points), size)]
        return np.nan_to_num(np.concatenate([[], *parts]), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    return log_density


def _log_integral(log_density: LogDensity, starts: Array, precision: float, rng: np.random.Generator) -> Estimate:
    dimension = starts.shape[1]
    if not (modes := find_modes(log_density, starts if dimension <= 20 else starts[:2])):
        return _unknown("it has no peak, and may be improper")
    if dimension <= _MOST_FOR_QUADRATURE:
        return integrate(Integrand(log_density, 20 * dimension), modes, precision / 10, goal=precision / 100).estimate
    if sum(mode.settled for mode in modes) != 1:
        return _unknown("it has several peaks, or none")
    centre, factor = modes[0].point, modes[0].factor
    for thinning in _THINNINGS:
        sample = _sampled(log_density, centre, factor, thinning, rng)
        if not (doubt := health_of(sample.points, 0).reason) and ess_mean(sample.points).min() > _ENOUGH_DRAWS:
            break
        points = sample.points.reshape(-1, dimension)  # the peak's curvature says little of a skewed density's spread
        centre, factor = points.mean(axis=0), np.linalg.cholesky(np.cov(points.T))
    return bridge(log_density, sample, rng, precision=precision / 2).estimate.flagged(doubt)


def _sampled(
    log_density: LogDensity, centre: Array, factor: Array, thinning: int, rng: np.random.Generator
) -> Posterior:
    """Metropolis steps that leave a Student t unchanged, so that they need no step size and no gradient.

    A t is a normal with a random scale: each step draws that scale given the point, and then turns towards a fresh
    normal point by a random angle.
    """
    dimension = len(centre)
    freedom = 3 + dimension

    def state_at(white: Array) -> list[Array]:
        scores, length = log_density(points := centre + white @ factor.T), freedom + np.square(white).sum(axis=1)
        return [points, scores, white, length, scores + (freedom + dimension) / 2 * np.log(length)]

    state, kept = state_at(np.zeros((_CHAINS, dimension))), []
    for step in range(-_DRAWS // 5 * thinning, _DRAWS * thinning):
        *_, white, length, log_ratio = state
        angle, scale = rng.uniform(0, np.pi / 2, _CHAINS), np.sqrt(length / rng.chisquare(freedom + dimension, _CHAINS))
        proposed = state_at((np.cos(angle) * white.T + np.sin(angle) * scale * rng.normal(size=white.T.shape)).T)
        accepted = proposed[-1] - log_ratio > -rng.exponential(size=_CHAINS)
        state = [np.where(accepted, new.T, old.T).T for new, old in zip(proposed, state, strict=True)]
        kept += [state[:2]] if step >= 0 and step % thinning == 0 else []
    return Posterior(*(np.stack(each, axis=1) for each in zip(*kept, strict=True)))
