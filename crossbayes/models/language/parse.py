"""Turns the text of a study into expression trees. Python's parser supplies the grammar; nothing is ever executed."""

import ast
import re
import unicodedata
import warnings
from itertools import pairwise

from crossbayes.errors import Place, StudyError, listing, suggestion
from crossbayes.models import limits
from crossbayes.models.language.expressions import (
    CONNECTIVES,
    Apply,
    Distribution,
    Expr,
    Label,
    Law,
    Name,
    Number,
    Truncated,
)
from crossbayes.models.language.families import FAMILIES, NAMED_FAMILIES
from crossbayes.models.language.functions import FUNCTIONS, NAMED_FUNCTIONS
from crossbayes.models.language.laws import family_of

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.MatMult: "@"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_LITERAL = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[0-9][0-9_]*\.?[0-9_]*(?:[eE][-+]?[0-9]+)?""")
_MISTAKES = {
    "^": "Write a power as x ** 2.",
    "&": "Join conditions with `and`.",
    "|": "Join conditions with `or`.",
    "~": "Write `name: Distribution(...)`, with a colon.",
    "≤": "Write <=.",
    "≥": "Write >=.",
    "≠": "Write !=.",
    "\N{MINUS SIGN}": "Write the minus sign as a plain hyphen.",
}


def normal_name(text: str) -> str:
    """Names are compared as Python compares them, so that a full-width letter means the plain one."""
    return unicodedata.normalize("NFKC", text.strip())


def parse_name(text: str, at: Place) -> str:
    name = normal_name(text)
    if not name.isidentifier() or name in CONNECTIVES:
        cure = "A name has letters, digits and underscores, does not start with a digit, and is not and, or, not."
        raise StudyError(f"{text!r} cannot be a name.", cure, at)
    return name


def parse_expression(text: str, at: Place) -> Expr:
    parser = _Parser(text, at)
    return parser.value(parser.tree)


def parse_constraint(text: str, at: Place) -> Expr:
    parser = _Parser(text, at)
    return parser.condition(parser.tree)


def parse_distribution(text: str, at: Place) -> Law:
    parser = _Parser(text, at)
    return parser.distribution(parser.tree)


def parse_key(text: str, at: Place) -> tuple[str, Expr | None]:
    """The name and the size or label column of a prior's key, such as theta[8] or a[group]."""
    if "[" not in text:
        return parse_name(text, at), None
    match parse_expression(text, at):
        case Apply("index", (Name(name), size)) if not isinstance(size, Label):
            return name, size
    raise StudyError(f"{text!r} cannot name a parameter.", "Write theta, theta[8], beta[k] or a[group].", at)


class _Parser:
    def __init__(self, text: str, at: Place) -> None:
        self.text, self.at = " ".join(text.split("\n")).strip(), at
        self.names: list[str] = []
        if len(text) > limits.EXPRESSION_CHARACTERS:
            cause = f"This expression is longer than {limits.EXPRESSION_CHARACTERS:,} characters."
            raise StudyError(cause, "Put long lists under `data`, and long sums in a matrix product.", at)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(self._masked(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.error("This is not a well-formed expression", self._likely_cure()) from None
        self._check_depth()

    def error(self, cause: str, cure: str) -> StudyError:
        shown = self.text if len(self.text) < 120 else self.text[:117] + "..."
        return StudyError(f"{cause}: {shown}", cure, self.at)

    def _masked(self) -> str:
        """The text with each name replaced by a stand-in, so that words which Python reserves are names too."""
        text, pieces, start = self.text, [], 0
        while start < len(text):
            end = start + 1
            if literal := _LITERAL.match(text, start):
                end = literal.end()
                pieces.append(literal.group())
            elif text[start].isidentifier():
                while end < len(text) and f"a{text[end]}".isidentifier():
                    end += 1
                name = normal_name(text[start:end])
                pieces.append(f" {name} " if name in CONNECTIVES else f" n{len(self.names)} ")
                self.names.append(name)
            elif text[start] in _MISTAKES or text[start] == "#":
                raise self.error(f"{text[start]} is not an operator", _MISTAKES.get(text[start], "Remove it."))
            else:
                pieces.append(" " if text[start].isspace() else text[start])
            start = end
        return "".join(pieces).strip()

    def _likely_cure(self) -> str:
        if self.text.count("(") != self.text.count(")"):
            return "Its parentheses do not match. Inside {...}, YAML splits at commas: use one line for each entry."
        if re.search(r"^[^(]*[^<>=!]=[^=]", self.text):
            return "Write == to fix a parameter at a value."
        if odd := [char for char in self.text if not char.isascii() and not f"a{char}".isidentifier()]:
            return f"Replace {listing(dict.fromkeys(odd))} with plain ASCII signs."
        return "Use Python's syntax, with every * written out."

    def _check_depth(self) -> None:
        level: list[ast.AST] = [self.tree]
        for _ in range(limits.EXPRESSION_DEPTH):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            cause = f"This expression is nested more than {limits.EXPRESSION_DEPTH} deep"
            raise self.error(cause, "Write a long sum as a matrix product, X @ beta.")

    def _name(self, stand_in: str) -> str:
        return self.names[int(stand_in[1:])]

    def _apply(self, op: str, *nodes: ast.expr) -> Apply:
        return Apply(op, tuple([self.value(node) for node in nodes]), self.at)

    def value(self, node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=int() | float() as number):
                if not abs(number) < 1e308:
                    raise self.error("A number is too large", "Rescale the data or the prior.")
                return Number(float(number), self.at)
            case ast.Name(id=stand_in):
                return Name(self._name(stand_in), self.at)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.value(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                inner = self.value(operand)
                return Number(-inner.value, self.at) if isinstance(inner, Number) else Apply("neg", (inner,), self.at)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return Apply(_OPERATORS[type(op)], (self.value(left), self.value(right)), self.at)
            case ast.List(elts=[_, *_] as elements):
                return self._apply("list", *elements)
            case ast.Subscript(value=base, slice=index):
                result = self.value(base)
                for part in index.elts if isinstance(index, ast.Tuple) else [index]:
                    result = Apply("index", (result, self._index(part)), self.at)
                return result
            case ast.Call():
                return self._function(node)
            case ast.Attribute(value=base):
                self.value(base)
            case ast.Compare() | ast.BoolOp():
                raise self.error("A comparison cannot be used as a number", "Comparisons belong in hypotheses.")
        cure = f"Expressions have numbers, names, lists, + - * / ** @, indexing, and {' '.join(NAMED_FUNCTIONS)}."
        raise self.error("This is outside the model language", cure)

    def _index(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return Label(node.value, self.at)
        return self.value(node)

    def _function(self, node: ast.Call) -> Apply:
        if not isinstance(node.func, ast.Name):
            raise self.error("Only a plain name can be called", f"The functions are: {listing(NAMED_FUNCTIONS, 30)}.")
        name = self._name(node.func.id)
        if name in NAMED_FAMILIES or name == "Truncated":
            raise self.error(f"{name} is a distribution, not a value", "Give it a name of its own under `priors`.")
        if name not in NAMED_FUNCTIONS:
            raise self.error(f"{name} is not a function", suggestion(name, NAMED_FUNCTIONS, "functions"))
        wanted = FUNCTIONS[name].arguments
        if node.keywords or not node.args or (len(node.args) != len(wanted.split()) and not wanted.endswith("...")):
            raise self.error(f"{name} has the wrong arguments", f"Write {name}({wanted}), without their names.")
        return self._apply(name, *node.args)

    def condition(self, node: ast.expr) -> Expr:
        match node:
            case ast.BoolOp(op=op, values=parts):
                return Apply("and" if isinstance(op, ast.And) else "or", tuple(map(self.condition, parts)), self.at)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return Apply("not", (self.condition(operand),), self.at)
            case ast.Compare(left=first, ops=ops, comparators=rest) if all(type(op) in _COMPARISONS for op in ops):
                pairs = zip(ops, pairwise([first, *rest]), strict=True)
                links = tuple(self._apply(_COMPARISONS[type(op)], *sides) for op, sides in pairs)
                return links[0] if len(links) == 1 else Apply("and", links, self.at)
        raise self.error("This is not a hypothesis", "Write `unconstrained`, or comparisons such as delta == 0.")

    def distribution(self, node: ast.expr) -> Law:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            cure = "Write one such as Normal(0, 1) or Flat(). A fixed number belongs under `constants`."
            raise self.error("This is not a distribution", cure)
        name = self._name(node.func.id)
        if name == "Truncated":
            return self._truncated(node)
        if name not in NAMED_FAMILIES:
            cure = suggestion(name, [*NAMED_FAMILIES, "Truncated"], "distributions")
            raise self.error(f"{name} is not a known distribution", cure)
        wanted = list(FAMILIES[name].arguments)
        given = self._arguments(node, name, wanted)
        if missing := [key for key in wanted if key not in given]:
            raise self.error(f"{name} lacks {listing(missing)}", f"Write {name}({', '.join(wanted)}).")
        return Distribution(name, tuple(self.value(given[key]) for key in wanted), at=self.at)

    def _truncated(self, node: ast.Call) -> Truncated:
        given = self._arguments(node, "Truncated", ["dist", "lower", "upper"])
        if "dist" not in given or len(given) < 2:
            raise self.error("Truncated needs a distribution and a bound", "Write Truncated(Normal(0, 1), lower=0).")
        inner = self.distribution(given["dist"])
        name, family = inner.base.family, family_of(inner)
        if family.improper:
            raise self.error(f"{name} cannot be renormalised", "Use Uniform(lower, upper) or HalfFlat().")
        if family.log_tails is None:
            raise self.error(f"{name} cannot be truncated", "State the bound as a hypothesis instead.")
        lower, upper = (self.value(given[key]) if key in given else None for key in ("lower", "upper"))
        return Truncated(inner, lower, upper, self.at)

    def _arguments(self, node: ast.Call, name: str, wanted: list[str]) -> dict[str, ast.expr]:
        cure = f"Write {name}({', '.join(wanted)})."
        if len(node.args) > len(wanted):
            raise self.error(f"{name} has too many arguments", cure)
        given = dict(zip(wanted, node.args, strict=False))
        for keyword in node.keywords:
            key = self._name(keyword.arg) if keyword.arg else "**"
            if key not in wanted or key in given:
                raise self.error(f"{name} {'has twice the' if key in given else 'has no'} argument {key}", cure)
            given[key] = keyword.value
        return given
