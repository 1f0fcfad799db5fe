"""Which priors of a hand-written PyMC model are flat, which are sure to integrate to one, and which are centred."""

from typing import Any

import pymc as pm
from pymc.distributions.multivariate import _LKJCholeskyCov
from pymc.distributions.transforms import IntervalTransform, _default_transform
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph import ancestors
from pytensor.graph.basic import equal_computations

from crossbayes.backends.prior_factors import VariableKind

# These integrate to one under their own transform. A test measures each; all others are measured when they are used.
NORMALISED = (
    *(pm.Normal, pm.HalfNormal, pm.StudentT, pm.HalfStudentT, pm.Cauchy, pm.HalfCauchy, pm.Laplace, pm.Logistic),
    *(pm.LogNormal, pm.Exponential, pm.Gamma, pm.InverseGamma, pm.Weibull, pm.Beta, pm.Uniform, pm.VonMises),
    *(pm.TruncatedNormal, pm.Truncated, pm.Mixture, pm.Dirichlet, pm.MvNormal, pm.MvStudentT, pm.MatrixNormal),
    *(pm.KroneckerNormal, pm.ZeroSumNormal, pm.RandomWalk, pm.AR, pm.StickBreakingWeights, pm.LKJCorr),
    *(_LKJCholeskyCov, pm.Wishart, pm.GARCH11, pm.AsymmetricLaplace, pm.ExGaussian, pm.Gumbel, pm.Kumaraswamy),
    *(pm.Moyal, pm.Pareto, pm.Rice, pm.SkewNormal, pm.SkewStudentT, pm.Triangular, pm.Wald),
)


def kind_of(model: Any, variable: Any) -> VariableKind:
    if isinstance(variable.owner.op, pm.Flat) or (
        isinstance(variable.owner.op, pm.HalfFlat) and model.rvs_to_transforms[variable]
    ):
        return "flat"
    return "normalised" if _is_normalised(model, variable) else "other"


def location_and_scale(model: Any, variable: Any) -> list[Any] | None:
    """Those of a hierarchical prior: one on the whole line whose scale depends on other parameters."""
    if not isinstance(variable.owner.op, pm.Normal | pm.StudentT | pm.Cauchy | pm.Laplace | pm.Logistic):
        return None
    *_, location, scale = variable.owner.op.dist_params(variable.owner)
    is_hierarchical = not set(ancestors([scale])).isdisjoint(model.free_RVs)
    return [location, scale] if is_hierarchical and model.rvs_to_transforms[variable] is None else None


def _is_normalised(model: Any, variable: Any) -> bool:
    others = [each for each in model.basic_RVs if each is not variable]
    laws = [
        each
        for each in ancestors([variable], others)
        if each not in others and each.owner and isinstance(each.owner.op, MeasurableOp)
    ]
    if not all(isinstance(law.owner.op, NORMALISED) for law in laws):
        return False
    if isinstance(variable.owner.op, _LKJCholeskyCov):  # it takes any `sd_dist`, and cuts it at zero
        scales = [law for law in laws if law.owner is not variable.owner]
        if any(_default_transform(law.owner.op, law) is not pm.distributions.transforms.log for law in scales):
            return False
    transform, usual = model.rvs_to_transforms[variable], _default_transform(variable.owner.op, variable)
    if not (isinstance(transform, IntervalTransform) and isinstance(usual, IntervalTransform)):
        return transform is None or type(transform) is type(usual)
    value = model.rvs_to_values[variable]
    return equal_computations(*([each.backward(value, *variable.owner.inputs)] for each in (transform, usual)))
