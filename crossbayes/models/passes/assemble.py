"""Writes one program for several cells: which elements are pinned, their values and all bounds become inputs.

A parameter that every cell leaves alone is one plain draw. Any other is put together from *slots*, the elements that
some cell bounds, from a block of the remaining free elements, and from the pinned values.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.models.ir.model import Deterministic, Hypothesis, Parameter, TypedModel
from crossbayes.models.ir.program import Define, Draw, Factor, Mix, Observe, Term
from crossbayes.models.ir.transforms import Bounded, transform_for
from crossbayes.models.language.expressions import (
    Distribution,
    Expr,
    Law,
    Name,
    Number,
    Ordered,
    Truncated,
    call,
    name_with_rank,
)
from crossbayes.models.language.laws import arguments_of, family_of, is_compound, lists_its_values, support_of, walls_of
from crossbayes.models.language.shapes import Axis, Shape
from crossbayes.models.passes.algebra import simplify
from crossbayes.models.passes.compounds import components_of
from crossbayes.models.passes.draft import Draft
from crossbayes.models.passes.restrict import Piece, element_name
from crossbayes.models.passes.truncate import log_mass

_FLAT = Distribution("Flat", ())


@dataclass(frozen=True)
class CellPlan:
    """What makes one cell. `fixed` holds the pins and the state of the finite parameters, Discrete ones by position."""

    hypothesis: Hypothesis
    fixed: dict[str, dict[int, float]]
    piece: Piece


def assemble(model: TypedModel, plans: Sequence[CellPlan], values: Mapping[str, Array], sets: Batch) -> Draft:
    assembly = _Assembly(plans, Draft(tuple(model.parameters), shared=dict(values), sets=dict(sets)))
    for entry in model.definitions.values():
        if isinstance(entry, Deterministic):
            assembly.add(Define(entry.name, entry.expr))
        else:
            assembly.parameter(entry)
    for name, dist in model.likelihoods.items():
        assembly.likelihood(name, dist)
    return assembly.draft


class _Assembly:
    def __init__(self, plans: Sequence[CellPlan], draft: Draft) -> None:
        self.plans, self.draft = plans, draft
        self.add = draft.steps.append
        self.named = {name for plan in plans for name in plan.piece.uses}

    def parameter(self, parameter: Parameter) -> None:
        name, size, term = parameter.name, parameter.shape.size, Term("prior", parameter.name)
        slots = [i for i in range(size) if self._is_slot(parameter, i)]
        if isinstance(parameter.prior, Ordered):  # the order is among the bounds, and keeps one in size! of the mass
            orders = [0 if name in plan.fixed else math.lgamma(size + 1) for plan in self.plans]
            self.add(Factor(f"{name} ordered", self.draft.vary(f"{name} log orders", [*orders]), term))
            parameter = replace(parameter, prior=parameter.prior.inner)
        if parameter.family.finite:
            self._finite(parameter, term)
        elif not slots and not any(name in plan.fixed for plan in self.plans):
            count = self.draft.share(f"{name} size", size) if parameter.shape.dims else None
            self._draw(name, count, parameter.prior, term, axis=next(iter(parameter.shape.axes), None))
        else:
            self._partly_free(parameter, slots, term)

    def _partly_free(self, parameter: Parameter, slots: list[int], term: Term) -> None:
        """What is pinned or bounded changes the prior of the other elements, as far as they depend on it."""
        match parameter.family.dependence:
            case "none":
                self._pieced(parameter, slots, term)
            case "shares":
                self._simplex(parameter, bool(slots), term)
            case "gaussian":
                self._pieced(replace(parameter, prior=_FLAT), slots, term)
                self._conditioned_normal(parameter, term)
            case _:
                raise AssertionError(f"nothing says how to pin part of {parameter.prior.base.family}")

    def _is_slot(self, parameter: Parameter, position: int) -> bool:
        bounded = any((parameter.name, position) in plan.piece.bounds for plan in self.plans)
        return bounded or (bool(parameter.shape.dims) and element_name(parameter, position) in self.named)

    def _draw(
        self,
        name: str,
        size: Expr | None,
        prior: Law,
        term: Term,
        bounds: tuple[Expr, Expr] | None = None,
        axis: Axis | None = None,
    ) -> Name:
        drawn, power = name_with_rank(name, int(size is not None)), family_of(prior).power
        transform = Bounded(bounds, narrowed=True) if bounds else transform_for(prior)
        self.add(Draw(name, size, Distribution("HalfFlat", ()) if power else prior.base, term, transform, axis))
        if power:
            logs = call("log", drawn)
            self.add(Factor(f"{name} jeffreys", simplify(call("*", power, call("sum", logs) if size else logs)), term))
        self._renormalise(name, size or Number(1.0), prior, term)
        return drawn

    def _renormalise(self, name: str, count: Expr, law: Law, term: Term) -> None:
        if isinstance(law, Truncated):
            mass = log_mass(law, self.draft)
            total = call("sum", mass) if mass.shape.rank else call("*", count, mass)
            self.add(Factor(f"{name} truncation", call("neg", total), term))

    def _for_elements(self, law: Law, positions: Expr) -> Law:
        if any(argument.axes for argument in family_of(law).arguments.values()):
            return law
        return law.map(lambda arg: call("index", arg, positions) if arg.shape.rank else arg)

    def _pieced(self, parameter: Parameter, slots: list[int], term: Term) -> None:
        name = parameter.name
        if not parameter.shape.dims:
            self._slot(parameter, 0, term, support_of(parameter.prior) if slots else None)
            return
        rest = [i for i in range(parameter.shape.size) if i not in slots]
        free = [[i for i in rest if i not in plan.fixed.get(name, {})] for plan in self.plans]
        pinned = [[i for i in rest if i in plan.fixed.get(name, {})] for plan in self.plans]
        parts: list[Expr] = []
        if any(free):
            prior = self._for_elements(parameter.prior, self.draft.vary(f"{name} free index", [*free]))
            size = self.draft.vary(f"{name} size", [len(f) for f in free])
            parts.append(self._draw(f"{name} free", size, prior, term))
        if any(pinned):
            numbers = [[plan.fixed[name][i] for i in each] for plan, each in zip(self.plans, pinned, strict=True)]
            parts.append(self.draft.vary(f"{name} pinned", [*numbers]))
        for i in slots:
            prior = self._for_elements(parameter.prior, Number(float(i)))
            parts.append(self._slot(replace(parameter, prior=prior), i, term, support_of(prior)))
        order = [np.argsort(f + p + slots) for f, p in zip(free, pinned, strict=True)]
        placed = replace(self.draft.vary(f"{name} order", [*order]), declared=parameter.shape)
        self.add(Define(name, call("index", call("concat", *parts), placed)))

    def _slot(self, parameter: Parameter, position: int, term: Term, support: tuple[Expr, Expr] | None) -> Name:
        """One element. With `support`, its bounds differ between the cells."""
        name, bounds = element_name(parameter, position), None
        if support:
            ends = [plan.piece.bounds.get((parameter.name, position), support) for plan in self.plans]
            lower, upper = zip(*ends, strict=True)
            bounds = self._chosen(f"{name} lower", lower), self._chosen(f"{name} upper", upper)
        pins = [plan.fixed.get(parameter.name, {}) for plan in self.plans]
        pinned = [[each[position]] if position in each else [] for each in pins]
        if not any(pinned):
            return self._draw(name, None, parameter.prior, term, bounds)
        size = self.draft.vary(f"{name} size", [1 - len(each) for each in pinned])
        free = self._draw(f"{name} free", size, parameter.prior, term, bounds)
        both = call("concat", free, self.draft.vary(f"{name} pinned", [*pinned]))
        self.add(Define(name, call("index", both, 0)))
        return name_with_rank(name, 0)

    def _chosen(self, name: str, ends: tuple[Expr, ...]) -> Expr:
        """A bound that is, in each cell, a number or one of a few expressions."""
        options = [end for end in dict.fromkeys(ends) if not isinstance(end, Number)]
        if len(set(ends)) == 1 and options:
            return options[0]
        number = self.draft.vary(name, [end.value if isinstance(end, Number) else 0.0 for end in ends])
        if not options:
            return number
        choice = [0 if isinstance(end, Number) else 1 + options.index(end) for end in ends]
        return call("index", call("list", number, *options), self.draft.vary(f"{name} choice", [*choice]))

    def _conditioned_normal(self, parameter: Parameter, term: Term) -> None:
        """The joint density over the marginal density of the pinned elements, which are the same in every cell."""
        name, prior, value = parameter.name, parameter.prior.base, parameter.as_name
        loc, cov = prior.args
        pinned = sorted(self.plans[0].fixed.get(name, {}))
        if len(pinned) == parameter.shape.size:
            return
        self.add(Observe(f"{name} prior", value, prior, term))
        if pinned:
            at = self.draft.share(f"{name} pinned index", pinned)
            block = call("index", call("transpose", call("index", cov, at)), at)
            marginal = replace(prior, args=(call("index", loc, at), block))
            self.add(Observe(f"{name} pinned prior", call("index", value, at), marginal, term, subtracted=True))

    def _simplex(self, parameter: Parameter, opened: bool, term: Term) -> None:
        """Given the pinned elements, the others divided by what is left are Dirichlet again."""
        name, pins = parameter.name, self.plans[0].fixed.get(parameter.name, {})
        free = [i for i in range(parameter.shape.size) if i not in pins]
        pinned = self.draft.share(f"{name} pinned", list(pins.values()))
        parts: list[Expr] = [pinned] if pins else []
        if free:
            left: Expr = self.draft.share(f"{name} total", 1 - math.fsum(pins.values()))
            at = self.draft.share(f"{name} free index", free)
            prior = parameter.prior.base.map(lambda concentration: call("index", concentration, at))
            stretch = call("*", self.draft.share(f"{name} stretched", len(free) - 1), call("log", left))
            if opened:
                unspent = left
                for i in free[:-1]:
                    parts.append(self._slot(replace(parameter, prior=_FLAT), i, term, (Number(0.0), unspent)))
                    unspent = call("-", unspent, parts[-1])
                parts.append(unspent)
                self.add(
                    Observe(
                        f"{name} prior", call("/", call("concat", *(parts[1:] if pins else parts)), left), prior, term
                    )
                )
                self.add(Factor(f"{name} stretch", call("neg", stretch), term))
            else:
                shares = self._draw(f"{name} shares", self.draft.share(f"{name} size", len(free)), prior, term)
                parts.append(call("*", left, shares))
                self.draft = replace(self.draft, log_jacobian=call("+", self.draft.log_jacobian, stretch))
        order = replace(self.draft.share(f"{name} order", np.argsort([*pins, *free])), declared=parameter.shape)
        self.add(Define(name, call("index", call("concat", *parts), order)))

    def _finite(self, parameter: Parameter, term: Term) -> None:
        """The state is a flat coordinate that holds whole numbers, so that a backend can score many at once."""
        name, prior = parameter.name, parameter.prior
        state = Name(f"{name} state", declared=parameter.shape if parameter.shape.rank else Shape.of([1]))
        plans = [replace(plan, fixed={state.id: plan.fixed.get(name, {})}) for plan in self.plans]
        _Assembly(plans, self.draft)._pieced(Parameter(state.id, state.shape, _FLAT), [], term)
        scored = [plan.hypothesis.free_elements(name) for plan in self.plans]
        at = self.draft.vary(f"{name} scored", [*scored])
        value: Expr = state if parameter.shape.dims else call("index", state, 0)
        if lists_its_values(prior):
            states, weights = prior.base.args
            value = call("index", states, value)
            prior = Distribution("Categorical", (call("/", weights, call("sum", weights)),))
        prior = self._for_elements(prior, at)
        self.add(Observe(f"{name} prior", call("index", state, at), prior.base, term))
        self._renormalise(name, self.draft.vary(f"{name} count", [len(each) for each in scored]), prior, term)
        self.add(Define(name, value))

    def likelihood(self, name: str, dist: Law) -> None:
        term, observed, family = Term("likelihood", name), self.draft.shared[name], family_of(dist)
        value: Expr = self.draft.share(name, observed)
        if family.dependence == "total" and observed.ndim == 2:
            self._multinomial_rows(name, dist.base, term)
            return
        if observed.ndim == 2 and not family.multivariate:
            value = call("flatten", value)
            dist = dist.map(lambda arg: call("flatten", arg) if arg.shape.rank == 2 else arg)
        if family.support.circle:
            turns = call("floor", call("+", call("/", value, math.tau), 0.5))
            value = call("minimum", call("maximum", call("-", value, call("*", math.tau, turns)), -math.pi), math.pi)
        if is_compound(dist) or family.latent:
            self.add(Mix(f"{name} observed", components_of(dist, value, self.draft), term))
            return
        self.add(Observe(f"{name} observed", value, dist.base, term))
        self._renormalise(name, self.draft.share(f"{name} size", observed.size), dist, term)
        lowers, uppers = walls_of(dist)
        gaps: list[Expr] = [
            *(call("-", value, lower) for lower in lowers),
            *(call("-", upper, value) for upper in uppers),
        ]
        if family.dependence == "total":
            gaps.append(call("neg", call("abs", call("-", arguments_of(dist)["n"], call("sum", value)))))
        self._walls(name, gaps, term)

    def _walls(self, name: str, gaps: list[Expr], term: Term) -> None:
        """The checker has seen to the bounds that are data."""
        for number, gap in enumerate(gap for gap in gaps if not self.draft.is_data(gap)):
            smallest = call("min", gap) if gap.shape.rank else gap
            self.add(Factor(f"{name} wall{number}", call("wall", smallest), term))

    def _multinomial_rows(self, name: str, dist: Distribution, term: Term) -> None:
        rows = self.draft.shared[name]
        if dist.args[1].shape.rank == 2:
            self.add(Observe(f"{name} observed", self.draft.share(name, rows), dist, term))
        else:
            self._pooled_rows(name, dist, term)
        totals = call("@", self.draft.share(name, rows), self.draft.share(f"{name} ones", np.ones(rows.shape[1])))
        self._walls(name, [call("neg", call("abs", call("-", dist.args[0], totals)))], term)

    def _pooled_rows(self, name: str, dist: Distribution, term: Term) -> None:
        """Rows with the same probabilities are one multinomial of their sum, times a constant."""
        assert dist.family == "Multinomial", "the rows of no other family pool in this way"
        from scipy.special import gammaln

        def log_ways(counts: Array) -> float:
            return float(gammaln(counts.sum(axis=-1) + 1).sum() - gammaln(counts + 1).sum())

        rows = self.draft.shared[name]
        pooled = self.draft.share(f"{name} pooled", rows.sum(axis=0))
        self.add(
            Observe(f"{name} observed", pooled, Distribution(dist.family, (call("sum", pooled), dist.args[1])), term)
        )
        constant = self.draft.share(f"{name} ways", log_ways(rows) - log_ways(rows.sum(axis=0)))
        self.add(Factor(f"{name} rows", constant, term))
