"""Refuses data that a likelihood cannot produce at any value of its parameters, and censoring without one meaning."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from crossbayes.arrays import Array
from crossbayes.errors import StudyError, listing
from crossbayes.models.ir.model import Hypothesis, TypedModel
from crossbayes.models.language.evaluate import evaluate_once
from crossbayes.models.language.expressions import Censored, Expr, ExtraZeros, Law, Mixture, Truncated, text_of
from crossbayes.models.language.laws import (
    arguments_as,
    cuts_of,
    family_of,
    is_compound,
    layers,
    outcome_count,
    support_of,
)

type Faults = Iterator[tuple[Array, str]]  # where the data are wrong, and what is needed

_SLACK = 1e-9


def check_observations(model: TypedModel, values: Mapping[str, Array]) -> None:
    for name, dist in model.likelihoods.items():
        for wrong, needed in _Observed(values[name], model, values).faults(dist):
            if wrong.any():
                index = tuple(np.argwhere(wrong)[0])
                shown = listing(f"{x:.15g}" for x in np.ravel(values[name][index]))
                row = f" in row {index[0] + 1}" if index else ""
                cause = f"{name} is {shown}{row}, which {text_of(dist)} cannot produce."
                raise StudyError(cause, f"It needs {needed}. Correct the data or choose another likelihood.", dist.at)


def check_same_censoring(hypotheses: Sequence[Hypothesis], values: Mapping[str, Array]) -> None:
    """A range and an exact value are different observations."""
    first, *others = hypotheses
    for other in others:
        for name, law in other.model.likelihoods.items():
            own, usual = (_ranges(each, values[name], values) for each in (law, first.model.likelihoods[name]))
            if not np.array_equal(own, usual):
                cause = f"{name} is not censored in the same way under {first.name} and {other.name}."
                raise StudyError(cause, "Give every hypothesis the same `left`, `right` and `end`.", law.at)


def check_same_zeros(hypotheses: Sequence[Hypothesis], values: Mapping[str, Array]) -> None:
    """Behind a Hurdle a zero has a probability. Against a density, the Bayes factor would change with the unit."""
    for name in (name for name in hypotheses[0].model.likelihoods if (values[name] == 0).any()):
        laws = {
            h.name: h.model.likelihoods[name] for h in hypotheses if not family_of(h.model.likelihoods[name]).discrete
        }
        lumped = [key for key, law in laws.items() if any(isinstance(layer, ExtraZeros) for layer in layers(law))]
        if lumped and (plain := [key for key in laws if key not in lumped]):
            cause = f"A zero of {name} has a probability under {lumped[0]}, but only a density under {plain[0]}."
            raise StudyError(cause, "Give every hypothesis a Hurdle.", laws[plain[0]].at)


def _marks(law: Law, observed: Array, values: Mapping[str, Array]) -> tuple[Array, Array, Array]:
    """`left`, `right` and `end` for each observation."""
    given = {key: evaluate_once(mark, values) for key, mark in law.marks} if isinstance(law, Censored) else {}
    left, right, end, _ = np.broadcast_arrays(
        given.get("left", 0), given.get("right", 0), given.get("end", observed), observed
    )
    return left, right, end


def _ranges(law: Law, observed: Array, values: Mapping[str, Array]) -> Array:
    left, right, end = _marks(law, observed, values)
    return np.array([np.where(left, -np.inf, observed), np.where(right, np.inf, np.maximum(end, observed))])


class _Observed:
    def __init__(self, observed: Array, model: TypedModel, values: Mapping[str, Array]) -> None:
        self.observed, self.model, self.values = observed, model, values

    def faults(self, law: Law) -> Faults:
        match law:
            case Censored():
                yield from self._censored(law)
            case ExtraZeros(inner, _, hurdle):
                yield from ((wrong & (self.observed != 0), f"zeros, or {need}") for wrong, need in self.faults(inner))
                yield (self.observed < 0) & hurdle, "values of at least 0"
            case Mixture(_, components):
                yield np.all([self._any_fault(each) for each in components], axis=0), "values that a component allows"
            case Truncated(inner, lower, upper) if is_compound(law):
                yield from self.faults(inner)
                yield from self._outside([lower] if lower else [], [upper] if upper else [])
            case _:
                yield from self._plain(law)

    def _any_fault(self, law: Law) -> Array:
        """For each outcome."""
        rank = self.observed.ndim - family_of(law).multivariate
        found = np.zeros(self.observed.shape[:rank], dtype=bool)
        for wrong, _ in self.faults(law):
            found |= wrong.any(axis=-1) if np.ndim(wrong) > rank else wrong
        return found

    def _censored(self, law: Censored) -> Faults:
        left, right, end = _marks(law, self.observed, self.values)
        between = end > self.observed
        yield ~(np.isin(left, (0, 1)) & np.isin(right, (0, 1))), "flags of 0 or 1 as `left` and `right`"
        yield left + right + between > 1, "at most one of `left`, `right` and an `end` above the value in each row"
        yield from ((wrong & (left + right + between == 0), need) for wrong, need in self.faults(law.inner))

    def _plain(self, dist: Law) -> Faults:
        observed, family = self.observed, family_of(dist)
        if family.support.circle:
            turned = np.maximum(np.abs(observed), observed - observed.min()) > 2 * math.pi + 0.005  # as 6.2832 is
            yield turned, "angles in radians, within one turn"
            return
        if family.discrete:
            yield observed != np.rint(observed), "whole numbers"
        if family.support.open:
            yield observed <= family.support.lower, f"values above {family.support.lower:g}"
            yield observed >= family.support.upper, f"values below {family.support.upper:g}"
        if outcomes := outcome_count(dist):
            yield observed >= outcomes, f"outcomes from 0 to {outcomes - 1}"
        if family.dependence == "shares":
            yield np.abs(observed.sum(axis=-1) - 1) > _SLACK, "shares that sum to 1"
        if family.dependence == "total":
            yield observed < 0, "counts of 0 or more"
            for trials in self._known(arguments_as(dist, "trials")):
                yield observed.sum(axis=-1) != evaluate_once(trials, self.values), f"a total of {text_of(trials)}"
            return
        (least, most), (lowers, uppers) = support_of(dist.base), cuts_of(dist)
        yield from self._outside([least, *lowers], [most, *uppers])

    def _outside(self, lowers: list[Expr], uppers: list[Expr]) -> Faults:
        for lower in self._known(lowers):
            yield self.observed < evaluate_once(lower, self.values), f"values of at least {text_of(lower)}"
        for upper in self._known(uppers):
            yield self.observed > evaluate_once(upper, self.values), f"values of at most {text_of(upper)}"

    def _known(self, exprs: list[Expr]) -> list[Expr]:
        return [expr for expr in exprs if not self.model.ancestors([expr])]
