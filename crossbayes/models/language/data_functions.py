"""Functions that read data only. The checker computes them, so no backend needs them."""

from collections.abc import Callable

import numpy as np

from crossbayes.models.ir.model import Array
from crossbayes.models.language.evaluate import Batch, evaluate
from crossbayes.models.language.expressions import Apply, Expr


def _standardize(x: Array) -> Array:
    return (x - x.mean(axis=0)) / x.std(axis=0, ddof=1) if len(x) > 1 else np.full(x.shape, np.nan)


def _fitted(y: Array, predictors: Array) -> Array:
    """By least squares, with an intercept."""
    columns = np.nan_to_num(_standardize(predictors.reshape(len(y), -1)), posinf=0, neginf=0)
    return y.mean() + columns @ np.linalg.lstsq(columns, np.nan_to_num(y - y.mean()))[0]


def _group_means(y: Array, groups: Array) -> Array:
    codes = np.unique(groups, return_inverse=True)[1].ravel()[: len(y)]
    return (np.bincount(codes, y) / np.bincount(codes))[codes]


DATA_OPERATIONS: dict[str, Callable[..., Array]] = {
    "standardize": _standardize,
    "fitted": _fitted,
    "group_means": _group_means,
}


def derive(expr: Expr, batch: Batch) -> Array:
    """An entry of a checked model's `derived`, for each of many data sets."""
    if not (isinstance(expr, Apply) and expr.op in DATA_OPERATIONS):
        return evaluate(expr, batch)
    args = [evaluate(arg, batch) for arg in expr.args]
    count = max(arg.shape[-1] for arg in args)
    with np.errstate(all="ignore"):
        each = [DATA_OPERATIONS[expr.op](*(arg[..., i % arg.shape[-1]] for arg in args)) for i in range(count)]
    return np.stack(each, axis=-1)
