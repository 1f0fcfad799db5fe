"""Tells a Stan program's prior from its likelihood. docs/existing-models.md states the rules."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property

from crossbayes.backends.stan.hand_written.flow import DENSITY, TAIL, Flows, Names, joined, size_of
from crossbayes.backends.stan.hand_written.syntax import StanExpr, Statement, Tree
from crossbayes.backends.stan.hand_written.terms import Summand, terms_of
from crossbayes.errors import listing

_ASK = "list the outcomes under `observed`"


class Roles:
    """`prior` has the terms that read no outcome. `doubts` say what only the author can decide, by `observed`."""

    def __init__(self, tree: Tree, observed: Collection[str] | None) -> None:
        self.data, self.declared, self.stated = tree.declared("data"), tree.declared("parameters"), observed is not None
        body = tree.blocks["transformed data"] + tree.blocks["transformed parameters"] + tree.blocks["model"]
        self.flows = Flows(body, [*self.data, *self.declared], tree.functions)
        self.terms, self.doubts = terms_of(tree, self.flows), list[str]()
        self.parameters = frozenset(self.declared).difference(observed or ())
        self.siblings: dict[Statement, list[Summand]] = {}
        for term in self.terms:
            self.siblings.setdefault(term.statement, []).append(term)
        self.outcomes = self._left_of_the_bar() if observed is None else frozenset(observed)
        self.is_prior = {term: self._of_a_density(term) for term in self.terms if self._is_a_density(term)}
        self.is_prior |= {term: self._of_another(term) for term in self.terms if term not in self.is_prior}
        self.prior = [term for term in self.terms if self.is_prior[term]]
        self.likelihood = [term for term in self.terms if not self.is_prior[term]]
        self._doubt_bounds_from_outcomes()
        self._doubt_latent_outcomes()
        self._doubt_parameters_without_a_prior()
        if not (self.likelihood or self.stated) and (self.data or not all(map(self._has_a_density, self.prior))):
            self.doubts.append(f"no term is plainly a likelihood; {_ASK}, or write `observed: []` for a prior alone")

    def _doubt(self, term: Summand, why: str) -> None:
        if not self.stated:
            self.doubts.append(f"`{term.statement.text[:120]}` {why}; {_ASK}")

    def _has_a_density(self, term: Summand) -> bool:
        return term.expr is None or any(map(self._is_a_density, self.siblings[term.statement]))

    def _ends(self, name: str) -> list[StanExpr]:
        return [end for key, end in self.declared[name].ends.items() if key in ("lower", "upper")]

    def _doubt_bounds_from_outcomes(self) -> None:
        """As in real<lower=max(y)> top. No list of outcomes says whether the prior is to be renormalised."""
        thresholds = {name for term in self.terms for each in term.flow.tails for name in each}
        outcomes = self.outcomes - {name for name in thresholds & self.data.keys() if self.data[name].type.is_scalar}
        for name in sorted(self.parameters):
            for end in (end for end in self._ends(name) if outcomes & self.flows.of(end, None).values):
                self.doubts.append(
                    f"the bound `{end.text}` of {name} reads an outcome; if it cuts the prior, pass it as data of its "
                    "own, and if it is where the likelihood ends, leave it out"
                )

    def _doubt_parameters_without_a_prior(self) -> None:
        """Its prior is taken to be flat. But it may stand beside a likelihood, or the parameter be a missing value."""
        without = self.parameters - joined(term.flow for term in self.prior).reads
        for term in self.likelihood:
            flow = term.flow | term.control
            if flow.reads & without and flow.reads <= self.parameters and not (flow.densities or flow.tails):
                self._doubt(term, f"may hold the prior of {listing(sorted(flow.reads & without))}")
            for name in sorted(frozenset().union(*term.flow.densities) & without):
                if len(self._ends(name)) == 2:
                    self._doubt(term, f"may be the density of a missing value {name}, or its prior may be uniform")

    def _is_a_density(self, term: Summand) -> bool:
        """A tail area is one too, as for a censored value, unless it is taken away to normalise another."""
        return bool(term.flow.densities or (term.flow.tails and term.expr and not _is_negative(term.expr, term.sign)))

    def _variates(self, term: Summand) -> frozenset[Names]:
        return term.flow.densities or (term.flow.tails if self._is_a_density(term) else frozenset())

    def _data_read(self, term: Summand) -> Names:
        """Those of which more than a size is read."""
        arrays = (name for name in term.flow.reads & self.data.keys() if not self.data[name].type.is_scalar)
        return term.flow.values.intersection(self.data).union(arrays)

    def _left_of_the_bar(self) -> Names:
        """If no data stand there alone, the one statement that can be the likelihood is."""
        alone = [each for term in self.terms for each in self._variates(term) if each.isdisjoint(self.parameters)]
        if alone:
            return frozenset().union(*alone).intersection(self.data)
        candidates: dict[Statement, Names] = {}
        for term in (term for term in self.terms if term.flow.reads & self.parameters):
            variates = self._variates(term)
            names = frozenset().union(*variates).intersection(self.data) if variates else self._data_read(term)
            if names and (variates or not term.flow.tails):
                candidates[term.statement] = candidates.get(term.statement, frozenset()) | names
        if len(candidates) != 1:
            return frozenset()
        (names,) = candidates.values()
        return frozenset(name for name in names if not self.data[name].type.is_scalar) or names

    def _reads_an_outcome(self, term: Summand) -> bool:
        return not self.outcomes.isdisjoint(term.flow.reads | term.control.reads)

    def _of_a_density(self, term: Summand) -> bool:
        variates = self._variates(term)
        of_parameters = [each for each in variates if each & self.parameters and not each & self.outcomes]
        # A density of a plain number, as in 1 ~ bernoulli(p), is an observation.
        if self._reads_an_outcome(term) or any(each.isdisjoint([*self.data, *self.declared]) for each in variates):
            if of_parameters:
                self._doubt(
                    term, f"is a density of {listing(sorted(of_parameters[0]))}, but depends on what is observed"
                )
            return False
        if mixed := sorted(frozenset().union(*variates).intersection(self.data)):
            self._doubt(term, f"may or may not be a likelihood of {listing(mixed)}")
        return True

    def _of_another(self, term: Summand) -> bool:
        """It goes with the densities in its statement; a normalising tail area, with the density that it belongs to."""
        beside = self.siblings[term.statement]
        if self._reads_an_outcome(term):
            return False
        if term.statement.kind == "reject":
            return bool(term.control.reads & self.parameters)
        roles = {self.is_prior[each] for each in beside if each in self.is_prior}
        roles |= {False for each in beside if self._reads_an_outcome(each)}
        if len(roles) != 1 and term.flow.tails:
            own = set(self._laws(term, TAIL))
            roles = {role for each, role in self.is_prior.items() if not own.isdisjoint(self._laws(each, DENSITY))}
        if len(roles) == 1:
            return roles.pop()
        read = joined(each.flow | each.control for each in beside).reads
        if roles or term.flow.tails or read & self._sizes_of_outcomes:
            self._doubt(term, "may belong to the prior or to the likelihood")
        elif term.flow.reads & self.parameters and (names := self._data_read(term)):
            self._doubt(term, f"may or may not be a likelihood of {listing(sorted(names))}")
        return True

    def _laws(self, term: Summand, pattern: re.Pattern[str]) -> Iterator[tuple[str, tuple[Names, ...]]]:
        """Each family in a term, with what its arguments are computed from, or their text if they are constants."""
        for node in term.expr.walk() if term.expr else ():
            if node.kind == "call" and (found := pattern.fullmatch(node.name)):
                args = node.args[1:]
                yield found[1], tuple(self.flows.of(x, term.statement).values or frozenset([x.text]) for x in args)

    @cached_property
    def _sizes_of_outcomes(self) -> set[str]:
        sizes = (size for name in self.outcomes & self.data.keys() for size in self.data[name].sizes)
        return {*map(size_of, self.outcomes), *(node.name for size in sizes for node in size.walk())}

    def _doubt_latent_outcomes(self) -> None:
        """A censored or rounded value is often written as a bounded parameter. Its bounds then cut no prior."""
        likelihoods = {law for term in self.likelihood for law in self._laws(term, DENSITY)}
        arguments = (arg for term in self.prior for _, args in self._laws(term, DENSITY) for arg in args)
        used = joined(term.flow | term.control for term in self.likelihood).reads.union(*arguments)
        for term in self.prior:
            laws = [law for law in self._laws(term, DENSITY) if self.parameters & frozenset().union(*law[1])]
            for name in sorted(frozenset().union(*self._variates(term)) & self.parameters) if laws else ():
                ends, is_idle = self._ends(name), self.likelihood and name not in used
                if ends and (
                    is_idle or not likelihoods.isdisjoint(laws) or any(not end.type.is_scalar for end in ends)
                ):
                    self._doubt(term, f"may be the likelihood of a censored {name}, or a prior that its bounds cut")


def _is_negative(expr: StanExpr, sign: int) -> bool:
    """Whether a product, such as -n * x, is taken away."""
    if expr.kind == "same" or (expr.kind == "operator" and expr.name == "*"):
        return sum(_is_negative(arg, 1) for arg in expr.args) % 2 == (sign > 0)
    if expr.kind == "operator" and expr.name == "-" and len(expr.args) == 1:
        return _is_negative(expr.args[0], -sign)
    return sign < 0
