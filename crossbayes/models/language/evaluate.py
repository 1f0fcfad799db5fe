"""Expressions in NumPy, for many points at once.

Every value has one extra, last axis that runs over the points, of length one where it is the same for all. A scalar
then broadcasts against a vector as it does in the language.
"""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from crossbayes.models.ir.model import Array
from crossbayes.models.language.expressions import Apply, Expr, Label, Name, Number

type Batch = dict[str, Array]

_SUMMED_PLAINLY = 1000
ROUNDING = 1e-13  # so that a grid's 3 * 0.1 equals 0.3
DISTURBANCE = 2.0**-46  # relative; 64 times the rounding of a double


def batch_of(values: Mapping[str, Any]) -> Batch:
    return {name: np.asarray(value)[..., None] for name, value in values.items()}


def evaluate(expr: Expr, batch: Mapping[str, Array]) -> Array:
    with np.errstate(all="ignore"):
        return _evaluate(expr, batch)


def evaluate_once(expr: Expr, values: Mapping[str, Any]) -> Array:
    """The plain value of an expression whose names all have plain values."""
    return evaluate(expr, _Unbatched(values))[..., 0]


def total(value: Array) -> Array:
    """The sum over everything but the points."""
    if value.size == value.shape[-1]:
        return value.reshape(-1)
    if value.size > _SUMMED_PLAINLY * value.shape[-1]:  # NumPy sums pairwise, and so keeps digits, only along a row
        return np.ascontiguousarray(_flatten(value).T).sum(axis=1)
    return value.sum(axis=tuple(range(value.ndim - 1)))


class _Unbatched(dict[str, Array]):
    def __init__(self, values: Mapping[str, Any]) -> None:
        self.plain = values

    def __missing__(self, name: str) -> Array:
        return np.asarray(self.plain[name])[..., None]


def _evaluate(expr: Expr, batch: Mapping[str, Array]) -> Array:
    match expr:
        case Number(value):
            return np.array([value])
        case Name(name):
            return batch[name]
        case Apply(op, args):
            return OPERATIONS[op](*[_evaluate(arg, batch) for arg in args])
        case Label():
            raise AssertionError("the checker resolves labels")


def _special(name: str) -> Callable[..., Array]:
    def function(*args: Array) -> Array:
        from scipy import special  # a bad study is refused sooner than SciPy loads

        return getattr(special, name)(*args)

    return function


def _widened(values: tuple[Array, ...]) -> list[Array]:
    points = max(value.shape[-1] for value in values)
    return [x if x.shape[-1] == points else np.broadcast_to(x, (*x.shape[:-1], points)) for x in values]


def _index(base: Array, position: Array) -> Array:
    whole = position.astype(np.intp)
    if whole.shape[-1] == 1:
        return base[whole[..., 0]]
    points = np.arange(whole.shape[-1])
    picked = np.moveaxis(_widened((base, position))[0], -1, 1)[whole, points]
    return np.moveaxis(picked, whole.ndim - 1, -1)


def _matmul(left: Array, right: Array) -> Array:
    if left.shape[-1] == 1 and right.ndim == 2:
        return left[..., 0] @ right
    rows, columns = "i" * (left.ndim - 2), "k" * (right.ndim - 2)
    return np.einsum(f"{rows}jb,j{columns}b->{rows}{columns}b", *_widened((left, right)))


def _flatten(value: Array) -> Array:
    return value.reshape(-1, value.shape[-1])


def _cholesky(matrices: Array) -> Array:
    """NaN for each matrix that is not positive definite; NumPy's own would raise for the whole batch."""
    factor = np.zeros(matrices.shape)
    for j in range(len(matrices)):
        column = matrices[j:, j] - np.einsum("ikb,kb->ib", factor[j:, :j], factor[j, :j])
        factor[j:, j] = column / np.sqrt(column[0])
    return factor


def disturbed(value: Array, salt: Array) -> Array:
    """As if rounded in another way. Equal values stay equal, and positions and counts of ordinary size stay whole."""
    value = np.asarray(value, dtype=float)
    with np.errstate(over="ignore"):
        mixed = (value.view(np.int64) ^ (np.asarray(salt).astype(np.int64) * 7919 + 1)) * np.int64(0x5851F42D4C957F2D)
        mixed = (mixed ^ (mixed >> 29)) * np.int64(0x2545F4914F6CDD1D)
    exact = (value == np.rint(value)) & (np.abs(value) < 2**27)
    return np.where(exact, value, value * (1 + mixed * (DISTURBANCE / 2**63)))


def _equal(left: Array, right: Array) -> Array:
    return (left == right) | (np.abs(left - right) < ROUNDING * np.abs(right))


def _everywhere(test: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda left, right: _flatten(test(left, right)).all(axis=0)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "neg": operator.neg,
    "@": _matmul,
    "index": _index,
    "list": lambda *items: np.stack(_widened(items)),
    "concat": lambda *parts: np.concatenate([_flatten(part) for part in _widened(parts)]),
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "square": np.square,
    "expit": _special("expit"),
    "logit": _special("logit"),
    "Phi": _special("ndtr"),
    "sum": total,
    "mean": lambda x: _flatten(x).mean(axis=0),
    "std": lambda x: _flatten(x).std(axis=0),
    "sd": lambda x: _flatten(x).std(axis=0, ddof=1),
    "len": lambda x: np.array([float(len(x))]),
    "==": _everywhere(_equal),
    "!=": lambda left, right: ~_everywhere(_equal)(left, right),
    "<": _everywhere(lambda left, right: (left < right) & ~_equal(left, right)),
    ">": _everywhere(lambda left, right: (left > right) & ~_equal(left, right)),
    "<=": _everywhere(lambda left, right: (left < right) | _equal(left, right)),
    ">=": _everywhere(lambda left, right: (left > right) | _equal(left, right)),
    "and": lambda *parts: reduce(np.logical_and, parts),
    "or": lambda *parts: reduce(np.logical_or, parts),
    "not": np.logical_not,
    # Only the passes write the rest.
    "max": lambda x: _flatten(x).max(axis=0),
    "min": lambda x: _flatten(x).min(axis=0),
    "maximum": np.maximum,
    "minimum": np.minimum,
    "floor": np.floor,
    "flatten": _flatten,
    "transpose": lambda x: x.swapaxes(0, 1),
    "cholesky": _cholesky,
    "diagonal": lambda x: np.einsum("iib->ib", x),
    "whole": np.rint,
    "position": np.rint,
    "wall": lambda x: np.where(x >= 0, 0.0, -np.inf),
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "softplus": lambda x: np.logaddexp(0, x),
    "log1mexp": lambda x: np.where(x > -0.693, np.log(-np.expm1(x)), np.log1p(-np.exp(x))),
    "log_Phi": _special("log_ndtr"),
    "probit_logit": lambda x: _special("log_ndtr")(x) - _special("log_ndtr")(-x),
    "gamma_p": _special("gammainc"),
    "gamma_q": _special("gammaincc"),
    "inc_beta": _special("betainc"),
    # Only the reference writes this, to measure rounding.
    "disturbed": disturbed,
}
