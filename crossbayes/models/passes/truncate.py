"""The mass of a truncated distribution, from a few special functions that every backend has.

The libraries' own truncations cover different families and fail in the tails, so none of them is used.
"""

import math
from collections.abc import Callable

from crossbayes.models.language.evaluate import evaluate_once
from crossbayes.models.language.expressions import Distribution, Expr, Number, call
from crossbayes.models.language.families import family_of, support_of
from crossbayes.models.passes.draft import Draft

_LOG_2 = math.log(2)


def log_mass(dist: Distribution, draft: Draft) -> Expr:
    """log P(lower <= X <= upper), for each element."""
    own_lower, own_upper = support_of(Distribution(dist.family, dist.args))
    lower, upper = _cut(dist.lower, own_lower, 1, draft), _cut(dist.upper, own_upper, -1, draft)
    if family_of(dist).discrete:
        lower = lower and call("-", call("neg", call("floor", call("neg", lower))), 1)
        upper = upper and call("floor", upper)
    if lower is None or upper is None:
        return _tails(dist, lower)[1] if lower else _tails(dist, upper)[0] if upper else Number(0.0)
    # F(b) - F(a) = F(b) S(a) - F(a) S(b) keeps its digits in both tails, without a branch.
    (below_a, above_a), (below_b, above_b) = _tails(dist, lower), _tails(dist, upper)
    larger = call("+", below_b, above_a)
    return call("+", larger, call("log1mexp", call("-", call("+", below_a, above_b), larger)))


def _cut(bound: Expr | None, own: Expr, side: int, draft: Draft) -> Expr | None:
    """The bound, kept inside the family's own support; None if it cuts nothing off."""
    if bound is None or (isinstance(own, Number) and math.isinf(own.value)):
        return bound
    if draft.is_data(call("-", bound, own)) and (side * evaluate_once(call("-", bound, own), draft.shared) <= 0).all():
        return None
    return call("maximum" if side == 1 else "minimum", bound, own)


def _log(op: str, *args: Expr | float) -> Expr:
    return call("log", call(op, *args))


def _student(df: Expr, z: Expr) -> Expr:
    """F(z) = I_x(df/2, df/2) with x = (1 + z / sqrt(df + z^2)) / 2.

    Only a small x keeps its digits, so each side of zero has a factor that is constant on the other side.
    """

    def below(at: Expr) -> Expr:
        half = call("/", df, 2)
        return call("inc_beta", half, half, call("expit", call("*", 2, call("asinh", call("/", at, call("sqrt", df))))))

    upper_half = call("log1p", call("neg", below(call("neg", call("maximum", z, 0)))))
    return call("+", _log("*", 2, below(call("minimum", z, 0))), upper_half)


def _laplace(z: Expr) -> Expr:
    upper_half = call("log1p", call("*", -0.5, call("exp", call("neg", call("maximum", z, 0)))))
    return call("+", call("minimum", z, 0), upper_half)


_SYMMETRIC: dict[str, Callable[..., Expr]] = {
    "Normal": lambda z: call("log_Phi", z),
    "Cauchy": lambda z: _log("*", 2 / math.pi, call("atan", call("exp", call("asinh", z)))),
    "StudentT": _student,
    "Laplace": _laplace,
    "Logistic": lambda z: call("neg", call("softplus", call("neg", z))),
}


def _beta_tails(a: Expr, b: Expr, x: Expr) -> tuple[Expr, Expr]:
    return _log("inc_beta", a, b, x), _log("inc_beta", b, a, call("-", 1, x))


def _gamma_tails(shape: Expr, x: Expr) -> tuple[Expr, Expr]:
    return _log("gamma_p", shape, x), _log("gamma_q", shape, x)


def _shape(op: str, *args: Expr | float) -> Expr:
    """A row whose bound cuts nothing off has the shape 0, which the libraries reject; its limit is right."""
    return call("maximum", call(op, *args), 1e-30)


def _tails(dist: Distribution, x: Expr) -> tuple[Expr, Expr]:
    """log P(X <= x) and log P(X > x). The formulas are in DLMF chapter 8."""
    family, args = dist.family, dist.args
    if family == "LogNormal":
        family, x = "Normal", call("log", x)
    if family in _SYMMETRIC:
        z = call("/", call("-", x, args[-2]), args[-1])
        return _SYMMETRIC[family](*args[:-2], z), _SYMMETRIC[family](*args[:-2], call("neg", z))
    match family, args:
        case "HalfNormal" | "HalfCauchy" | "HalfStudentT", (*df, scale):
            above: Expr = call("+", _LOG_2, _SYMMETRIC[family[4:]](*df, call("neg", call("/", x, scale))))
        case "Exponential", (rate,):
            above = call("neg", call("*", rate, x))
        case "Weibull", (shape, scale):
            above = call("neg", call("**", call("/", x, scale), shape))
        case "Gamma", (shape, rate):
            return _gamma_tails(shape, call("*", rate, x))
        case "InverseGamma", (shape, scale):
            return _gamma_tails(shape, call("/", scale, x))[::-1]
        case "Poisson", (rate,):
            return _gamma_tails(_shape("+", x, 1), rate)[::-1]
        case "Beta", (a, b):
            return _beta_tails(a, b, x)
        case "Binomial", (n, p):
            return _beta_tails(_shape("+", x, 1), _shape("-", n, x), p)[::-1]
        case "NegativeBinomial", (mean, shape):
            return _beta_tails(_shape("+", x, 1), shape, call("/", mean, call("+", mean, shape)))[::-1]
        case "Uniform", (lower, upper):
            width = call("-", upper, lower)
            return _log("/", call("-", x, lower), width), _log("/", call("-", upper, x), width)
        case _:
            raise AssertionError(f"{family} has no distribution function")
    return call("log1mexp", above), above
