"""Scores a hypothesis as it was written, at values of the model's own parameters."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit, log_ndtr

from crossbayes.backends.reference.densities import DENSITIES
from crossbayes.backends.reference.tails import log_mass
from crossbayes.models.ir.model import Array, Deterministic, Hypothesis, Model, Parameter
from crossbayes.models.ir.program import Term
from crossbayes.models.language.evaluate import OPERATIONS, Batch, batch_of, evaluate, total
from crossbayes.models.language.expressions import Apply, Distribution, Expr, Name, Number, call
from crossbayes.models.language.families import family_of, support_of


def with_deterministics(
    model: Model, values: Mapping[str, Array], parameters: Batch, only: set[str] | None = None
) -> Batch:
    batch = batch_of(values) | parameters
    for name, entry in model.definitions.items():
        if isinstance(entry, Deterministic) and (only is None or name in only):
            batch[name] = evaluate(entry.expr, batch)
    return batch


def satisfies(hypothesis: Hypothesis, values: Mapping[str, Array], parameters: Batch) -> Array:
    """Whether each point has the pinned values and lies in the region."""
    inside = np.ones(max((value.shape[-1] for value in parameters.values()), default=1), dtype=bool)
    for name, pinned in hypothesis.pins.items():
        elements = parameters[name].reshape(-1, parameters[name].shape[-1])
        for position, value in pinned.items():
            inside &= OPERATIONS["=="](elements[position], np.array([value]))
    if hypothesis.region is not None:
        needed = hypothesis.model.ancestors([hypothesis.region], through_priors=False)
        inside &= evaluate(hypothesis.region, with_deterministics(hypothesis.model, values, parameters, needed)).astype(
            bool
        )
    return inside


def log_parts(hypothesis: Hypothesis, values: Mapping[str, Array], parameters: Batch) -> dict[Term, Array]:
    """Each term of the joint density, element by element, not divided by a region's mass."""
    model = hypothesis.model
    batch = with_deterministics(model, values, parameters)
    with np.errstate(all="ignore"):
        parts = {Term("prior", name): _prior(p, hypothesis, batch) for name, p in model.parameters.items()}
        return parts | {
            Term("likelihood", name): _score(batch[name], dist, model, batch)
            for name, dist in model.likelihoods.items()
        }


def log_terms(hypothesis: Hypothesis, values: Mapping[str, Array], parameters: Batch) -> dict[Term, Array]:
    with np.errstate(all="ignore"):
        return {term: total(part) for term, part in log_parts(hypothesis, values, parameters).items()}


def outside_support(hypothesis: Hypothesis, values: Mapping[str, Array], parameters: Batch) -> Array:
    """Whether each point is impossible by a bound. A density may also be zero by overflow, which proves nothing."""
    model, outside = hypothesis.model, ~satisfies(hypothesis, values, parameters)
    batch = with_deterministics(model, values, parameters)
    free = {name: p.prior for name, p in model.parameters.items() if hypothesis.free_elements(name)}
    for name, dist in (free | model.likelihoods).items():
        if not family_of(dist).multivariate:
            lower, upper = (evaluate(end, batch) for end in support_of(dist))
            outside = outside | (total((batch[name] < lower) | (batch[name] > upper)) > 0)
    return outside


def _prior(parameter: Parameter, hypothesis: Hypothesis, batch: Batch) -> Array:
    value, free = batch[parameter.name], hypothesis.free_elements(parameter.name)
    pinned = sorted(hypothesis.pins.get(parameter.name, {}))
    if not free:
        return np.zeros(1)
    if pinned and parameter.prior.family == "Dirichlet":
        concentration, left = evaluate(parameter.prior.args[0], batch), 1 - value[pinned].sum(axis=0)
        return DENSITIES["Dirichlet"](value[free] / left, concentration[free]) - (len(free) - 1) * np.log(left)
    if pinned and parameter.prior.family == "MultivariateNormal":
        loc, cov = (np.moveaxis(evaluate(arg, batch), -1, 0) for arg in parameter.prior.args)
        gain = cov[:, free][:, :, pinned] @ np.linalg.pinv(np.nan_to_num(cov[:, pinned][:, :, pinned]))
        mean = loc[:, free] + (gain @ (value.T[:, pinned] - loc[:, pinned])[..., None])[..., 0]
        rest = cov[:, free][:, :, free] - gain @ cov[:, pinned][:, :, free]
        return DENSITIES["MultivariateNormal"](value[free], mean.T, np.moveaxis(rest, 0, -1))
    scores = _score(value, parameter.prior, hypothesis.model, batch)
    return scores[free] if pinned else scores


def _score(value: Array, dist: Distribution, model: Model, batch: Batch) -> Array:
    args = [evaluate(arg, batch) for arg in dist.args]
    if dist.family in ("Bernoulli", "Binomial") and (logit := _logit(dist.args[-1], model, batch)) is not None:
        scores = DENSITIES[dist.family + "Logit"](value, *args[:-1], logit)
        args[-1] = expit(logit)
    else:
        scores = DENSITIES[dist.family](value, *args)
    if family_of(dist).multivariate:
        return scores
    lower, upper = (evaluate(end, batch) for end in support_of(dist))
    if dist.truncated:
        scores = scores - log_mass(dist.family, args, lower, upper)
    return np.where((value >= lower) & (value <= upper), scores, -np.inf)


def _logit(probability: Expr, model: Model, batch: Batch) -> Array | None:
    """The log odds of expit(x) or Phi(x), which stay exact where the probability rounds to 0 or 1."""
    match probability:
        case Name(name) if isinstance(entry := model.definitions.get(name), Deterministic):
            return _logit(entry.expr, model, batch)
        case Apply("disturbed", (inner, _)):
            return _logit(inner, model, batch)
        case Apply("expit", (x,)):
            return evaluate(x, batch)
        case Apply("Phi", (x,)):
            return log_ndtr(evaluate(x, batch)) - log_ndtr(evaluate(call("neg", x), batch))
        case Apply("index", (base, position)) if (odds := _logit(base, model, batch)) is not None:
            return OPERATIONS["index"](odds, evaluate(position, batch))
        case Apply("-", (Number(1), other)) if (odds := _logit(other, model, batch)) is not None:
            return -odds
    return None
