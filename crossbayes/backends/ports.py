"""Hand-written programs behind the protocol of generated ones. A port is one file's statement of a model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from crossbayes.arrays import Array, Batch
from crossbayes.backends.prior_factors import Prior
from crossbayes.backends.protocol import Chains, Model, Settings, Start
from crossbayes.models.ir.program import Cell
from crossbayes.models.language.labels import Labels, numbers_of

MOST_DERIVED = 2000  # elements of the transformed parameters or deterministics that are reported


@dataclass(frozen=True)
class Port:
    """`source` is the whole text, with what it includes. `observed` is None unless the study states it.

    If `noncentred`, the coordinates of its hierarchical parameters count in their own scales, from their locations.
    """

    name: str
    library: str
    file: Path
    source: str
    data: Mapping[str, Array | Labels] = field(default_factory=dict, repr=False)
    observed: tuple[str, ...] | None = None
    noncentred: bool = False


@dataclass(frozen=True)
class Outline:
    """`layout` has the coordinates of each parameter; `shapes` has those and then what is derived from them.

    `bounded` says of each coordinate whether it is a log or a logit. `cost` is as a cell's.
    """

    layout: dict[str, slice]
    shapes: dict[str, tuple[int, ...]]
    bounded: Array
    cost: int
    outcomes: tuple[str, ...]
    is_centred: bool  # whether the non-centred form is another one

    @property
    def scales(self) -> list[int]:
        """The bounded coordinates of short parameters, the shortest first."""
        parts = sorted((range(part.start, part.stop) for part in self.layout.values()), key=len)
        return [i for part in parts if len(part) <= 6 for i in part if self.bounded[i]]


class PortModel(Model, Protocol):
    """Its `evaluate` and `density` have the prior as it is written, normalised or not."""

    outline: Outline

    def unconstrain(self, values: Batch) -> Array:
        """The points of the parameters' values; for those that break a constraint, NaN or other values' points."""

    def prior(self, points: Array) -> Prior:
        """`points` are at least two at which the density is not zero."""

    def complaint(self, point: Array) -> str:
        """Why the density is zero or undefined there, if the library says."""


@dataclass(frozen=True, kw_only=True)
class PortCell(Cell):
    """A port as estimators see it. Its `program` has no steps, and only names the outputs."""

    port: Port
    outline: Outline
    log_prior_mass: float

    @cached_property
    def layout(self) -> dict[str, slice]:
        return self.outline.layout

    @cached_property
    def cost(self) -> int:
        return self.outline.cost


class BoundPort(Model, Protocol):
    """What binding a `PortCell` gives."""

    def unconstrain(self, values: Batch) -> Array: ...

    def describe(self) -> Outline: ...


class Normalised:
    """A port's model with the mass of its prior divided out."""

    def __init__(self, model: PortModel, log_mass: float) -> None:
        self.model, self.log_mass = model, log_mass

    def sample(self, settings: Settings, start: Start) -> Chains:
        return self.model.sample(settings, start)

    def evaluate(self, points: Array) -> Array:
        return self.model.evaluate(points) - self.log_mass

    def gradient(self, points: Array) -> tuple[Array, Array]:
        log_density, gradient = self.model.gradient(points)
        return log_density - self.log_mass, gradient

    def values(self, points: Array) -> Batch:
        return self.model.values(points)

    def density(self, points: Array) -> Array:
        return self.model.density(points) - self.log_mass

    def terms(self, points: Array) -> dict[str, Array]:
        return {"all": self.density(points)}

    def unconstrain(self, values: Batch) -> Array:
        return self.model.unconstrain(values)

    def describe(self) -> Outline:
        return self.model.outline


def within_limit(shapes: Mapping[str, tuple[int, ...]]) -> list[str]:
    """The derived quantities to report: the smallest, as long as there is room."""
    kept, room = set(), MOST_DERIVED
    for name in sorted(shapes, key=lambda name: math.prod(shapes[name])):
        if (room := room - math.prod(shapes[name])) >= 0:
            kept.add(name)
    return [name for name in shapes if name in kept]


def cost_of(dimension: int, data: Mapping[str, Any]) -> int:
    return 10 + dimension + sum(numbers_of(value).size for value in data.values())
