"""Which priors of a hand-written NumPyro model are flat, which are sure to integrate to one, and which are centred."""

from typing import Any

import numpyro.distributions as dist
from numpyro.distributions import constraints

from crossbayes.backends.prior_factors import VariableKind

# These integrate to one. A test measures each; all others, and subclasses, are measured when they are used.
NORMALISED = (
    *(dist.Normal, dist.HalfNormal, dist.StudentT, dist.Cauchy, dist.HalfCauchy, dist.Laplace, dist.Logistic),
    *(dist.LogNormal, dist.Exponential, dist.Gamma, dist.InverseGamma, dist.Weibull, dist.Beta, dist.BetaProportion),
    *(dist.Uniform, dist.LeftTruncatedDistribution, dist.RightTruncatedDistribution, dist.Dirichlet, dist.CAR),
    *(dist.TwoSidedTruncatedDistribution, dist.MultivariateNormal, dist.MultivariateStudentT, dist.MatrixNormal),
    *(dist.LowRankMultivariateNormal, dist.GaussianRandomWalk, dist.LKJCholesky, dist.ZeroSumNormal, dist.LKJ),
    *(dist.Wishart, dist.VonMises, dist.Chi2, dist.Pareto, dist.Gumbel, dist.AsymmetricLaplace, dist.LogUniform),
)


def kind_of(site: dict[str, Any]) -> VariableKind:
    if _is_flat(site["fn"]):
        return "flat"
    return "normalised" if site["scale"] is None and _is_normalised(site["fn"]) else "other"


def location_and_scale(law: Any) -> tuple[Any, Any] | None:
    if type(law) in (dist.Independent, dist.ExpandedDistribution):
        return location_and_scale(law.base_dist)
    has_them = type(law) in (dist.Normal, dist.StudentT, dist.Cauchy, dist.Laplace, dist.Logistic)
    return (law.loc, law.scale) if has_them else None


def _is_flat(law: Any) -> bool:
    """A masked prior scores nothing, which is how NumPyro's manual writes an improper one."""
    if isinstance(law, dist.MaskedDistribution):
        return law._mask is False or _is_flat(law.base_dist)
    if type(law) in (dist.Independent, dist.ExpandedDistribution):
        return _is_flat(law.base_dist)
    return isinstance(law, dist.ImproperUniform)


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
