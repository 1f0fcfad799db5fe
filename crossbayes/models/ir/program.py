"""The program: a model in the plain form that backends print. It has no hypotheses and no data.

It is a list of steps, each of which names a value or adds to the log density. No text of the user's is ever printed.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, cast

from numpy.typing import NDArray

from crossbayes.arrays import Array
from crossbayes.models.ir.gaussian import Gaussian
from crossbayes.models.ir.transforms import Transform
from crossbayes.models.language.evaluate import evaluate_once
from crossbayes.models.language.expressions import (
    INDICATORS,
    Distribution,
    Expr,
    Name,
    applications,
    names_in,
)
from crossbayes.models.language.functions import FUNCTIONS
from crossbayes.models.language.laws import family_of
from crossbayes.models.language.shapes import SCALAR, Axis, Kind, Shape

type Inputs = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Term:
    """The entry of the model to which a part of the density belongs."""

    role: Literal["prior", "likelihood"]
    name: str

    def __str__(self) -> str:
        return f"the {self.role} of {self.name}"


@dataclass(frozen=True)
class Input:
    """A value that the program is given: data, a size, a bound or a pinned number."""

    name: str
    rank: int
    kind: Kind


@dataclass(frozen=True)
class Draw:
    """A free parameter, with a size for each axis. A vector may be empty; each row of a matrix is one outcome."""

    name: str
    sizes: tuple[Expr, ...]
    prior: Distribution
    term: Term
    transform: Transform
    axes: tuple[Axis, ...] = field(default=(), compare=False, repr=False)  # if it is a whole parameter of the model

    __match_args__ = ("name", "sizes", "prior", "term", "bounds")  # what a printer must tell apart

    @property
    def bounds(self) -> tuple[Expr, Expr] | None:
        """Those that narrow the prior's support, if any do."""
        return self.transform.ends if self.transform.narrowed else None


@dataclass(frozen=True)
class Define:
    """Gives an expression a name."""

    name: str
    expr: Expr


@dataclass(frozen=True)
class Observe:
    """Adds the log density of a value, or subtracts it."""

    name: str
    value: Expr
    dist: Distribution
    term: Term
    subtracted: bool = False


@dataclass(frozen=True)
class Factor:
    """Adds a scalar to the log density."""

    name: str
    expr: Expr
    term: Term


@dataclass(frozen=True)
class Component:
    """A weight, times the density of `value` if there is a `dist`. At a weight of zero, the value is a stand-in."""

    log_weight: Expr
    value: Expr
    dist: Distribution | None = None

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.log_weight, self.value, *(self.dist.args if self.dist else ()))

    def map(self, change: Callable[[Expr], Expr]) -> Component:
        return Component(change(self.log_weight), change(self.value), self.dist and self.dist.map(change))


@dataclass(frozen=True)
class Mix:
    """Adds, for each outcome, the log of the sum of the components. Some component has an element for each outcome."""

    name: str
    components: tuple[Component, ...]
    term: Term


@dataclass(frozen=True)
class Outcomes:
    """Log densities as a `Mix` has them. Each belongs to the element that `owners` gives, or else to each in turn."""

    components: tuple[Component, ...]
    owners: Expr | None = None

    def map(self, change: Callable[[Expr], Expr]) -> Outcomes:
        return Outcomes(tuple(each.map(change) for each in self.components), self.owners and change(self.owners))


@dataclass(frozen=True)
class Classes:
    """Adds, for each of `size` elements, the log of a sum over the classes of the product of what belongs to it."""

    name: str
    size: Expr
    classes: tuple[tuple[Outcomes, ...], ...]
    term: Term


@dataclass(frozen=True)
class Choice:
    """Each element's class, drawn back from the program's `Classes`."""

    name: str


@dataclass(frozen=True)
class Noise:
    """Fresh standard normal numbers, from which a parameter that was integrated out is drawn back."""

    name: str
    sizes: tuple[Expr, ...]


type Scored = Draw | Observe | Factor | Mix | Classes
type Step = Scored | Define
type Recovery = Noise | Choice | Mix | Define


def components_in(step: Step | Recovery) -> list[Component]:
    if isinstance(step, Classes):
        return [each for parts in step.classes for part in parts for each in part.components]
    return list(step.components) if isinstance(step, Mix) else []


def map_components[S: Step | Recovery](step: S, change: Callable[[Component], Component]) -> S:
    if isinstance(step, Classes):
        classes = (
            tuple(replace(part, components=tuple(map(change, part.components))) for part in parts)
            for parts in step.classes
        )
        return replace(step, classes=tuple(classes))
    return replace(step, components=tuple(map(change, step.components))) if isinstance(step, Mix) else step


def expressions_of(step: Step | Recovery) -> tuple[Expr, ...]:
    match step:
        case Draw(_, sizes, prior, transform=transform):
            return (*sizes, *prior.args, *transform.ends)
        case Observe(_, value, dist):
            return (value, *dist.args)
        case Define(_, expr) | Factor(_, expr):
            return (expr,)
        case Mix(_, components):
            return tuple(expr for component in components for expr in component.expressions)
        case Classes(_, size, classes):
            owners = (part.owners for parts in classes for part in parts if part.owners)
            return (size, *owners, *(expr for component in components_in(step) for expr in component.expressions))
        case Choice():
            return ()
        case Noise(_, sizes):
            return sizes


def map_step[S: Step | Recovery](step: S, change: Callable[[Expr], Expr]) -> S:
    """The step with each of its expressions changed."""
    changed: Step | Recovery
    match cast("Step | Recovery", step):
        case Draw(name, sizes, prior, term, transform=transform, axes=axes):
            changed = Draw(name, tuple(map(change, sizes)), prior.map(change), term, transform.map(change), axes)
        case Observe(name, value, dist, term, subtracted):
            changed = Observe(name, change(value), dist.map(change), term, subtracted)
        case Define(name, expr):
            changed = Define(name, change(expr))
        case Factor(name, expr, term):
            changed = Factor(name, change(expr), term)
        case Mix(name, components, term):
            changed = Mix(name, tuple(component.map(change) for component in components), term)
        case Classes(name, size, classes, term):
            mapped = tuple(tuple(part.map(change) for part in parts) for parts in classes)
            changed = Classes(name, change(size), mapped, term)
        case Choice():
            changed = step
        case Noise(name, sizes):
            changed = Noise(name, tuple(map(change, sizes)))
    return cast(S, changed)


def shape_of_step(step: Step | Recovery) -> Shape:
    """Of the value that the step names. One that adds to the density names that one number."""
    match step:
        case Draw(name, axes=axes) if axes:
            return Shape(axes).known_as(name)
        case Draw(name, sizes) | Noise(name, sizes):
            return Shape.at_run_time(name, len(sizes))
        case Define(name, expr):
            return expr.shape.known_as(name)
        case Choice(name):
            return Shape.at_run_time(name, 1)
        case Observe() | Factor() | Mix() | Classes():
            return SCALAR


def steps_used(steps: list[Step], results: Iterable[str]) -> list[Step]:
    """Leaves out each definition that is neither a result nor used by a step that stays."""
    wanted, kept = set(results), []
    for step in reversed(steps):
        if step.name in wanted or not isinstance(step, Define):
            kept.append(step)
            wanted |= set(names_in(*expressions_of(step)))
    return kept[::-1]


class _SentToWorkers:
    def __getstate__(self) -> dict[str, Any]:
        """A copy, since another thread may cache a property while this one pickles."""
        return self.__dict__.copy()


@dataclass(frozen=True)
class Program(_SentToWorkers):
    """`outputs` gives the program's name for each of the model's parameters.

    The passes may have replaced those by others. `recovery` draws back the ones that were integrated out, and
    `log_jacobian` is what the passes added to the density, as by a change of variables. Backends ignore both.
    """

    inputs: tuple[Input, ...]
    steps: tuple[Step, ...]
    outputs: tuple[tuple[str, str], ...]
    log_jacobian: Expr
    recovery: tuple[Recovery, ...] = ()

    @property
    def scored_steps(self) -> list[Scored]:
        return [step for step in self.steps if not isinstance(step, Define)]

    @cached_property
    def smooth(self) -> bool:
        """Whether the density is sure to have no kink and no jump."""
        dists = [draw.prior for draw in self.draws] + [dist for _, dist in self.observations]
        return all(FUNCTIONS[op].smooth for op in self.operations) and all(family_of(dist).smooth for dist in dists)

    @cached_property
    def observations(self) -> list[tuple[Expr, Distribution]]:
        """Each value whose density is taken, other than a draw."""
        mixed = (each for step in self.steps for each in components_in(step))
        plain = [(step.value, step.dist) for step in self.steps if isinstance(step, Observe)]
        return plain + [(each.value, each.dist) for each in mixed if each.dist]

    @cached_property
    def jumps(self) -> bool:
        """Whether a condition on a parameter may make the density jump."""
        return any(op in INDICATORS and not FUNCTIONS[op].smooth for op in self.operations)

    @cached_property
    def operations(self) -> set[str]:
        return {node.op for step in self.steps for node in applications(*expressions_of(step))}

    @cached_property
    def results(self) -> list[str]:
        """The names that are read after the density has been computed."""
        recovering = (expr for step in self.recovery for expr in expressions_of(step))
        return [*(own for _, own in self.outputs), *names_in(self.log_jacobian, *recovering)]

    @cached_property
    def draws(self) -> tuple[Draw, ...]:
        return tuple(step for step in self.steps if isinstance(step, Draw))


@dataclass(frozen=True)
class Cell(_SentToWorkers):
    """A program with its inputs: one of the disjoint pieces whose integrals add up to a hypothesis's evidence.

    `states` lists the points to sum over, one a row, when no continuous parameter is free. `leftover` is the part of a
    region that could not become bounds, in the model's own names. `walled` says that the data rule out some values
    inside the bounds. `capacity` gives, for inputs that will grow, their final lengths: a backend that compiles for
    each shape may pad them. `sets` has the inputs that differ between many data sets, along a last axis.
    The reference multiplies the density by the integral over `gaussian`, a part of the model that the program lacks.
    """

    program: Program
    inputs: Inputs = field(repr=False)
    states: Array | None = None
    leftover: Expr | None = None
    walled: bool = False
    capacity: dict[str, int] = field(default_factory=dict)
    sets: dict[str, Array] = field(default_factory=dict, repr=False)
    gaussian: Gaussian | None = field(default=None, repr=False)

    @property
    def draws_back(self) -> bool:
        """Whether some of the model's parameters are drawn at random, given the program's."""
        return self.gaussian is not None or any(isinstance(step, Noise | Choice) for step in self.program.recovery)

    @cached_property
    def layout(self) -> dict[str, slice]:
        """The unconstrained coordinates of each draw. Every backend lays its points out in this order."""
        layout, start = {}, 0
        for draw in self.program.draws:
            count = draw.transform.size(self.dims_of(draw))
            layout[draw.name] = slice(start, start + count)
            start += count
        return layout

    @property
    def written_layout(self) -> list[tuple[str, slice]]:
        """The same, each with the name of the model's parameter that it stands for."""
        names = {draw.name: draw.term.name for draw in self.program.draws}
        return [(names.get(name, name), part) for name, part in self.layout.items()]

    def dims_of(self, step: Draw | Noise) -> tuple[int, ...]:
        sizes = (self.inputs[size.id] if isinstance(size, Name) else evaluate_once(size, {}) for size in step.sizes)
        return tuple(map(int, sizes))

    def size_of(self, draw: Draw) -> int:
        return math.prod(self.dims_of(draw))

    @property
    def dimension(self) -> int:
        return max((part.stop for part in self.layout.values()), default=0)

    @cached_property
    def cost(self) -> int:
        """Roughly the arithmetic operations in one density. Budgets use this, never the clock, so that seeds repeat."""
        own = sum(value.size // (4 if value.ndim == 2 else 1) for value in self.inputs.values())
        return 10 + self.dimension + own + (self.gaussian.cost if self.gaussian else 0)
