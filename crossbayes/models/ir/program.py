"""The lowered program: all that a backend ever sees. It has no hypotheses, no data and none of the user's text."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from numpy.typing import NDArray

from crossbayes.models.ir.model import Array
from crossbayes.models.language.expressions import Apply, Distribution, Expr, Label, Name, Number, names_in, walk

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
    """`position` counts from zero."""

    name: str
    rank: int
    kind: Literal["real", "whole", "position"]


@dataclass(frozen=True)
class Draw:
    """A free scalar, or a vector that may be empty.

    `bounds` narrow the prior's support without renormalising it. Either may be infinite at run time.
    """

    name: str
    size: Expr | None
    prior: Distribution
    term: Term
    bounds: tuple[Expr, Expr] | None = None


@dataclass(frozen=True)
class Define:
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


type Step = Draw | Define | Observe | Factor


def expressions_of(step: Step) -> tuple[Expr, ...]:
    match step:
        case Draw(_, size, prior, _, bounds):
            return (*(() if size is None else (size,)), *prior.args, *(bounds or ()))
        case Observe(_, value, dist):
            return (value, *dist.args)
        case Define(_, expr) | Factor(_, expr):
            return (expr,)


def map_step(step: Step, change: Callable[[Expr], Expr]) -> Step:
    match step:
        case Draw(_, size, prior, _, bounds):
            size = None if size is None else change(size)
            return replace(
                step, size=size, prior=prior.map(change), bounds=bounds and (change(bounds[0]), change(bounds[1]))
            )
        case Observe(_, value, dist):
            return replace(step, value=change(value), dist=dist.map(change))
        case Define(_, expr) | Factor(_, expr):
            return replace(step, expr=change(expr))


def steps_used(steps: list[Step], results: Iterable[str]) -> list[Step]:
    """Leaves out each definition that is neither a result nor used by a step that stays."""
    wanted, kept = set(results), []
    for step in reversed(steps):
        if step.name in wanted or not isinstance(step, Define):
            kept.append(step)
            wanted |= set(names_in(*expressions_of(step)))
    return kept[::-1]


def rank_of(expr: Expr, ranks: Mapping[str, int]) -> int:
    match expr:
        case Number() | Label() | Apply("sum" | "mean" | "std" | "sd" | "len" | "max" | "min"):
            return 0
        case Name(name):
            return ranks[name]
        case Apply("concat" | "flatten" | "diagonal"):
            return 1
        case Apply("list", args):
            return rank_of(args[0], ranks) + 1
        case Apply("index" | "@" as op, (left, right)):
            return rank_of(left, ranks) + rank_of(right, ranks) - (1 if op == "index" else 2)
        case Apply(_, args):
            return max([rank_of(arg, ranks) for arg in args])


def ranks_after(steps: tuple[Step, ...] | list[Step], known: Mapping[str, int]) -> dict[str, int]:
    ranks = dict(known)
    for step in steps:
        if isinstance(step, Draw):
            ranks[step.name] = int(step.size is not None)
        elif isinstance(step, Define):
            ranks[step.name] = rank_of(step.expr, ranks)
    return ranks


class _SentToWorkers:
    def __getstate__(self) -> dict[str, Any]:
        """A copy, since another thread may cache a property while this one pickles."""
        return self.__dict__.copy()


@dataclass(frozen=True)
class Program(_SentToWorkers):
    """`outputs` gives the program's name for each of the model's parameters.

    `log_jacobian` is what a change of variables added to the density of those parameters. Backends ignore it.
    """

    inputs: tuple[Input, ...]
    steps: tuple[Step, ...]
    outputs: tuple[tuple[str, str], ...]
    log_jacobian: Expr

    @cached_property
    def ranks(self) -> dict[str, int]:
        return ranks_after(self.steps, {entry.name: entry.rank for entry in self.inputs})

    @cached_property
    def smooth(self) -> bool:
        """Whether the density is sure to have no kink."""
        nodes = (node for step in self.steps for expr in expressions_of(step) for node in walk(expr))
        kinked = any(
            isinstance(node, Apply) and node.op in ("abs", "max", "min", "maximum", "minimum") for node in nodes
        )
        dists = [
            step.prior if isinstance(step, Draw) else step.dist
            for step in self.steps
            if isinstance(step, Draw | Observe)
        ]
        return not kinked and all(dist.family != "Laplace" for dist in dists)

    @property
    def results(self) -> list[str]:
        return [*(own for _, own in self.outputs), *names_in(self.log_jacobian)]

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
            count = self.size_of(draw) - (draw.prior.family == "Dirichlet")
            layout[draw.name] = slice(start, start + count)
            start += count
        return layout

    def size_of(self, draw: Draw) -> int:
        match draw.size:
            case Name(name):
                return int(self.inputs[name])
        return 1

    @property
    def dimension(self) -> int:
        return max((part.stop for part in self.layout.values()), default=0)

    @cached_property
    def cost(self) -> int:
        """Roughly the arithmetic operations in one density. Budgets use this, never the clock, so that seeds repeat."""
        return 10 + self.dimension + sum(value.size // (4 if value.ndim == 2 else 1) for value in self.inputs.values())
