"""The program: a model in the plain form that backends print. It has no hypotheses and no data.

It is a list of steps, each of which names a value or adds to the log density. No text of the user's is ever printed.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, cast

from numpy.typing import NDArray

from crossbayes.arrays import Array
from crossbayes.models.ir.transforms import Transform
from crossbayes.models.language.expressions import INDICATORS, Apply, Distribution, Expr, Name, names_in, walk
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
    """A free parameter: a single number, or with a `size` a vector that may be empty."""

    name: str
    size: Expr | None
    prior: Distribution
    term: Term
    transform: Transform
    axis: Axis | None = field(default=None, compare=False, repr=False)  # if it is a whole vector of the model

    __match_args__ = ("name", "size", "prior", "term", "bounds")  # what a printer must tell apart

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

    def map(self, change: Callable[[Expr], Expr]) -> "Component":
        return Component(change(self.log_weight), change(self.value), self.dist and self.dist.map(change))


@dataclass(frozen=True)
class Mix:
    """Adds, for each outcome, the log of the sum of the components. Some component has an element for each outcome."""

    name: str
    components: tuple[Component, ...]
    term: Term


@dataclass(frozen=True)
class Noise:
    """Fresh standard normal numbers, from which a parameter that was integrated out is drawn back."""

    name: str
    size: Expr | None


type Scored = Draw | Observe | Factor | Mix
type Step = Scored | Define
type Recovery = Noise | Define


def expressions_of(step: Step | Noise) -> tuple[Expr, ...]:
    match step:
        case Draw(_, size, prior, transform=transform):
            return (*(() if size is None else (size,)), *prior.args, *transform.ends)
        case Observe(_, value, dist):
            return (value, *dist.args)
        case Define(_, expr) | Factor(_, expr):
            return (expr,)
        case Mix(_, components):
            return tuple(expr for component in components for expr in component.expressions)
        case Noise(_, size):
            return () if size is None else (size,)


def map_step[S: Step | Noise](step: S, change: Callable[[Expr], Expr]) -> S:
    """The step with each of its expressions changed."""
    changed: Step | Noise
    match cast("Step | Noise", step):
        case Draw(name, size, prior, term, transform=transform, axis=axis):
            changed = Draw(name, size and change(size), prior.map(change), term, transform.map(change), axis)
        case Observe(name, value, dist, term, subtracted):
            changed = Observe(name, change(value), dist.map(change), term, subtracted)
        case Define(name, expr):
            changed = Define(name, change(expr))
        case Factor(name, expr, term):
            changed = Factor(name, change(expr), term)
        case Mix(name, components, term):
            changed = Mix(name, tuple(component.map(change) for component in components), term)
        case Noise(name, size):
            changed = Noise(name, size and change(size))
    return cast(S, changed)


def shape_of_step(step: Step | Noise) -> Shape:
    """Of the value that the step names. One that adds to the density names that one number."""
    match step:
        case Draw(name, axis=Axis() as axis):
            return Shape((axis,)).known_as(name)
        case Draw(name, size) | Noise(name, size):
            return Shape.at_run_time(name, int(size is not None))
        case Define(name, expr):
            return expr.shape.known_as(name)
        case Observe() | Factor() | Mix():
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
    `log_jacobian` is what the changes of variables added to the density. Backends ignore both.
    """

    inputs: tuple[Input, ...]
    steps: tuple[Step, ...]
    outputs: tuple[tuple[str, str], ...]
    log_jacobian: Expr
    recovery: tuple[Recovery, ...] = ()

    @cached_property
    def smooth(self) -> bool:
        """Whether the density is sure to have no kink and no jump."""
        nodes = (node for step in self.steps for expr in expressions_of(step) for node in walk(expr))
        dists = [draw.prior for draw in self.draws] + [dist for _, dist in self.observations]
        functions = (node.function for node in nodes if isinstance(node, Apply))
        return all(row.smooth for row in functions) and all(family_of(dist).smooth for dist in dists)

    @cached_property
    def observations(self) -> list[tuple[Expr, Distribution]]:
        """Each value whose density is taken, other than a draw."""
        mixed = (each for step in self.steps if isinstance(step, Mix) for each in step.components)
        plain = [(step.value, step.dist) for step in self.steps if isinstance(step, Observe)]
        return plain + [(each.value, each.dist) for each in mixed if each.dist]

    @cached_property
    def jumps(self) -> bool:
        """Whether a condition on a parameter may make the density jump."""
        nodes = (node for step in self.steps for expr in expressions_of(step) for node in walk(expr))
        return any(isinstance(node, Apply) and node.op in INDICATORS and not node.function.smooth for node in nodes)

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
    """

    program: Program
    inputs: Inputs = field(repr=False)
    states: Array | None = None
    leftover: Expr | None = None
    walled: bool = False
    capacity: dict[str, int] = field(default_factory=dict)
    sets: dict[str, Array] = field(default_factory=dict, repr=False)

    @cached_property
    def layout(self) -> dict[str, slice]:
        """The unconstrained coordinates of each draw. Every backend lays its points out in this order."""
        layout, start = {}, 0
        for draw in self.program.draws:
            count = draw.transform.size(self.size_of(draw))
            layout[draw.name] = slice(start, start + count)
            start += count
        return layout

    @property
    def written_layout(self) -> list[tuple[str, slice]]:
        """The same, each with the name of the model's parameter that it stands for."""
        names = {draw.name: draw.term.name for draw in self.program.draws}
        return [(names.get(name, name), part) for name, part in self.layout.items()]

    def size_of(self, draw: Draw) -> int:
        if draw.size is None:
            return 1
        assert isinstance(draw.size, Name), "the last pass makes every size an input"
        return int(self.inputs[draw.size.id])

    @property
    def dimension(self) -> int:
        return max((part.stop for part in self.layout.values()), default=0)

    @cached_property
    def cost(self) -> int:
        """Roughly the arithmetic operations in one density. Budgets use this, never the clock, so that seeds repeat."""
        return 10 + self.dimension + sum(value.size // (4 if value.ndim == 2 else 1) for value in self.inputs.values())
