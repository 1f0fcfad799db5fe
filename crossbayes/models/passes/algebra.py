"""Just enough symbolic algebra to solve an inequality for one unknown."""

import math
from collections.abc import Callable

import numpy as np

from crossbayes.models.language.evaluate import evaluate_once
from crossbayes.models.language.expressions import Apply, Expr, Name, Number, call, names_in, rewrite

type Range = tuple[float, float]
type Ranges = Callable[[str], Range]

ZERO, ONE = Number(0.0), Number(1.0)
EVERYTHING = (-math.inf, math.inf)

# Increasing functions: the inverse, and the range.
_INCREASING: dict[str, tuple[Callable[[float], float], Range]] = {
    "exp": (math.log, (0, math.inf)),
    "log": (lambda y: math.exp(y) if y < 709 else math.inf, EVERYTHING),
    "log1p": (lambda y: math.expm1(y) if y < 709 else math.inf, EVERYTHING),
    "sqrt": (lambda y: y * y, (0, math.inf)),
    "expit": (lambda y: math.log(y / (1 - y)), (0, 1)),
    "logit": (lambda y: (1 + math.tanh(y / 2)) / 2, EVERYTHING),
    "Phi": (lambda y: _probit(y), (0, 1)),
}


def _probit(p: float) -> float:
    from scipy.special import ndtri

    return float(ndtri(p))


def _simpler(expr: Expr) -> Expr:
    match expr:
        case Apply(op, args) if op != "list" and all(isinstance(arg, Number) for arg in args) and op != "concat":
            return Number(float(evaluate_once(expr, {})))
        case Apply("+", (Number(0), x)) | Apply("+" | "-", (x, Number(0))):
            return x
        case Apply("*", (Number(1), x)) | Apply("*" | "/", (x, Number(1))) | Apply("neg", (Apply("neg", (x,)),)):
            return x
        case Apply("-", (Number(0), x)) | Apply("*", (Number(-1), x)) | Apply("*" | "/", (x, Number(-1))):
            return _simpler(call("neg", x))
        case Apply("*" | "/", (Number(0), _)) | Apply("*", (_, Number(0))):
            return ZERO
        case Apply("-", (x, y)) if x == y:
            return ZERO
        case Apply("neg", (Apply("-", (x, y)),)):
            return call("-", y, x)
    return expr


def simplify(expr: Expr) -> Expr:
    return rewrite(expr, _simpler)


def _build(op: str, *args: Expr) -> Expr:
    return _simpler(call(op, *args))


def range_of(expr: Expr, ranges: Ranges) -> Range:
    """An interval that holds every element of the expression's value."""
    match expr:
        case Number(value):
            return value, value
        case Name(name):
            return ranges(name)
        case Apply(op, args):
            parts = [range_of(arg, ranges) for arg in args]
            with np.errstate(all="ignore"):
                low, high = _range_of_result(op, parts)
            return (-math.inf if math.isnan(low) else low), (math.inf if math.isnan(high) else high)
    return EVERYTHING


def _range_of_result(op: str, parts: list[Range]) -> Range:
    (low, high), (other_low, other_high) = parts[0], parts[-1]
    if op == "**" and other_low == other_high == 2:
        op = "square"
    if op == "/" and (other_low >= 0 or other_high <= 0):
        sign = 1 if other_low >= 0 else -1
        op, other_low, other_high = "*", *(1 / end if end else sign * math.inf for end in (other_high, other_low))
    match op:
        case "+":
            return low + other_low, high + other_high
        case "-":
            return low - other_high, high - other_low
        case "neg":
            return -high, -low
        case "*":
            corners = [a * b if a and b else 0.0 for a in (low, high) for b in (other_low, other_high)]
            return min(corners), max(corners)
        case "abs" | "square":
            near, far = max(low, -high, 0.0), max(-low, high)
            return (near, far) if op == "abs" else (near * near, far * far)
        case "**" if low >= 0:
            return 0.0, math.inf
        case "index" | "mean" | "max" | "min":
            return low, high
        case "maximum" | "minimum":
            pick = max if op == "maximum" else min
            return pick(low, other_low), pick(high, other_high)
        case "list" | "concat":
            return min(part[0] for part in parts), max(part[1] for part in parts)
        case "std" | "sd":
            return 0.0, math.inf
        case "sum":
            return (0.0 if low >= 0 else -math.inf), (0.0 if high <= 0 else math.inf)
        case _ if op in _INCREASING:
            ends = evaluate_once(call(op, Name("x")), {"x": [low, high]})
            return float(np.fmax(ends[0], _INCREASING[op][1][0])), float(ends[1])
    return EVERYTHING


def sign_of(expr: Expr, ranges: Ranges) -> int:
    """1 or -1 if the expression never changes sign, and otherwise 0."""
    low, high = range_of(expr, ranges)
    return int(low >= 0) - int(high <= 0)


def affine(expr: Expr, unknown: str) -> tuple[Expr, Expr] | None:
    """(slope, intercept) such that expr = slope * unknown + intercept, if there are such."""
    if unknown not in names_in(expr):
        return ZERO, expr
    if not isinstance(expr, Apply):
        return ONE, ZERO
    parts = [affine(arg, unknown) for arg in expr.args]
    match expr.op, parts:
        case "neg", [(slope, intercept)]:
            return _build("neg", slope), _build("neg", intercept)
        case (("+" | "-") as op, [(a, b), (c, d)]):
            return _build(op, a, c), _build(op, b, d)
        case (("*" | "/") as op, [(slope, intercept), (Number(0), factor)]):
            return _build(op, slope, factor), _build(op, intercept, factor)
        case "*", [(Number(0), factor), (slope, intercept)]:
            return _build("*", factor, slope), _build("*", factor, intercept)
    return None


def cancelled(expr: Expr) -> Expr:
    """The expression without the names that only seem to matter, as mu in (mu + d) - (mu - d)."""
    expr = simplify(expr)
    for name in names_in(expr):
        if (line := affine(expr, name)) and line[0] == ZERO:
            expr = line[1]
    return expr


def isolate(positive: Expr, unknown: str, ranges: Ranges) -> tuple[int, Expr] | None:
    """Solves `positive > 0`: (1, b) means unknown > b, (-1, b) means unknown < b, and (0, e) means e > 0."""
    return _isolate(positive, 1, ZERO, unknown, ranges)


def _isolate(expr: Expr, side: int, bound: Expr, unknown: str, ranges: Ranges) -> tuple[int, Expr] | None:
    """Solves side * (expr - bound) > 0 by undoing the outermost operation."""
    if line := affine(expr, unknown):
        gap = _build("-", bound, line[1])
        if line[0] == ZERO:
            return 0, _build("*", Number(-side), gap)
        sign = sign_of(line[0], ranges)
        return (side * sign, _build("/", gap, line[0])) if sign else None
    assert isinstance(expr, Apply)
    holders = [i for i, arg in enumerate(expr.args) if unknown in names_in(arg)]
    if len(holders) > 1:
        return None
    inner, other, first = expr.args[holders[0]], expr.args[-1 - holders[0]], holders[0] == 0
    sign = sign_of(other, ranges)
    match expr.op:
        case "neg":
            side, bound = -side, _build("neg", bound)
        case "+":
            bound = _build("-", bound, other)
        case "-":
            side, bound = (side, _build("+", bound, other)) if first else (-side, _build("-", other, bound))
        case "*" if sign:
            side, bound = side * sign, _build("/", bound, other)
        case "/" if sign and first:
            side, bound = side * sign, _build("*", bound, other)
        case "/" if sign == 1 == sign_of(inner, ranges) == sign_of(bound, ranges):
            side, bound = -side, _build("/", other, bound)
        case "square" | "**" if first and sign_of(inner, ranges) == 1 == sign_of(bound, ranges):
            power = Number(2.0) if expr.op == "square" else other
            if not isinstance(power, Number) or power.value == 0:
                return None
            side, bound = side * sign_of(power, ranges), _build("**", bound, Number(1 / power.value))
        case op if op in _INCREASING and isinstance(bound, Number):
            inverse, (low, high) = _INCREASING[op]
            if not low < bound.value < high:
                return 0, Number(side if bound.value <= low else -side)
            bound = Number(inverse(bound.value))
        case _:
            return None
    return _isolate(inner, side, bound, unknown, ranges)
