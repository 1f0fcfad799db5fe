"""Gives a Stan program's hierarchical parameters an offset and a multiplier, which changes no density of values."""

import re
from graphlib import CycleError, TopologicalSorter

from crossbayes.backends.stan.hand_written.roles import Roles
from crossbayes.backends.stan.hand_written.syntax import Declaration, StanExpr, Statement, Tree, statements_in

# The places of the location and the scale among a density's arguments.
_FAMILIES = {f"{name}_lpdf": (1, 2) for name in ("normal", "cauchy", "logistic", "double_exponential")}
_FAMILIES["student_t_lpdf"] = (2, 3)
_NAME = re.compile(r"\b[A-Za-z]\w*\b(?!\()")


def noncentred(tree: Tree, roles: Roles) -> str | None:
    """None if there is nothing to change. Those parameters move to the end, after all that they now read."""
    declared, pieces = tree.declared("parameters"), tree.texts.get("parameters", "").split(";")[:-1]
    bounds = {node.name for each in declared.values() for end in each.ends.values() for node in end.walk()}
    alone = {
        found[1]: piece for piece in pieces if (found := re.fullmatch(r"[^,]*?(?:\[.*\])?[^,]*\s(\w+)", piece, re.S))
    }
    ends: dict[str, str] = {}
    for expr in (term.expr for term in roles.prior if term.expr and term.expr.name in _FAMILIES):
        variate = expr.args[0]
        while variate.kind in ("index", "same") or variate.name == "to_vector":
            variate = variate.args[0]
        if (each := declared.get(variate.name)) and not (each.constraint or each.ends or each.name in bounds):
            location, scale = (_declarable(expr.args[place], each, tree) for place in _FAMILIES[expr.name])
            if each.name in alone and scale and declared.keys() & _NAME.findall(scale):
                ends.setdefault(each.name, f"<offset={location or 0}, multiplier={scale}>")
    try:
        order = list(
            TopologicalSorter({name: ends.keys() & _NAME.findall(x) for name, x in ends.items()}).static_order()
        )
    except CycleError:
        return None
    split = {name: re.split(r"\b(real|vector|row_vector|matrix)\b", alone[name], maxsplit=1) for name in order}
    moved = [before + type_ + ends[name] + after for name, (before, type_, after) in split.items()]
    kept = [piece for piece in pieces if piece not in (alone[name] for name in order)]
    texts = tree.texts | {"parameters": ";".join([*kept, *moved, "\n"])}
    return (
        "".join(f"{name} {{\n{text}}}\n" for name, text in texts.items() if name != "generated quantities")
        if ends
        else None
    )


def _declarable(expr: StanExpr, parameter: Declaration, tree: Tree) -> str | None:
    """Its text, if that can stand in the parameter's declaration. Simple transformed parameters are written out."""
    sets: dict[str, list[Statement]] = {}
    for statement in statements_in(tree.blocks["transformed parameters"]):
        for name in statement.assigns if statement.kind != "declare" else ():
            sets.setdefault(name, []).append(statement)
    simple = {
        name: f"({first.value.text})"
        for name, (first, *others) in sets.items()
        if first.value
        and first.kind == "="
        and not (others or first.others)
        and first in tree.blocks["transformed parameters"]
    }
    text = f"({expr.text})"
    for name in reversed(simple):
        text = simple[name].join(re.split(rf"\b{name}\b", text))
    known = {*tree.declared("data"), *tree.declared("transformed data"), *tree.declared("parameters")} - {
        parameter.name
    }
    fits = expr.type.is_scalar or (expr.type == parameter.type and ":" not in text)
    return text if fits and known.issuperset(_NAME.findall(text)) and "_lp(" not in text else None
