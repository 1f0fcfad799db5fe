"""What the printers share: operator precedence, and running Python source that one of them wrote."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from crossbayes.models.ir.program import Component
from crossbayes.models.language.expressions import (
    ARITHMETIC,
    ATOMIC,
    Apply,
    Distribution,
    Expr,
    Label,
    Name,
    Number,
    operands,
    precedence,
)

HEADER = "Written by crossbayes. Data, sizes, bounds and pinned values are inputs."


def filled(template: str, args: Sequence[Expr], show: Callable[[Expr], str], **named: str) -> str:
    """A backend's template with {0}, {1}, ... filled in. An argument is bracketed if it stands inside arithmetic."""

    def argument(found: re.Match[str]) -> str:
        if not found[1].isdigit():
            return named[found[1]]
        before, after, arg = template[: found.start()].rstrip(), template[found.end() :], args[int(found[1])]
        stands_alone = before.endswith(("(", ",", "=", "|")) and after[:1] in ("", ",", ")")
        return show(arg) if stands_alone or precedence(arg) == ATOMIC else f"({show(arg)})"

    return re.sub(r"\{(\w+)\}", argument, template)


class PythonPrinter:
    """Prints expressions for an array library, given a template for each operation."""

    def __init__(self, module: str, templates: Mapping[str, str]) -> None:
        self.module, self.templates = module, templates

    def __call__(self, expr: Expr) -> str:
        match expr:
            case Number(value):
                return f"{'-' if value < 0 else ''}{self.module}.inf" if math.isinf(value) else repr(value)
            case Name(name):
                return name
            case Apply("whole" | "position", (Number(value),)):
                return str(round(value))
            case Apply("neg"):
                return "-" + operands(expr, self)[0]
            case Apply(op) if op in (*ARITHMETIC, "@"):
                return f" {op} ".join(operands(expr, self))
            case Apply("index", (base, position)):
                return (self(base) if precedence(base) == ATOMIC else f"({self(base)})") + f"[{self(position)}]"
            case Apply("list", items):
                return f"{self.module}.stack([{', '.join(map(self, items))}])"
            case Apply("concat", parts):
                return (
                    f"{self.module}.concatenate([{', '.join(f'{self.module}.atleast_1d({self(p)})' for p in parts)}])"
                )
            case Apply(op, args):
                return filled(self.templates[op], args, self)
            case Label():
                raise AssertionError("the checker resolves labels")


def component_text(
    component: Component, show: Callable[[Expr], str], density: Callable[[Distribution, str], str]
) -> str:
    """For an array library, given how it writes the log density of each element of a value."""
    weight = [] if component.dist and component.log_weight == Number(0.0) else [show(component.log_weight)]
    return " + ".join([*weight, *([density(component.dist, show(component.value))] if component.dist else [])])


def helpers_used(body: str, helpers: Mapping[str, str]) -> list[str]:
    """The definitions that the body needs. A helper may use those that come before it."""
    used: list[str] = []
    for name, definition in reversed(list(helpers.items())):
        if re.search(rf"(?<![\w.]){name}\(|logp={name}\b|\({name}\)", "\n".join([body, *used])):
            used.append(definition.strip("\n"))
    return used[::-1]


def model_function(source: str) -> Any:
    """Runs source that a printer wrote from a lowered program, in which there is no text of the user's."""
    namespace: dict[str, Any] = {"__name__": "generated_model"}
    exec(compile(source, "<generated model>", "exec"), namespace)
    return namespace["model"]
