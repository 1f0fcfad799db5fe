"""Writes a second Stan program, which computes only the prior of the first and notes each of its terms.

Every note is a record: its site, its log density, a digest of its arguments, the ends of its support, and the count
and the values of what it is a density of. A parameter's Jacobian is noted in the same way.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from crossbayes.backends.stan.hand_written.flow import DENSITY
from crossbayes.backends.stan.hand_written.roles import Roles
from crossbayes.backends.stan.hand_written.syntax import Declaration, StanExpr, Statement, Tree, Type, statements_in
from crossbayes.backends.stan.hand_written.terms import Summand

_LOW, _HIGH, _NAN = "negative_infinity()", "positive_infinity()", "not_a_number()"

# These integrate to one over their support, whatever their arguments. A test measures each.
SUPPORTS = {
    **dict.fromkeys("normal std_normal student_t cauchy double_exponential logistic gumbel".split(), (_LOW, _HIGH)),
    **dict.fromkeys("skew_normal exp_mod_normal skew_double_exponential".split(), (_LOW, _HIGH)),
    **dict.fromkeys("lognormal chi_square inv_chi_square scaled_inv_chi_square exponential".split(), ("0", _HIGH)),
    **dict.fromkeys("gamma inv_gamma weibull frechet rayleigh loglogistic".split(), ("0", _HIGH)),
    **dict.fromkeys(["beta", "beta_proportion"], ("0", "1")),
    **dict.fromkeys(["pareto", "pareto_type_2"], ("{0}", _HIGH)),
    "uniform": ("{0}", "{1}"),
}
# Likewise, over the type that stanc calls so, or over vectors without bounds.
TYPES = {
    **dict.fromkeys("multi_normal multi_normal_prec multi_normal_cholesky".split(), ""),
    **dict.fromkeys(["multi_student_t", "multi_student_t_cholesky"], ""),
    **dict.fromkeys(["wishart", "inv_wishart"], "Covariance"),
    **dict.fromkeys(["wishart_cholesky", "inv_wishart_cholesky"], "CholeskyCov"),
    **{"dirichlet": "Simplex", "lkj_corr": "Correlation", "lkj_corr_cholesky": "CholeskyCorr"},
}
# Stan's name for each constrained type's functions, and what those take beside the free numbers.
_CONSTRAINTS = {
    **{"Ordered": ("ordered", ""), "PositiveOrdered": ("positive_ordered", ""), "Simplex": ("simplex", "")},
    **{"SumToZero": ("sum_to_zero", ""), "StochasticRow": ("stochastic_row", "")},
    **{"StochasticColumn": ("stochastic_column", ""), "CholeskyCorr": ("cholesky_factor_corr", ", rows({0})")},
    **{"CholeskyCov": ("cholesky_factor_cov", ", rows({0}), cols({0})"), "Correlation": ("corr_matrix", ", rows({0})")},
    "Covariance": ("cov_matrix", ", rows({0})"),
}
_HELPERS = """
void note_(real number);
real taken_lp();
void plus_lp(real number) { target += number; }
void term_(int site, real value, real reads, real low, real high, int count) {
  note_(site * 1.0); note_(value); note_(reads); note_(low); note_(high); note_(count * 1.0);
}
real stretch_(real x, real low, real high) {
  real total = (is_inf(low) ? 0 : log(x - low)) + (is_inf(high) ? 0 : log(high - x));
  return is_inf(low) || is_inf(high) ? total : total - log(high - low);
}
"""
RECORD = 6  # numbers, before the values


@dataclass(frozen=True)
class Site:
    """A "block" is a part of the parameter `name`. A "known" density integrates to one over values of its
    `constraint`. Of any "other" term, the values only show what it is a density of."""

    kind: Literal["jacobian", "block", "known", "other"]
    name: str = ""
    constraint: str = ""


def _loops(type_: Type, whole: bool = False, of: str = "x_") -> tuple[str, str]:
    """Loops over the elements in the order of Stan's coordinates, or over `whole` vectors; and the index in them."""
    heads, index = "", ""
    for depth in range(type_.arrays):
        heads, index = f"{heads}for (i{depth}_ in 1:size({of}{index})) ", f"{index}[i{depth}_]"
    if whole or type_.base in ("int", "real"):
        return heads, index
    if type_.base == "matrix":
        return f"{heads}for (c_ in 1:cols({of}{index})) for (r_ in 1:rows({of}{index})) ", f"{index}[r_, c_]"
    return f"{heads}for (r_ in 1:num_elements({of}{index})) ", f"{index}[r_]"


class PriorSource:
    """`text` is the program. The number of a site is its place in `sites`."""

    def __init__(self, tree: Tree, roles: Roles) -> None:
        self.roles, self.sites, self.helpers = roles, list[Site](), dict[str, None]()
        self.terms: dict[Statement, list[Summand]] = {}
        for term in roles.prior:
            self.terms.setdefault(term.statement, []).append(term)
        transformed, model = tree.blocks["transformed parameters"], tree.blocks["model"]
        self.walled = [each for each in transformed if self._may_cut(each)]
        self.kept = self._needed(transformed + model)
        opening = [self._note(Site("jacobian"), "taken_lp()"), *map(self._block, roles.declared.values())]
        walls = [self._wall(each.declared) for each in self.walled if each.declared]
        blocks = {name: tree.texts.get(name, "") for name in ("functions", "data", "transformed data", "parameters")}
        blocks["transformed parameters"] = "\n".join([*opening, *self._lines(transformed, False), *walls])
        blocks["model"] = "\n".join(self._lines(model, False))
        blocks["functions"] += _HELPERS + "\n".join(self.helpers)
        self.text = "".join(f"{name} {{\n{text}\n}}\n" for name, text in blocks.items())

    def _may_cut(self, statement: Statement) -> bool:
        """Stan rejects a transformed parameter that breaks its constraint, which takes that much out of the prior."""
        if not (each := statement.declared) or not (each.constraint or each.ends.keys() & {"lower", "upper"}):
            return False
        flow = self.roles.flows.variables.get((statement, each.name))
        ends = (self.roles.flows.of(end, statement).reads for end in each.ends.values())
        return flow is not None and self.roles.outcomes.isdisjoint(flow.reads.union(*ends))

    def _needed(self, body: tuple[Statement, ...]) -> set[Statement]:
        """The statements without which the prior's terms cannot be computed."""
        scopes, kept = self.roles.flows.scopes, set[Statement]()

        def variables(statement: Statement, exprs: tuple[StanExpr, ...]) -> set[object]:
            return {scopes[statement].get(node.name) for expr in exprs for node in expr.walk()} - {None}

        wanted: set[object] = set()
        for each in (each for each in self.walled if each.declared):
            wanted |= {
                (each, each.assigns[0]),
                *variables(each, tuple(each.declared.ends.values()) if each.declared else ()),
            }
        for term in self.roles.prior:
            ends = tuple(end for _, end in term.statement.ends)
            wanted |= variables(term.statement, (term.expr, *ends) if term.expr else term.statement.expressions)
            if not term.expr:
                wanted |= {scopes[term.statement].get(name) for name in term.statement.assigns}
        count = -1
        while count < (count := len(kept)):
            for each in statements_in(body):
                inner = [one for part in each.bodies for one in part]
                own = [(each, name) if each.declared else scopes[each].get(name) for name in each.assigns]
                if (each.value or each.declared) and not inner and not wanted.isdisjoint(own):
                    kept.add(each)
                if any(one in kept or one in self.terms for one in inner):
                    kept.add(each)
                if each in kept:
                    wanted |= variables(each, each.expressions) | {*own} - {None}
                    kept |= {one for one in statements_in(tuple(inner)) if one.kind == "jump" and each.kind == "loop"}
        return kept

    def _site(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    def _note(self, site: Site, value: str, of: str | None = None) -> str:
        term = f"term_({self._site(site)}, {value}, 0, {_NAN}, {_NAN}, {int(of is not None)});"
        return term if of is None else f"{term} note_({of});"

    def _helper(self, arguments: dict[str, StanExpr], body: str) -> str:
        """The call of a new function with this body, so that its arguments are computed once."""
        name, declared = f"site{len(self.helpers)}_lp", ", ".join(f"{x.type} {key}" for key, x in arguments.items())
        self.helpers[f"void {name}({declared}) {{\n  {body}\n}}"] = None
        return f"{name}({', '.join(x.text for x in arguments.values())});"

    def _digest(self, text: str, type_: Type) -> str:
        """One number that changes whenever an element does."""
        if type_.base not in ("real", "vector", "row_vector", "matrix") or type_.is_scalar:
            return text if str(type_) == "real" else "0.0"
        heads, index = _loops(type_)
        body = f"real total_ = 0; {heads}total_ = 0.9993 * total_ + x_{index}; return total_;"
        self.helpers[f"real digest_({type_} x_) {{ {body} }}"] = None
        return f"digest_({text})"

    def _with_ends(self, declared: Declaration, whole: bool = False) -> tuple[dict[str, StanExpr], str, dict[str, str]]:
        """A helper's arguments, its loops, and the element and its ends inside those."""
        heads, index = _loops(declared.type, whole)
        given = {"x": StanExpr("variable", declared.name, declared.type), **declared.ends}
        inside = {key: f"{key}_" + ("" if x.type.is_scalar else index) for key, x in given.items()}
        defaults = {"lower": _LOW, "upper": _HIGH, "multiplier": "1"}
        return {f"{key}_": x for key, x in given.items()}, heads, defaults | inside

    def _block(self, declared: Declaration) -> str:
        site = self._site(Site("block", declared.name, declared.constraint))
        if not declared.constraint:
            arguments, heads, inside = self._with_ends(declared)
            jacobian = "stretch_({x}, {lower}, {upper}) + log({multiplier})"
            body = "{{ term_({}, " + jacobian + ", 0, {lower}, {upper}, 1); note_({x}); }}"
            return self._helper(arguments, heads + body.format(site, **inside))
        heads, index = _loops(declared.type, whole=True, of=declared.name)
        x, again = declared.name + index, ""
        if declared.constraint in _CONSTRAINTS:  # a unit vector's Jacobian is in its length, which is lost here
            stem, more = _CONSTRAINTS[declared.constraint]
            again = f"real unused_ = sum({stem}_jacobian({stem}_unconstrain({x}){more.format(x)}));"
        noted = f"term_({site}, taken_lp(), 0, {_NAN}, {_NAN}, num_elements({x})); for (e_ in {x}) note_(e_);"
        return f"{heads}{{ {again} {noted} }}"

    def _wall(self, declared: Declaration) -> str:
        """The slack is Stan's own. A value that has overflowed to NaN breaks nothing here."""
        arguments, heads, inside = self._with_ends(declared, whole=declared.constraint.endswith("Ordered"))
        if declared.constraint in ("Simplex", "PositiveOrdered", "StochasticRow", "StochasticColumn"):
            inside["lower"] = "0"
        test = "if ({x} < {lower} - 1e-8 || {x} > {upper} + 1e-8)"
        if declared.constraint.endswith("Ordered"):
            test = "for (r_ in 1:size({x})) if ({x}[r_] < (r_ > 1 ? {x}[r_ - 1] : {lower}) - 1e-8)"
        noted = self._note(Site("other"), "broken_ ? " + _LOW + " : 0")
        return self._helper(arguments, f"int broken_ = 0; {heads}{test.format(**inside)} broken_ = 1; {noted}")

    def _lines(self, body: tuple[Statement, ...], as_one: bool) -> Iterator[str]:
        """Under a condition on parameters the records would vary, so there all the terms are noted `as_one`."""
        for statement in body:
            terms = self.terms.get(statement, [])
            if statement.bodies and statement in self.kept:
                varies = not as_one and bool(
                    self.roles.flows.of_statement[statement].deciding.reads & {*self.roles.declared}
                )
                varies &= statement.kind == "if" or statement.value is None
                parts = ("\n".join(["{", *self._lines(part, as_one or varies), "}"]) for part in statement.bodies)
                text = f"{statement.text} {' else '.join(parts)}"
                yield self._measured(text) if varies else text
                continue
            if statement in self.kept and not any(term.expr is None for term in terms):
                yield self._declaration(statement) if statement in self.walled else statement.text
            for term in terms:
                yield self._added(term) if as_one else self._term(term)

    def _declaration(self, statement: Statement) -> str:
        """Stan itself must say whether a matrix is positive definite."""
        if statement.declared and statement.declared.constraint in ("Covariance", "Correlation"):
            *lengths, size, _ = (each.text for each in statement.declared.sizes)
            arrays = f"array[{', '.join(lengths)}] " if lengths else ""
            return f"{arrays}{_CONSTRAINTS[statement.declared.constraint][0]}[{size}] {statement.declared.name};"
        return statement.text

    def _measured(self, text: str, of: str | None = None) -> str:
        return f"{{ real unused_ = taken_lp(); }} {text} {self._note(Site('other'), 'taken_lp()', of)}"

    def _added(self, term: Summand) -> str:
        if term.statement.kind == "reject":
            return f"plus_lp({_LOW});"
        if term.expr is None or term.statement.ends:
            return term.statement.text
        heads, index = _loops(term.expr.type)
        return self._helper({"x_": term.expr}, f"{heads}target += {term.sign} * x_{index};")

    def _term(self, term: Summand) -> str:
        expr = term.expr
        found = DENSITY.fullmatch(expr.name) if expr and expr.kind == "call" else None
        if expr and found and term.sign > 0 and expr.args[0].type.base != "int":
            if found[1] in SUPPORTS:
                return self._by_element(found[1], expr.args, dict(term.statement.ends))
            if found[1] in TYPES:
                return self._by_vector(found[1], expr.args)
            return self._measured(self._added(term), self._digest(expr.args[0].text, expr.args[0].type))
        if expr is None or term.statement.ends:
            return self._measured(self._added(term))
        heads, index = _loops(expr.type)
        return self._helper({"x_": expr}, heads + self._note(Site("other"), f"{term.sign} * x_{index}"))

    def _by_element(self, family: str, args: tuple[StanExpr, ...], ends: dict[str, StanExpr]) -> str:
        given = {f"a{i}_": arg for i, arg in enumerate(args)} | {f"{key}_": end for key, end in ends.items()}
        each = {key: key if x.type.is_scalar else f"{key}[r_]" for key, x in given.items()}
        count = next((f"num_elements({key})" for key, x in given.items() if not x.type.is_scalar), "1")
        x, *own = list(each.values())[: len(args)]
        low, high = (end.format(*own) for end in SUPPORTS[family])
        low = f"fmax({low}, {each['lower_']})" if "lower" in ends else low
        high = f"fmin({high}, {each['upper_']})" if "upper" in ends else high
        cut = f" T[{each.get('lower_', '')}, {each.get('upper_', '')}]" if ends else ""
        reads = " + ".join(f"{math.sqrt(i + 2):.6f} * {text}" for i, text in enumerate(list(each.values())[1:])) or "0"
        return self._helper(
            given,
            f"""{{ real unused_ = taken_lp(); }}
  for (r_ in 1:{count}) {{
    if ({x} < {low} || {x} > {high}) target += {_LOW}; else {x} ~ {family}({", ".join(own)}){cut};
    term_({self._site(Site("known"))}, taken_lp(), {reads}, {low}, {high}, 1); note_({x});
  }}""",
        )

    def _by_vector(self, family: str, args: tuple[StanExpr, ...]) -> str:
        given = {f"a{i}_": arg for i, arg in enumerate(args)}
        count = next((f"size({key})" for key, x in given.items() if x.type.arrays), "1")
        x, *own = (f"{key}[r_]" if arg.type.arrays else key for key, arg in given.items())
        reads = " + ".join(self._digest(text, Type(arg.type.base)) for text, arg in zip(own, args[1:], strict=True))
        site, value = self._site(Site("known", constraint=TYPES[family])), f"{family}_lpdf({x} | {', '.join(own)})"
        noted = f"term_({site}, {value}, {reads}, {_LOW}, {_HIGH}, num_elements({x})); for (e_ in {x}) note_(e_);"
        return self._helper(given, f"for (r_ in 1:{count}) {{ {noted} }}")
