"""What follows from the table of families for one prior or likelihood, wrappers included: its arguments and support."""

import math
from functools import partial, reduce

from crossbayes.models.language.expressions import Distribution, Expr, Law, Number, Truncated, call
from crossbayes.models.language.families import FAMILIES, LISTED_VALUES, Family, Role


def family_of(law: Law) -> Family:
    return FAMILIES[law.base.family]


def arguments_of(law: Law) -> dict[str, Expr]:
    return dict(zip(family_of(law).arguments, law.base.args, strict=True))


def arguments_as(law: Law, *roles: Role) -> list[Expr]:
    """The arguments that have one of these roles."""
    pairs = zip(family_of(law).arguments.values(), law.base.args, strict=True)
    return [expr for argument, expr in pairs if argument.role in roles]


def location_and_scale(law: Law) -> tuple[Expr, Expr] | None:
    """If it has both, for each element by itself."""
    locations, scales = arguments_as(law, "location"), arguments_as(law, "scale")
    return (locations[0], scales[0]) if locations and scales and not family_of(law).multivariate else None


def lists_its_values(law: Law) -> bool:
    """As Discrete(values, weights) does."""
    return family_of(law).support == LISTED_VALUES


def cuts_of(law: Law) -> tuple[list[Expr], list[Expr]]:
    """The lower and the upper bounds that its wrappers state."""
    match law:
        case Distribution():
            return [], []
        case Truncated(inner, lower, upper):
            lowers, uppers = cuts_of(inner)
            return [*lowers, lower] if lower else lowers, [*uppers, upper] if upper else uppers


def support_of(law: Law) -> tuple[Expr, Expr]:
    """The lower and the upper end of the support of each element, truncation included."""
    support, (lowers, uppers) = family_of(law).support, cuts_of(law)
    lower, upper = (
        arguments_of(law)[end] if isinstance(end, str) else Number(end) for end in (support.lower, support.upper)
    )
    return tightest("maximum", [lower, *lowers]), tightest("minimum", [upper, *uppers])


def walls_of(law: Law) -> tuple[list[Expr], list[Expr]]:
    """The lower and the upper bounds of an outcome that may depend on parameters, and that no density enforces."""
    (lowers, uppers), family = cuts_of(law), family_of(law)
    if not family.discrete and isinstance(family.support.lower, str):
        lowers = [arguments_of(law)[family.support.lower], *lowers]
    if not family.discrete and isinstance(family.support.upper, str):
        uppers = [arguments_of(law)[family.support.upper], *uppers]
    return lowers, uppers


def is_infinite(bound: Expr) -> bool:
    return isinstance(bound, Number) and math.isinf(bound.value)


def tightest(op: str, bounds: list[Expr]) -> Expr:
    """`op` is "maximum" for lower bounds, and "minimum" for upper ones."""
    return reduce(partial(_tighter, op), bounds)


def _tighter(op: str, own: Expr, cut: Expr) -> Expr:
    if isinstance(own, Number) and isinstance(cut, Number):
        return Number((max if op == "maximum" else min)(own.value, cut.value))
    return cut if is_infinite(own) else call(op, own, cut)
