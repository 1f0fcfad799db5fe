"""Rewrites x ~ Normal(loc, scale) as x = loc + scale * raw wherever the scale is itself a parameter.

See Papaspiliopoulos, Roberts and Sköld (2007), A general framework for the parametrization of hierarchical models.
"""

from dataclasses import replace

from crossbayes.models.ir.program import Define, Draw
from crossbayes.models.language.expressions import Distribution, Expr, Name, call, names_in
from crossbayes.models.passes.algebra import ONE, ZERO
from crossbayes.models.passes.draft import Draft

_LOCATION_SCALE = ("Normal", "Cauchy", "StudentT", "Laplace", "Logistic", "LogNormal")
_SCALE = ("HalfNormal", "HalfCauchy", "HalfStudentT")


def noncentre(draft: Draft) -> Draft:
    result, log_jacobian = draft.without_steps(), draft.log_jacobian
    random: set[str] = set()
    for step in draft.steps:
        if isinstance(step, Draw) and step.bounds is None and _has_random_scale(step.prior, random):
            raw = Name(f"{step.name} raw")
            standard, value, stretch = _standardised(step, raw)
            result.steps.extend([replace(step, name=raw.id, prior=standard), Define(step.name, value)])
            log_jacobian = call("+", log_jacobian, stretch)
        else:
            result.steps.append(step)
        if isinstance(step, Draw) or (isinstance(step, Define) and not random.isdisjoint(names_in(step.expr))):
            random.add(step.name)
    return replace(result, log_jacobian=log_jacobian)


def _has_random_scale(prior: Distribution, random: set[str]) -> bool:
    scaled = prior.family in (*_LOCATION_SCALE, *_SCALE, "MultivariateNormal")
    return scaled and not random.isdisjoint(names_in(prior.args[-1]))


def _standardised(draw: Draw, raw: Name) -> tuple[Distribution, Expr, Expr]:
    """The raw prior, the parameter in terms of the raw one, and the log determinant of that map."""
    family, (*others, scale) = draw.prior.family, draw.prior.args
    if family == "MultivariateNormal":
        factor = call("cholesky", scale)
        stretch = call("sum", call("log", call("diagonal", factor)))
        return Distribution("Normal", (ZERO, ONE)), call("+", others[0], call("@", factor, raw)), stretch
    stretch = call("sum", call("+", call("log", scale), call("*", ZERO, raw)))  # once for each element
    if family in _SCALE:
        return Distribution(family, (*others, ONE)), call("*", scale, raw), stretch
    *df, loc = others
    value = call("*", scale, raw) if loc == ZERO else call("+", loc, call("*", scale, raw))
    if family == "LogNormal":
        return Distribution("Normal", (ZERO, ONE)), call("exp", value), call("+", stretch, call("sum", value))
    return Distribution(family, (*df, ZERO, ONE)), value, stretch
