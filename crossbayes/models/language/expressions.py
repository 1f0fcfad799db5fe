"""Expression trees, shared by the model as written and the lowered program."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from crossbayes.errors import Place


@dataclass(frozen=True)
class Number:
    value: float
    at: Place | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Name:
    id: str
    at: Place | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Label:
    """A quoted label, as in a["low"]. The checker turns it into a position."""

    text: str
    at: Place | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Apply:
    """An operator, a function, `index`, `list`, a comparison or a connective, applied to arguments."""

    op: str
    args: tuple["Expr", ...]
    at: Place | None = field(default=None, compare=False, repr=False)


type Expr = Number | Name | Label | Apply


@dataclass(frozen=True)
class Distribution:
    """A family with its arguments in the catalogue's order. `lower` and `upper` truncate it."""

    family: str
    args: tuple[Expr, ...]
    lower: Expr | None = None
    upper: Expr | None = None
    at: Place | None = field(default=None, compare=False, repr=False)

    @property
    def truncated(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (*self.args, *(bound for bound in (self.lower, self.upper) if bound is not None))

    def map(self, change: Callable[[Expr], Expr]) -> "Distribution":
        return replace(
            self,
            args=tuple(change(arg) for arg in self.args),
            lower=None if self.lower is None else change(self.lower),
            upper=None if self.upper is None else change(self.upper),
        )


ARITHMETIC = ("+", "-", "*", "/", "**")
ELEMENTWISE_FUNCTIONS = ("exp", "log", "log1p", "sqrt", "abs", "square", "expit", "logit", "Phi")
ELEMENTWISE = (*ARITHMETIC, "neg", *ELEMENTWISE_FUNCTIONS)
REDUCTIONS = ("sum", "mean", "std", "sd", "len")
DATA_FUNCTIONS = {"standardize": "x", "fitted": "y, X", "group_means": "y, group"}  # with their arguments
FUNCTIONS = (*ELEMENTWISE_FUNCTIONS, *REDUCTIONS, "concat", *DATA_FUNCTIONS)
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
CONNECTIVES = ("and", "or", "not")

PRECEDENCE = {"or": 1, "and": 2, "not": 3, **dict.fromkeys(COMPARISONS, 4)}
PRECEDENCE |= {"+": 5, "-": 5, "*": 6, "/": 6, "@": 6, "neg": 7, "**": 8}
ATOMIC = 9


def call(op: str, *args: Expr | float) -> Apply:
    return Apply(op, tuple(Number(float(arg)) if isinstance(arg, int | float) else arg for arg in args))


def walk(expr: Expr) -> Iterator[Expr]:
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Apply):
            pending.extend(reversed(node.args))


def names_in(*exprs: Expr) -> dict[str, Name]:
    """The names that the expressions use, in order of appearance."""
    return {node.id: node for expr in exprs for node in walk(expr) if isinstance(node, Name)}


def names_outside(expr: Expr, ops: tuple[str, ...] = ("len",)) -> Iterator[str]:
    """The names that are read other than through these functions; by default, for more than their length."""
    if isinstance(expr, Name):
        yield expr.id
    elif isinstance(expr, Apply) and expr.op not in ops:
        for arg in expr.args:
            yield from names_outside(arg, ops)


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Applies the rule to every node, children first."""
    if isinstance(expr, Apply):
        expr = replace(expr, args=tuple([rewrite(arg, rule) for arg in expr.args]))
    return rule(expr)


def substitute(expr: Expr, meanings: Mapping[str, Expr]) -> Expr:
    return rewrite(expr, lambda node: meanings.get(node.id, node) if isinstance(node, Name) else node)


def precedence(expr: Expr) -> int:
    if isinstance(expr, Number) and expr.value < 0:
        return PRECEDENCE["neg"]
    return PRECEDENCE.get(expr.op, ATOMIC) if isinstance(expr, Apply) else ATOMIC


def operands(expr: Apply, show: Callable[[Expr], str]) -> list[str]:
    """The operands of an operator as text, in parentheses where they need them."""
    texts = []
    for position, arg in enumerate(expr.args):
        binds_left = position == 0 and expr.op not in ("**", "neg")
        bare = precedence(arg) >= precedence(expr) + (0 if binds_left else 1)
        texts.append(show(arg) if bare else f"({show(arg)})")
    return texts


def text_of(expr: Expr | Distribution) -> str:
    """The expression in the study's own syntax."""
    match expr:
        case Distribution(family, args, lower, upper):
            base = f"{family}({', '.join(map(text_of, args))})"
            bounds = [f"{key}={text_of(b)}" for key, b in (("lower", lower), ("upper", upper)) if b is not None]
            return f"Truncated({base}, {', '.join(bounds)})" if bounds else base
        case Number(value):
            return repr(value).removesuffix(".0")
        case Name(name):
            return name
        case Label(text):
            return json.dumps(text, ensure_ascii=False)
        case Apply("neg" | "not" as op):
            return ("-" if op == "neg" else "not ") + operands(expr, text_of)[0]
        case Apply(op) if op in PRECEDENCE:
            return f" {op} ".join(operands(expr, text_of))
        case Apply("index", (base, position)):
            shown = text_of(base) if precedence(base) == ATOMIC else f"({text_of(base)})"
            return f"{shown}[{text_of(position)}]"
        case Apply("list", args):
            return f"[{', '.join(map(text_of, args))}]"
        case Apply(op, args):
            return f"{op}({', '.join(map(text_of, args))})"
