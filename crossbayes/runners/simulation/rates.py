"""Summaries over simulated data sets, each with its Monte Carlo error."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from crossbayes.arrays import Array
from crossbayes.results.records.simulation import Quantile, Rate, RequiredSize

SHARES = (0.05, 0.25, 0.5, 0.75, 0.95)


def _wilson(count: int, total: int, z: float) -> tuple[float, float]:
    """Wilson's (1927) score interval, which has a width even when nothing was counted."""
    centre, half = count + z**2 / 2, z * math.sqrt(count * (total - count) / total + z**2 / 4)
    return max(centre - half, 0) / (total + z**2), min((centre + half) / (total + z**2), 1)


def rate(count: int, total: int, unknown: int = 0) -> Rate:
    """`lower` and `upper` are a 95% interval, the upper end as if every unknown data set had counted."""
    low, high = _wilson(count, total, 1)
    return {
        "count": count,
        "chance": count / total,
        "error": (high - low) / 2,
        "lower": _wilson(count, total, 1.96)[0],
        "upper": _wilson(count + unknown, total, 1.96)[1],
    }


def quantiles(values: Array, unknown: int = 0) -> list[Quantile]:
    """The error spans the order statistics one binomial sd away, wherever the unknown values may lie."""
    ordered, total = np.sort(values), len(values) + unknown
    rows: list[Quantile] = []
    for share in SHARES if len(values) else ():
        spread = math.sqrt(total * share * (1 - share))
        low, high = math.floor(share * total - spread) - unknown, math.ceil(share * total + spread)
        value = float(ordered[min(int(share * len(values)), len(values) - 1)])
        inside = low >= 0 and high < len(values)
        error = (
            math.inf
            if not inside
            else 0.0
            if ordered[low] == ordered[high]
            else float(ordered[high] - ordered[low]) / 2
        )
        rows.append({"share": share, "value": value, "error": error})
    return rows


def size_reaching(target: float, sizes: Sequence[int], rates: Sequence[Rate]) -> RequiredSize:
    """The first size whose chance reaches the target; and, between the sizes, where the chance and its interval do."""

    def crossing(key: Literal["chance", "lower", "upper"]) -> float | None:
        chances = [each[key] for each in rates]
        first = next((i for i, chance in enumerate(chances) if chance >= target), None)
        if first is None or first == 0:
            return None
        return float(np.exp(np.interp(target, chances[first - 1 : first + 1], np.log(sizes[first - 1 : first + 1]))))

    listed = next((size for size, each in zip(sizes, rates, strict=True) if each["chance"] >= target), None)
    return {"n": listed, "interpolated": crossing("chance"), "lower": crossing("upper"), "upper": crossing("lower")}
