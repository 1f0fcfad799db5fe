"""The integral of a part of a prior, which has no gradient and no sampler of its own."""

import math

import numpy as np

from crossbayes.arrays import Array
from crossbayes.evidence.bridge.estimator import Posterior, bridge
from crossbayes.evidence.diagnostics import ess_mean
from crossbayes.evidence.estimate import Estimate, LogDensity
from crossbayes.evidence.health import health_of
from crossbayes.evidence.modes import find_modes
from crossbayes.evidence.quadrature.integrate import Integrand, integrate
from crossbayes.evidence.reasons import Reason

MOST_COORDINATES = 100
_MOST_FOR_QUADRATURE = 3
_CHAINS, _DRAWS, _ENOUGH_DRAWS = 32, 400, 2000
_THINNINGS = (1, 3, 9, 27)


def unknown(why: str) -> Estimate:
    return Estimate(0.0, math.inf, Reason("unknown_prior_mass", why))


def log_integral(log_density: LogDensity, starts: Array, precision: float, rng: np.random.Generator) -> Estimate:
    if (dimension := starts.shape[1]) > MOST_COORDINATES:
        return unknown(f"it joins more than {MOST_COORDINATES} numbers")
    if not (modes := find_modes(log_density, starts if dimension <= 20 else starts[:2])):
        return unknown("it has no peak, and may be improper")
    if dimension <= _MOST_FOR_QUADRATURE:
        return integrate(Integrand(log_density, 20 * dimension), modes, precision / 10, goal=precision / 100).estimate
    if sum(mode.settled for mode in modes) != 1:
        return unknown("it has several peaks, or none")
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
