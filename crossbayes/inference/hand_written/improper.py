"""Recognises an improper prior, and describes it so that two models can be seen to share it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.errors import listing
from crossbayes.evidence.estimate import LogDensity

_ELSEWHERE = 0.37  # for the other coordinates: no bound that depends on them then looks like a usual one
_RUNGS = np.array([20, 40, 80, 160, 320, 600, 1e4, 1e8, 1e12])


@dataclass(frozen=True, order=True)
class ImproperPrior:
    """So many elements of a parameter, `over` a range without end. Unless it is flat, some values give its `shape`."""

    name: str
    elements: int
    over: str
    shape: str = ""


def endless_ranges(values: Callable[[Array], Batch], name: str, axes: list[int], dimension: int) -> set[str]:
    """The ranges without an end that the parameter has along these coordinates. At an end, little changes."""
    points = np.full((4, dimension), _ELSEWHERE)
    points[:, axes] = np.array([-60.0, 60, -120, 120])[:, None]
    with np.errstate(all="ignore"):
        near, far = np.split(values(points)[name].reshape(-1, 4), 2, axis=1)
        ends = np.where(np.isclose(near, far, rtol=1e-9, atol=2), far.round(12) + 0.0, np.copysign(np.inf, far))
    return {f"{min(pair):.12g} to {max(pair):.12g}" for pair in ends if not np.isfinite(pair).all()}


def shape_if_improper(log_density: LogDensity, start: Array, bounded: Array) -> str | None:
    """Some values of the density, if it does not fall off along a coordinate or along all together."""
    directions = np.vstack([np.eye(len(start)), np.ones(len(start))])
    for direction in (*directions, *-directions):
        rungs = _RUNGS[(700 if bounded[direction != 0].any() else np.inf) > _RUNGS]
        heights = log_density(start + rungs[:, None] * direction)
        heights = heights[np.isfinite(heights)]
        if len(heights) >= len(rungs) - 1 and heights[-1] > heights[-2] - 1e-6:
            probes = np.array([-1.3, 0.2, 1.7])[:, None] * np.cos(np.arange(len(start)))
            return " ".join(f"{height:.6f}" for height in log_density(probes).round(6) + 0.0)
    return None


def gathered(priors: Iterable[ImproperPrior]) -> tuple[ImproperPrior, ...]:
    counts = Counter[tuple[str, str, str]]()
    for each in priors:
        counts[each.name, each.over, each.shape] += each.elements
    return tuple(ImproperPrior(name, count, over, shape) for (name, over, shape), count in counts.items())


def names_of(priors: Iterable[ImproperPrior]) -> list[str]:
    return list(dict.fromkeys(name for each in priors for name in each.name.split(", ")))


def unshared(one: Collection[ImproperPrior], other: Collection[ImproperPrior]) -> str | None:
    """Why a Bayes factor between models with these improper priors is arbitrary, if it is."""
    names = listing(names_of(sorted({*one} ^ {*other})))
    return f"the models do not share the improper prior of {names}, so the value is arbitrary" if names else None
