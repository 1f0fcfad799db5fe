"""Tells whether a PyMC potential or a NumPyro factor belongs to the prior or to the likelihood."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.native import Given, check_observed
from crossbayes.errors import listing
from crossbayes.models.language.labels import Labels, numbers_of

_ASK = "list the outcomes, or the terms of the likelihood, under `observed`"


@dataclass(frozen=True)
class TermValues:
    """A model's observed values, and its further terms at a few points, by name."""

    observed: Mapping[str, Array]
    terms: Mapping[str, Array]


@dataclass(frozen=True)
class Verdict:
    prior: tuple[str, ...] = ()
    doubt: str | None = None
    warning: str | None = None


def of_a_live_model(usual: TermValues, observed: Collection[str] | None) -> Verdict:
    """Its data cannot be changed, so nothing shows which terms read them."""
    if observed is not None:
        check_observed(observed, [*usual.terms, *usual.observed])
        return Verdict(tuple(name for name in usual.terms if name not in observed))
    if walls := [name for name, values in usual.terms.items() if not np.any(values)]:
        return Verdict(doubt=f"{listing(walls)} may cut the prior or belong to the likelihood; {_ASK}")
    return Verdict(warning=f"{listing(usual.terms)} is counted with the likelihood. If that is wrong, {_ASK}.")


def of_a_file(read: Callable[[Given], TermValues], data: Given, observed: Collection[str] | None) -> Verdict:
    """The model is built again with each of the data changed, and with fewer rows, which shows what reads them."""
    usual, outcomes = read(data), set(observed or ())
    reads: dict[str, set[str]] = {name: set() for name in usual.terms}
    for name, value in data.items() if usual.terms else ():
        for other in _readings(read, ({**data, name: changed} for changed in _changed(value))):
            outcomes |= {name} if observed is None and _differing(usual.observed, other.observed) else set()
            for term in _differing(usual.terms, other.terms):
                reads[term].add(name)
            if name not in outcomes and usual.observed:  # only an outcome must be tried in every way
                break
    prior = [term for term, names in reads.items() if outcomes.isdisjoint([term, *names])]
    unsure = [term for term in prior if reads[term]]
    if prior and outcomes.isdisjoint(usual.terms):
        shorter = list(_readings(read, (_without_a_row(data, name) for name in sorted(outcomes & data.keys()))))
        if observed is None and not shorter:  # it fixes their number, so nothing shows whether a term counts them
            unsure = prior
        if counting := [term for other in shorter for term in _differing(usual.terms, other.terms) if term in prior]:
            ask = "list the terms of the likelihood under `observed`"
            return Verdict(doubt=f"{counting[0]} reads no outcome, but changes with their number; {ask}")
    if observed is not None:
        return Verdict(tuple(prior))
    if len(unsure) == 1 and not usual.observed:  # it is all that can be the likelihood
        return Verdict(tuple(term for term in prior if term not in unsure))
    # If no outcome is among the data, the file holds its own, and any term may read those.
    if unsure := unsure if outcomes else prior:
        return Verdict(doubt=f"{listing(unsure)} may belong to the prior or to the likelihood; {_ASK}")
    if not (usual.observed or usual.terms):
        return Verdict(doubt="it observes nothing; give it its outcome, or write `observed: []` for a prior alone")
    return Verdict(tuple(prior))


def _readings(read: Callable[[Given], TermValues], variants: Iterable[Given]) -> Iterator[TermValues]:
    for data in variants:
        with suppress(Exception):  # a size, for one, cannot be changed by itself
            yield read(data)


def _changed(value: Array | Labels) -> list[Array | Labels]:
    """Other values: first as like the given ones as may be, and then such as cross any threshold among them."""
    if isinstance(value, Labels):
        return [Labels(value.levels, np.where(value.positions == value.positions[0], 0, value.positions)[::-1])]
    if not value.size:
        return []
    alike = [np.full_like(value, end) for end in (value.max(), value.min())]
    if (value != np.rint(value)).any():
        changes = [value * 0.999, value * 1.001, *alike]
    else:
        changes = [np.where(value == value.max(), value.min(), value), value + 1, value - 1, *alike]
    return [each for each in changes if not np.array_equal(each, value)]


def _without_a_row(data: Given, outcome: str) -> Given:
    """Of the outcome and of all that is as long. A whole number that equals the length goes down with it."""
    rows = numbers_of(data[outcome]).shape[:1]

    def cut(value: Array | Labels) -> Array | Labels:
        if isinstance(value, Labels):
            return Labels(value.levels, value.positions[1:]) if value.positions.shape == rows else value
        if value.ndim:
            return value[1:] if value.shape[:1] == rows else value
        return np.array(value - 1) if value.dtype.kind == "i" and (value,) == rows else value

    return {name: cut(value) for name, value in data.items()}


def _differing(one: Mapping[str, Array], other: Mapping[str, Array]) -> list[str]:
    return [name for name in one if not np.array_equal(one[name], other.get(name, np.zeros(0)), equal_nan=True)]
