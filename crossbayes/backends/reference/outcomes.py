"""Draws random outcomes of a likelihood, given parameters: for predictive checks and simulations."""

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.backends.reference.families import continuous_draw, formulas_of
from crossbayes.models.language.evaluate import evaluate
from crossbayes.models.language.expressions import Distribution, Law
from crossbayes.models.language.laws import family_of, support_of

_REJECTION_ROUNDS = 200


def draw_outcomes(law: Law, batch: Batch, dims: tuple[int, ...], count: int, rng: np.random.Generator) -> Array:
    """For each of `count` points, an outcome of shape `dims`. NaN where a truncated count could not be drawn."""
    args, shape, random = [evaluate(arg, batch) for arg in law.base.args], (*dims, count), formulas_of(law).random
    if random and isinstance(law, Distribution):  # ten to a hundred times as fast as inverting
        return random(rng, shape, *args)
    lower, upper = (evaluate(end, batch) for end in support_of(law))
    if family_of(law).multivariate and len(dims) == 2:
        return np.array([continuous_draw(law, args, lower, upper, rng.uniform(size=shape[1:])) for _ in range(dims[0])])
    if not family_of(law).discrete:
        return continuous_draw(law, args, lower, upper, rng.uniform(size=shape))
    assert random is not None, f"the reference cannot draw from {law.base.family}"
    outcomes = np.full(shape, np.nan)
    for _ in range(_REJECTION_ROUNDS):
        drawn = random(rng, shape, *args)
        outcomes = np.where(np.isnan(outcomes) & (drawn >= lower) & (drawn <= upper), drawn, outcomes)
        if not np.isnan(outcomes).any():
            break
    return outcomes
