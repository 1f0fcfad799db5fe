"""A model as it was written, before and after checking."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbayes.errors import Place
from crossbayes.models.language.expressions import Distribution, Expr, names_in
from crossbayes.models.language.families import Family, family_of

type Array = NDArray[Any]  # doubles, or the truth values and positions that go with them


@dataclass(frozen=True)
class WrittenPrior:
    size: Expr | None
    dist: Distribution


@dataclass(frozen=True)
class Entries:
    priors: dict[str, WrittenPrior] = field(default_factory=dict)
    deterministics: dict[str, Expr] = field(default_factory=dict)
    likelihoods: dict[str, Distribution] = field(default_factory=dict)


@dataclass(frozen=True)
class WrittenHypothesis:
    name: str
    text: str
    at: Place
    replacements: Entries = field(default_factory=Entries)
    constraint: Expr | None = None


@dataclass(frozen=True)
class WrittenModel:
    constants: dict[str, Expr]
    prepared: dict[str, Expr]
    entries: Entries
    hypotheses: tuple[WrittenHypothesis, ...]
    at: Place


@dataclass(frozen=True)
class Shape:
    """A value's dimensions. A labelled vector also has the column that its labels come from, and the labels."""

    dims: tuple[int, ...] = ()
    column: str | None = field(default=None, compare=False)
    labels: tuple[str, ...] | None = None

    @property
    def size(self) -> int:
        return prod(self.dims)

    def element_names(self, name: str) -> list[str]:
        if self.labels is not None:
            return [f'{name}["{label}"]' for label in self.labels]
        return [name + "".join(f"[{i}]" for i in index) for index in np.ndindex(self.dims)]

    def __str__(self) -> str:
        if self.labels is not None:
            return f"a vector with one element for each label of {self.column}"
        kinds = ("a single number", "a vector of {}", "a matrix of {} by {}")
        return kinds[len(self.dims)].format(*self.dims)


@dataclass(frozen=True)
class Parameter:
    name: str
    shape: Shape
    prior: Distribution

    @property
    def family(self) -> Family:
        return family_of(self.prior)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.prior.expressions


@dataclass(frozen=True)
class Deterministic:
    name: str
    shape: Shape
    expr: Expr

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.expr,)


@dataclass(frozen=True)
class Model:
    """Typed definitions, each after all that it uses, and the likelihoods by observed name.

    `written_order` lists the definitions as the study does, which is how results show them.
    """

    definitions: dict[str, Parameter | Deterministic]
    likelihoods: dict[str, Distribution]
    written_order: tuple[str, ...] = field(default=(), compare=False)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {name: entry for name, entry in self.definitions.items() if isinstance(entry, Parameter)}

    def ancestors(self, exprs: Iterable[Expr], through_priors: bool = True) -> set[str]:
        """The definitions on which the expressions depend."""
        found = set(names_in(*exprs)) & set(self.definitions)
        for name, entry in reversed(self.definitions.items()):
            if name in found and (through_priors or isinstance(entry, Deterministic)):
                found |= set(names_in(*entry.expressions)) & set(self.definitions)
        return found

    def parameters_in(self, *exprs: Expr) -> set[str]:
        return self.ancestors(exprs, through_priors=False) & set(self.parameters)


@dataclass(frozen=True)
class Hypothesis:
    """A model with some elements fixed (`pins[name][position]`), restricted to a region.

    `idle` names what the stated pins leave without a use. Its parameters are pinned too, and none of it is shown.
    """

    name: str
    text: str
    at: Place
    model: Model
    pins: dict[str, dict[int, float]] = field(default_factory=dict)
    region: Expr | None = None
    replaces: bool = False
    idle: frozenset[str] = frozenset()

    @property
    def stated_pins(self) -> dict[str, dict[int, float]]:
        return {name: pinned for name, pinned in self.pins.items() if name not in self.idle}

    @property
    def as_stated(self) -> "Hypothesis":
        """With the idle parameters free again, under a name of its own. It has the same evidence."""
        return (
            replace(self, name=f"{self.name}\0as stated", pins=self.stated_pins, idle=frozenset())
            if self.idle
            else self
        )

    def free_elements(self, name: str) -> list[int]:
        pinned = self.pins.get(name, {})
        return [i for i in range(self.model.parameters[name].shape.size) if i not in pinned]

    @property
    def unconstrained(self) -> bool:
        return not (self.pins or self.replaces) and self.region is None

    @property
    def is_event(self) -> bool:
        """Whether the unconstrained model gives this hypothesis a probability."""
        only_finite_pins = all(self.model.parameters[name].family.finite for name in self.stated_pins)
        return only_finite_pins and not self.replaces and not self.unconstrained


@dataclass(frozen=True)
class CheckedModel:
    """`values` holds the data, the constants and what was prepared from them; `derived` says how, in order."""

    values: dict[str, Array]
    hypotheses: tuple[Hypothesis, ...]
    base: Model
    derived: dict[str, Expr]
    warnings: tuple[str, ...] = ()
