"""Random outcomes of a likelihood, given parameters."""

from collections.abc import Callable

import numpy as np

from crossbayes.backends.reference.prior import continuous_draw
from crossbayes.models.ir.model import Array
from crossbayes.models.language.evaluate import Batch, evaluate
from crossbayes.models.language.expressions import Distribution
from crossbayes.models.language.families import family_of, support_of

_LARGEST_RATE = 1e15  # NumPy's Poisson generator refuses much more
_REJECTION_ROUNDS = 200
# Ten to a hundred times as fast as inverting the distribution function, which the others and truncations need.
_DIRECT: dict[str, Callable[..., Array]] = {
    "Normal": lambda rng, size, loc, scale: loc + scale * rng.standard_normal(size),
    "LogNormal": lambda rng, size, loc, scale: np.exp(loc + scale * rng.standard_normal(size)),
    "StudentT": lambda rng, size, df, loc, scale: loc + scale * rng.standard_t(df.clip(min=1e-300), size),
    "Gamma": lambda rng, size, shape, rate: rng.standard_gamma(shape, size) / rate,
}


def draw_outcomes(
    dist: Distribution, batch: Batch, dims: tuple[int, ...], count: int, rng: np.random.Generator
) -> Array:
    """For each of `count` points, an outcome of shape `dims`. NaN where a truncated count could not be drawn."""
    args, shape, family = [evaluate(arg, batch) for arg in dist.args], (*dims, count), family_of(dist)
    if dist.family == "Multinomial":
        chances = np.broadcast_to(args[1], shape[-2:]).T
        totals = np.broadcast_to(args[0], (*dims[:-1], count)).astype(np.int64)
        return np.swapaxes(rng.multinomial(totals, chances / chances.sum(axis=1, keepdims=True)), -1, -2) * 1.0
    lower, upper = (evaluate(end, batch) for end in support_of(dist))
    if family.multivariate and len(dims) == 2:
        return np.array(
            [continuous_draw(dist, args, lower, upper, rng.uniform(size=shape[1:])) for _ in range(dims[0])]
        )
    if dist.family in _DIRECT and not dist.truncated:
        return _DIRECT[dist.family](rng, shape, *args)
    if not family.discrete:
        return continuous_draw(dist, args, lower, upper, rng.uniform(size=shape))
    outcomes = np.full(shape, np.nan)
    for _ in range(_REJECTION_ROUNDS):
        drawn = _counts(dist.family, args, shape, rng)
        outcomes = np.where(np.isnan(outcomes) & (drawn >= lower) & (drawn <= upper), drawn, outcomes)
        if not np.isnan(outcomes).any():
            break
    return outcomes


def _counts(family: str, args: list[Array], shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    drawn: Array
    match family, args:
        case "Bernoulli", (p,):
            drawn = rng.uniform(size=shape) < p
        case "Binomial", (n, p):
            drawn = rng.binomial(n.astype(np.int64), p.clip(0, 1), shape)
        case "BetaBinomial", (n, a, b):
            drawn = rng.binomial(n.astype(np.int64), rng.beta(a, b, shape))
        case "Poisson", (rate,):
            drawn = rng.poisson(rate.clip(max=_LARGEST_RATE), shape)
        case "NegativeBinomial", (mean, dispersion):
            drawn = rng.poisson(rng.gamma(dispersion, mean / dispersion, shape).clip(max=_LARGEST_RATE))
        case _:
            drawn = (rng.uniform(size=shape)[..., None, :] > np.cumsum(args[0], axis=0)[:-1]).sum(axis=-2)
    return drawn * 1.0
