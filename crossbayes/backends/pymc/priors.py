"""The priors of a hand-written PyMC model: which are improper, and which may not integrate to one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.multivariate import _LKJCholeskyCov
from pymc.distributions.transforms import IntervalTransform, _default_transform
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph import ancestors
from pytensor.graph.basic import equal_computations

from crossbayes.arrays import Array
from crossbayes.backends.native import FlatPrior, PriorTerm, flat_prior

# These integrate to one under their own transform. A test measures each; all others are measured when they are used.
NORMALISED = (
    *(pm.Normal, pm.HalfNormal, pm.StudentT, pm.HalfStudentT, pm.Cauchy, pm.HalfCauchy, pm.Laplace, pm.Logistic),
    *(pm.LogNormal, pm.Exponential, pm.Gamma, pm.InverseGamma, pm.Weibull, pm.Beta, pm.Uniform, pm.VonMises),
    *(pm.TruncatedNormal, pm.Truncated, pm.Mixture, pm.Dirichlet, pm.MvNormal, pm.MvStudentT, pm.MatrixNormal),
    *(pm.KroneckerNormal, pm.ZeroSumNormal, pm.RandomWalk, pm.AR, pm.StickBreakingWeights, pm.LKJCorr),
    *(_LKJCholeskyCov, pm.Wishart, pm.GARCH11, pm.AsymmetricLaplace, pm.ExGaussian, pm.Gumbel, pm.Kumaraswamy),
    *(pm.Moyal, pm.Pareto, pm.Rice, pm.SkewNormal, pm.SkewStudentT, pm.Triangular, pm.Wald),
)


def coordinates_of(model: Any) -> dict[Any, slice]:
    """Where each free variable lies in an unconstrained point."""
    start = model.initial_point()
    ends = np.cumsum([0, *(start[model.rvs_to_values[variable].name].size for variable in model.free_RVs)]).tolist()
    return {variable: slice(*ends[i : i + 2]) for i, variable in enumerate(model.free_RVs)}


def priors_of(model: Any) -> tuple[tuple[PriorTerm, ...], tuple[FlatPrior, ...]]:
    """The priors whose mass must be measured, and the improper ones."""
    start, terms, improper = model.initial_point(), [], []
    for variable in model.free_RVs:
        is_flat, shape = (
            isinstance(variable.owner.op, pm.Flat | pm.HalfFlat),
            start[model.rvs_to_values[variable].name].shape,
        )
        if is_flat and (prior := flat_prior(variable.name, shape, _constraining(model, variable))):
            improper.append(prior)
        elif not _is_normalised(model, variable):
            terms.append(prior_term(model, variable))
    return tuple(terms), tuple(improper)


def _constraining(model: Any, variable: Any) -> Callable[[Array], Array]:
    value, transform = model.rvs_to_values[variable], model.rvs_to_transforms[variable]
    if transform is None:
        return np.exp if isinstance(variable.owner.op, pm.HalfFlat) else np.asarray
    return pm.compile([value], transform.backward(value, *variable.owner.inputs), mode="FAST_COMPILE", random_seed=0)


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


def prior_term(model: Any, variable: Any) -> PriorTerm:
    start, coordinates = model.initial_point(), coordinates_of(model)
    values = [model.rvs_to_values[each] for each in coordinates]
    function = pm.compile(values, model.logp([variable], sum=False)[0], on_unused_input="ignore")
    place = list(coordinates).index(variable)

    def log_density(point: Array, own: Array) -> Array:
        given = [point[at].reshape(start[x.name].shape) for x, at in zip(values, coordinates.values(), strict=True)]
        rows = np.ascontiguousarray(own).reshape(len(own), *given[place].shape)
        return np.array([function(*given[:place], row, *given[place + 1 :]).ravel() for row in rows])

    return PriorTerm(variable.name, coordinates[variable], log_density)
