"""Repeated measurements: their summary, and whether two sets of them differ by more than noise."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import stdtr

from crossbayes.results.records.bench import RATES, Ranking, Spread

FEWEST_TO_COMPARE = 3
_CHANCE = 0.005
_SMALLEST_LEAD = 0.05


def summary(values: Sequence[float]) -> Spread:
    low, high = (min(values), max(values)) if len(values) > 1 else (None, None)
    return {"median": float(np.median(values)), "min": low, "max": high, "values": list(values)}


def is_worse(measure: str, these: Sequence[float], those: Sequence[float], margin: float) -> bool:
    """By more than the margin in the median, and beyond noise.

    That is a chance below 0.005 by Welch's test on the logs, or no overlap between five or more repeats of each, which
    has a chance of 1 in 252 and is not thrown by one very slow repeat.
    """
    if min(len(these), len(those)) < FEWEST_TO_COMPARE:
        return False
    sign = -1 if measure in RATES else 1
    a, b = (sign * np.log(np.clip(np.array(values, dtype=float), 1e-9, 1e300)) for values in (these, those))
    if not np.median(a) - np.median(b) > np.log1p(margin):
        return False
    if min(len(a), len(b)) >= 5 and a.min() > b.max():
        return True
    variances = np.array([a.var(ddof=1) / len(a), b.var(ddof=1) / len(b)]) + 1e-12
    dof = variances.sum() ** 2 / (variances**2 / [len(a) - 1, len(b) - 1]).sum()
    return bool(stdtr(dof, (b.mean() - a.mean()) / np.sqrt(variances.sum())) < _CHANCE)


def ranking(measure: str, values: Mapping[str, Sequence[float]]) -> Ranking:
    """`leaders` are those that the best cannot be told from. There is a `winner` only if it stands alone."""
    order = sorted(values, key=lambda name: float(np.median(values[name])), reverse=measure in RATES)
    leaders = [name for name in order if not is_worse(measure, values[name], values[order[0]], _SMALLEST_LEAD)]
    return {"order": order, "leaders": leaders, "winner": order[0] if len(leaders) == 1 < len(order) else None}
