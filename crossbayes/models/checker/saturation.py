"""Rewrites a region such as Phi(a) > Phi(b) as a > b, since Phi(9) and Phi(10) are the same double."""

from dataclasses import replace

from crossbayes.models.ir.model import Deterministic, TypedModel
from crossbayes.models.language.expressions import Apply, Expr, Name, Number, rewrite
from crossbayes.models.language.functions import saturates


def _spelled_out(expr: Expr, model: TypedModel) -> Expr:
    """Far enough to show the outermost operation."""
    match expr:
        case Name(name) if isinstance(entry := model.definitions.get(name), Deterministic):
            return _spelled_out(entry.expr, model)
        case Apply("index", (base, position)) if isinstance(inner := _spelled_out(base, model), Apply):
            if saturates(inner.op):
                return replace(inner, args=(replace(expr, args=(inner.args[0], position)),))
    return expr


def without_links(region: Expr, model: TypedModel) -> Expr:
    def rule(node: Expr) -> Expr:
        if not isinstance(node, Apply) or node.op not in ("<", ">", "<=", ">="):
            return node
        match tuple(_spelled_out(side, model) for side in node.args):
            case (Apply("-", (left, right)), Number(0)) | (Number(0), Apply("-", (right, left))):
                pass
            case _:
                left, right = node.args
        match _spelled_out(left, model), _spelled_out(right, model):
            case Apply(one, (x,)), Apply(other, (y,)) if one == other and saturates(one):
                return rule(replace(node, args=(x, y)))
        return node

    return rewrite(region, rule)
