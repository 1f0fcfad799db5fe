"""The priors of a hand-written NumPyro model: which are improper, and which may not integrate to one."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to
from numpyro.distributions.util import sum_rightmost
from numpyro.infer.util import constrain_fn

from crossbayes.arrays import Array
from crossbayes.backends.native import FlatPrior, PriorTerm, flat_prior
from crossbayes.backends.protocol import batches
from crossbayes.errors import StudyError

# These integrate to one. A test measures each; all others, and subclasses, are measured when they are used.
NORMALISED = (
    *(dist.Normal, dist.HalfNormal, dist.StudentT, dist.Cauchy, dist.HalfCauchy, dist.Laplace, dist.Logistic),
    *(dist.LogNormal, dist.Exponential, dist.Gamma, dist.InverseGamma, dist.Weibull, dist.Beta, dist.BetaProportion),
    *(dist.Uniform, dist.LeftTruncatedDistribution, dist.RightTruncatedDistribution, dist.Dirichlet, dist.CAR),
    *(dist.TwoSidedTruncatedDistribution, dist.MultivariateNormal, dist.MultivariateStudentT, dist.MatrixNormal),
    *(dist.LowRankMultivariateNormal, dist.GaussianRandomWalk, dist.LKJCholesky, dist.ZeroSumNormal, dist.LKJ),
    *(dist.Wishart, dist.VonMises, dist.Chi2, dist.Pareto, dist.Gumbel, dist.AsymmetricLaplace, dist.LogUniform),
)
_BATCH = 256


def priors_of(
    model: Callable[[], Any], sites: dict[str, Any], unravel: Callable[[Any], dict[str, Any]], dimension: int
) -> tuple[tuple[PriorTerm, ...], tuple[FlatPrior, ...]]:
    """The priors whose mass must be measured, and the improper ones."""
    places, terms, improper, after_discrete = unravel(np.arange(float(dimension))), [], [], False
    for name, site in sites.items():
        if name not in places:
            after_discrete = True
            continue
        law, own = site["fn"], np.asarray(places[name], dtype=int)
        if _is_flat(law) and (prior := flat_prior(name, own.shape, biject_to(law.support))):
            improper.append(prior)
        elif site["scale"] is not None or not _is_normalised(law):
            if after_discrete:
                cause = f"The prior of {name} must be normalised, and may depend on a discrete site before it."
                raise StudyError(cause, f"Sample {name} before the discrete sites, or sum those out in the model.")
            terms.append(prior_term(model, name, unravel, slice(own.min(), own.max() + 1)))
    return tuple(terms), tuple(improper)


def _is_flat(law: Any) -> bool:
    """A masked prior scores nothing, which is how NumPyro's manual writes an improper one."""
    if isinstance(law, dist.MaskedDistribution) and not np.all(law._mask):
        return True
    return isinstance(law, dist.ImproperUniform) or (hasattr(law, "base_dist") and _is_flat(law.base_dist))


def _is_normalised(law: Any) -> bool:
    if "support" in vars(law):
        return False
    if type(law) in (dist.Independent, dist.ExpandedDistribution):
        return _is_normalised(law.base_dist)
    if type(law) is dist.MixtureSameFamily:
        return _is_normalised(law.component_distribution)
    if type(law) is dist.TransformedDistribution and len(law.transforms) == 1:
        ranges = law.base_dist.support, law.transforms[0].domain
        is_whole = all(getattr(each, "base_constraint", each) == constraints.real for each in ranges)
        return is_whole and _is_normalised(law.base_dist)
    return type(law) in NORMALISED


def prior_term(
    model: Callable[[], Any], name: str, unravel: Callable[[Any], dict[str, Any]], coordinates: slice
) -> PriorTerm:
    def score(point: Any, own: Any) -> Any:
        free = unravel(point.at[coordinates].set(own))
        values = constrain_fn(handlers.seed(model, 0), (), {}, free)  # the seed is for any discrete sites
        site = handlers.trace(handlers.substitute(handlers.seed(model, 0), values)).get_trace()[name]
        scores = site["fn"].log_prob(site["value"]) * (1 if site["scale"] is None else site["scale"])
        slopes = biject_to(site["fn"].support).log_abs_det_jacobian(free[name], site["value"])
        axes = min(scores.ndim, slopes.ndim)
        return (sum_rightmost(scores, scores.ndim - axes) + sum_rightmost(slopes, slopes.ndim - axes)).ravel()

    scored = jax.jit(jax.vmap(score, (None, 0)))

    def log_density(point: Array, own: Array) -> Array:
        parts = [scored(point, np.resize(batch, (_BATCH, own.shape[1]))) for batch in batches(own, _BATCH)]
        return np.concatenate(parts)[: len(own)]

    return PriorTerm(name, coordinates, log_density)
