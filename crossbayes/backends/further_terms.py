"""Tells whether a PyMC potential or a NumPyro factor belongs to the prior or to the likelihood."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.native import Given, check_observed
from crossbayes.errors import listing
from crossbayes.models.language.labels import Labels

_ASK = "list the outcomes, or the terms of the likelihood, under `observed`"


@dataclass(frozen=True)
class Reading:
    """A model's observed values, and its further terms at a few points, by name."""

    observed: Mapping[str, Array]
    terms: Mapping[str, Array]


@dataclass(frozen=True)
class Verdict:
    prior: tuple[str, ...] = ()
    doubt: str | None = None
    warning: str | None = None


def of_a_live_model(usual: Reading, observed: Collection[str] | None) -> Verdict:
    """Its data cannot be changed, so nothing shows which terms read them."""
    if observed is not None:
        check_observed(observed, [*usual.terms, *usual.observed])
        return Verdict(tuple(name for name in usual.terms if name not in observed))
    if walls := [name for name, values in usual.terms.items() if not np.any(values)]:
        return Verdict(doubt=f"{listing(walls)} may cut the prior or belong to the likelihood; {_ASK}")
    return Verdict(warning=f"{listing(usual.terms)} is counted with the likelihood. If that is wrong, {_ASK}.")


def of_a_file(read: Callable[[Given], Reading], data: Given, observed: Collection[str] | None) -> Verdict:
    """The model is built again with each of the data changed, which shows what reads it."""
    usual, outcomes = read(data), set(observed or ())
    reads: dict[str, set[str]] = {name: set() for name in usual.terms}
    for name, value in data.items():
        for changed in _changed(value):
            with suppress(Exception):  # a size cannot be changed by itself
                other = read({**data, name: changed})
                outcomes |= {name} if observed is None and _differing(usual.observed, other.observed) else set()
                for term in _differing(usual.terms, other.terms):
                    reads[term].add(name)
                break
    prior = [term for term, names in reads.items() if outcomes.isdisjoint([term, *names])]
    unsure = [term for term in prior if reads[term]]
    if observed is not None:
        return Verdict(tuple(prior))
    if len(unsure) == 1 and not usual.observed:  # it is all that can be the likelihood
        return Verdict(tuple(term for term in prior if term not in unsure))
    # If no outcome is among the data, the file holds its own, and any term may read those.
    if unsure := unsure if outcomes else prior:
        return Verdict(doubt=f"{listing(unsure)} may belong to the prior or to the likelihood; {_ASK}")
    return Verdict(tuple(prior))


def _changed(value: Array | Labels) -> list[Array | Labels]:
    """Other values, as like the given ones as may be, so that the model can still be built."""
    if isinstance(value, Labels):
        return [Labels(value.levels, np.where(value.positions == value.positions[0], 0, value.positions)[::-1])]
    if (value != np.rint(value)).any():
        return [value * 0.999, value * 1.001]
    uneven = np.where(value == value.max(initial=-np.inf), value.min(initial=np.inf), value)
    return [*([] if np.array_equal(uneven, value) else [uneven]), value + 1, value - 1]


def _differing(one: Mapping[str, Array], other: Mapping[str, Array]) -> list[str]:
    return [name for name in one if not np.array_equal(one[name], other.get(name, np.zeros(0)), equal_nan=True)]
