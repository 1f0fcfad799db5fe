"""Cuts a Stan program's log density into its terms: the summands of all that it adds to the target."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from crossbayes.backends.stan.hand_written.flow import Flow, Flows, adds_to_target
from crossbayes.backends.stan.hand_written.syntax import StanExpr, Statement, Tree, statements_in


@dataclass(frozen=True, eq=False)
class Summand:
    """Without an `expr`, it is the whole statement: a `reject`, or a call of a function that adds to the target."""

    statement: Statement
    expr: StanExpr | None
    sign: int
    flow: Flow
    control: Flow


def _summands(expr: StanExpr, sign: int = 1) -> Iterator[tuple[StanExpr, int]]:
    if expr.kind == "same" or (expr.kind == "call" and expr.name == "sum"):
        yield from _summands(expr.args[0], sign)
    elif expr.kind == "operator" and expr.name in ("+", "-") and all(arg.type == expr.type for arg in expr.args):
        *first, last = expr.args
        yield from (each for arg in first for each in _summands(arg, sign))
        yield from _summands(last, -sign if expr.name == "-" else sign)
    else:
        yield expr, sign


def _running_sums(tree: Tree) -> set[str]:
    """The variables, such as brms's lprior, that only gather terms and are then added to the target once."""
    top = tree.blocks["transformed parameters"] + tree.blocks["model"]
    statements = list(statements_in(top))
    uses = Counter(node.name for each in statements for e in each.expressions for node in e.walk())
    found = set()
    for statement in (each for each in top if each.kind == "add" and each.value):
        for expr, sign in _summands(statement.value) if statement.value else ():
            if expr.kind != "variable" or sign < 0 or not expr.type.is_scalar:
                continue
            sets = [each for each in statements if expr.name in each.assigns]
            again = [each for each in sets if _adds_to_itself(each)]
            if (
                len(sets) > 1
                and sets[0] in top
                and sets[1] in top
                and all(each.kind in ("+=", "-=") or each in again for each in sets[2:])
                and statements.index(sets[-1]) < statements.index(statement)
                and uses[expr.name] == 1 + len(again)
            ):
                found.add(expr.name)
    return found


def _adds_to_itself(statement: Statement) -> bool:
    own = _summands(statement.value) if statement.kind == "=" and statement.value else ()
    return any(expr.kind == "variable" and (expr.name,) == statement.assigns and sign > 0 for expr, sign in own)


def terms_of(tree: Tree, flows: Flows) -> list[Summand]:
    sums, terms = _running_sums(tree), []
    for statement in statements_in(tree.blocks["transformed parameters"] + tree.blocks["model"]):
        whole = Summand(statement, None, 1, flows.of_statement[statement], flows.control[statement])
        if statement.kind == "reject" or any(map(adds_to_target, statement.expressions)):
            terms.append(whole)
        elif statement.ends:
            terms.append(replace(whole, expr=statement.value))
        elif statement.value and (statement.kind == "add" or not sums.isdisjoint(statement.assigns)):
            terms += [
                replace(whole, expr=expr, sign=sign, flow=flows.of(expr, statement))
                for expr, sign in _summands(statement.value, -1 if statement.kind == "-=" else 1)
                if not (expr.kind == "variable" and expr.name in sums) and expr.text not in ("0", "0.0")
            ]
    return terms
