"""Transforms: how a parameter's allowed values are reached from unconstrained numbers, in which samplers move.

The conventions are Stan's (Stan Reference Manual, Constraint Transforms). Values have the points along a last axis.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.models.language.evaluate import evaluate
from crossbayes.models.language.expressions import Expr, Law, Number, Truncated
from crossbayes.models.language.laws import family_of, support_of


@dataclass(frozen=True)
class Bounded:
    """Each element by itself between two `ends`: as it is, through exp for one end, or the logistic function for two.

    If `narrowed`, the ends are tighter than the prior's support, and it is not renormalised. They may then be infinite
    when the program runs.
    """

    ends: tuple[Expr, Expr]
    narrowed: bool = False

    elementwise: ClassVar[bool] = True  # so its Jacobian is diagonal
    standard: ClassVar[bool] = True  # every library has the same one, so a point means the same to them all

    def size(self, elements: int) -> int:
        """The number of unconstrained coordinates."""
        return elements

    def constrain(self, free: Array, batch: Batch) -> tuple[Array, Array]:
        """The values, and terms that add up to the log Jacobian."""
        return between(free, *(evaluate(end, batch) for end in self.ends))

    def unconstrain(self, value: Array, batch: Batch) -> Array:
        return unbounded(value, *(evaluate(end, batch) for end in self.ends))

    def independent(self, value: Array) -> Array:
        """For each point, the positions of the elements over which the density is taken. The rest follow."""
        return np.indices(value.shape)[0]

    def map(self, change: Callable[[Expr], Expr]) -> "Bounded":
        return replace(self, ends=(change(self.ends[0]), change(self.ends[1])))


@dataclass(frozen=True)
class Simplex:
    """Shares that sum to one, by the inverse isometric log ratio. Its methods mean what those of `Bounded` do."""

    ends: ClassVar[tuple[Expr, Expr]] = (Number(0.0), Number(1.0))
    narrowed: ClassVar[bool] = False
    elementwise: ClassVar[bool] = False
    standard: ClassVar[bool] = False

    def size(self, elements: int) -> int:
        return elements - 1

    def constrain(self, free: Array, batch: Batch) -> tuple[Array, Array]:
        count = np.arange(1.0, len(free) + 1)[:, None]
        weighted = free / np.sqrt(count * (count + 1))
        zeros = np.zeros((1, free.shape[1]))
        logits = np.vstack([np.cumsum(weighted[::-1], axis=0)[::-1], zeros]) - np.vstack([zeros, count * weighted])
        logits -= logits.max(axis=0)
        logits -= np.log(np.exp(logits).sum(axis=0))
        return np.exp(logits), logits + 0.5 * np.log(len(logits)) / len(logits)

    def unconstrain(self, value: Array, batch: Batch) -> Array:
        logs, count = np.log(value), np.arange(1.0, len(value))[:, None]
        return (np.cumsum(logs[:-1], axis=0) - count * logs[1:]) / np.sqrt(count * (count + 1))

    def independent(self, value: Array) -> Array:
        """Any one could be left out. It is the largest, whose small changes are lost in rounding."""
        return np.argsort(value, axis=0)[:-1]

    def map(self, change: Callable[[Expr], Expr]) -> "Simplex":
        return self


type Transform = Bounded | Simplex


def transform_for(prior: Law) -> Transform:
    """The one that reaches exactly the prior's support."""
    match family_of(prior).dependence:
        case "none" | "gaussian":
            # The libraries would wrap an angle around, which leaves its density without an integral.
            return Bounded(support_of(prior), narrowed=isinstance(prior, Truncated) or family_of(prior).support.circle)
        case "shares":
            return Simplex()
        case "total":
            raise AssertionError("the checker refuses counts with a total as a prior")


def between(free: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The constrained value and the log of its derivative. A bound is infinite for all elements or for none."""
    has_lower, has_upper = (lower != -np.inf).any(), (upper != np.inf).any()
    if has_lower and has_upper:
        small = np.exp(-np.abs(free))
        step = (upper - lower) * small / (1 + small)
        return np.where(free > 0, upper - step, lower + step), np.log(upper - lower) - np.abs(free) - 2 * np.log1p(
            small
        )
    if has_lower or has_upper:
        return (lower + np.exp(free) if has_lower else upper - np.exp(free)), free
    return free, np.zeros((len(free), 1))


def unbounded(value: Array, lower: Array, upper: Array) -> Array:
    """The inverse of `between`."""
    has_lower, has_upper = (lower != -np.inf).any(), (upper != np.inf).any()
    if has_lower and has_upper:
        return np.log(value - lower) - np.log(upper - value)
    return np.log(value - lower) if has_lower else np.log(upper - value) if has_upper else value
