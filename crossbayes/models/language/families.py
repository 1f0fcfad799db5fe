"""The distributions of the language: argument names, their domains, and the support. No formulas."""

import math
from dataclasses import dataclass
from typing import Literal

from crossbayes.models.language.expressions import Distribution, Expr, Number, call

type Domain = Literal[
    "real", "positive", "nonnegative", "probability", "count", "simplex", "weights", "values", "covariance"
]
type Support = Literal["real", "positive", "nonnegative", "unit", "interval", "simplex", "count", "values"]


@dataclass(frozen=True)
class Family:
    arguments: dict[str, Domain]
    support: Support
    vector_arguments: tuple[str, ...] = ()  # those that describe one outcome, and so never run over the rows
    multivariate: bool = False
    improper: bool = False
    finite: bool = False

    @property
    def discrete(self) -> bool:
        return self.support in ("count", "values")


_LOCATION_SCALE: dict[str, Domain] = {"loc": "real", "scale": "positive"}

FAMILIES: dict[str, Family] = {
    "Normal": Family(_LOCATION_SCALE, "real"),
    "Cauchy": Family(_LOCATION_SCALE, "real"),
    "StudentT": Family({"df": "positive", **_LOCATION_SCALE}, "real"),
    "Laplace": Family(_LOCATION_SCALE, "real"),
    "Logistic": Family(_LOCATION_SCALE, "real"),
    "HalfNormal": Family({"scale": "positive"}, "nonnegative"),
    "HalfCauchy": Family({"scale": "positive"}, "nonnegative"),
    "HalfStudentT": Family({"df": "positive", "scale": "positive"}, "nonnegative"),
    "LogNormal": Family({"log_loc": "real", "log_scale": "positive"}, "positive"),
    "Exponential": Family({"rate": "positive"}, "nonnegative"),
    "Gamma": Family({"shape": "positive", "rate": "positive"}, "positive"),
    "InverseGamma": Family({"shape": "positive", "scale": "positive"}, "positive"),
    "Weibull": Family({"shape": "positive", "scale": "positive"}, "positive"),
    "Beta": Family({"a": "positive", "b": "positive"}, "unit"),
    "Uniform": Family({"lower": "real", "upper": "real"}, "interval"),
    "Dirichlet": Family({"concentration": "positive"}, "simplex", ("concentration",), multivariate=True),
    "MultivariateNormal": Family({"loc": "real", "cov": "covariance"}, "real", ("loc", "cov"), multivariate=True),
    "Multinomial": Family({"n": "count", "p": "simplex"}, "count", ("p",), multivariate=True),
    "Bernoulli": Family({"p": "probability"}, "count", finite=True),
    "Binomial": Family({"n": "count", "p": "probability"}, "count", finite=True),
    "BetaBinomial": Family({"n": "count", "a": "positive", "b": "positive"}, "count", finite=True),
    "Poisson": Family({"rate": "nonnegative"}, "count"),
    "NegativeBinomial": Family({"mean": "positive", "shape": "positive"}, "count"),
    "Categorical": Family({"p": "simplex"}, "count", ("p",), finite=True),
    "Discrete": Family({"values": "values", "weights": "weights"}, "values", ("values", "weights"), finite=True),
    "Flat": Family({}, "real", improper=True),
    "HalfFlat": Family({}, "positive", improper=True),
    "Jeffreys": Family({}, "positive", improper=True),
}

# Made by the passes; a study cannot name them.
LOWERED_FAMILIES: dict[str, Family] = {
    "BernoulliLogit": Family({"logit": "real"}, "count", finite=True),
    "BinomialLogit": Family({"n": "count", "logit": "real"}, "count", finite=True),
}

UNTRUNCATABLE = ("Bernoulli", "BetaBinomial", "Categorical", "Discrete")


def family_of(dist: Distribution) -> Family:
    return FAMILIES.get(dist.family) or LOWERED_FAMILIES[dist.family]


def arguments_of(dist: Distribution) -> dict[str, Expr]:
    return dict(zip(family_of(dist).arguments, dist.args, strict=True))


def support_of(dist: Distribution) -> tuple[Expr, Expr]:
    """The lower and upper end of the support of each element, truncation included."""
    lower: Expr = Number(-math.inf)
    upper: Expr = Number(math.inf)
    match family_of(dist).support:
        case "positive" | "nonnegative":
            lower = Number(0.0)
        case "unit" | "simplex":
            lower, upper = Number(0.0), Number(1.0)
        case "interval":
            lower, upper = dist.args
        case "count":
            lower = Number(0.0)
            upper = Number(1.0) if dist.family.startswith("Bernoulli") else arguments_of(dist).get("n", upper)
    return _tighter("maximum", lower, dist.lower), _tighter("minimum", upper, dist.upper)


def is_infinite(bound: Expr) -> bool:
    return isinstance(bound, Number) and math.isinf(bound.value)


def _tighter(op: str, own: Expr, cut: Expr | None) -> Expr:
    if cut is None:
        return own
    if isinstance(own, Number) and isinstance(cut, Number):
        return Number((max if op == "maximum" else min)(own.value, cut.value))
    return cut if is_infinite(own) else call(op, own, cut)
