"""Prints a program in Stan."""

import math
import textwrap
from collections.abc import Sequence

from crossbayes.backends.printing import HEADER, filled, helpers_used
from crossbayes.backends.stan.helpers import HELPERS
from crossbayes.errors import BackendError
from crossbayes.models.ir.program import (
    Cell,
    Classes,
    Component,
    Define,
    Draw,
    Factor,
    Input,
    Mix,
    Observe,
    Outcomes,
    Program,
    Scored,
    shape_of_step,
)
from crossbayes.models.ir.transforms import Bounded, CorrelationFactor, Simplex, ZeroSum
from crossbayes.models.language.expressions import (
    ATOMIC,
    Apply,
    Distribution,
    Expr,
    Label,
    Loop,
    Name,
    Number,
    flat,
    name_with_rank,
    names_in,
    operands,
    precedence,
    substitute,
)
from crossbayes.models.language.functions import EACH
from crossbayes.models.language.laws import family_of, is_infinite
from crossbayes.models.language.shapes import Combined, Extent, Shape, Size

_ZERO = Number(0.0)

# {x} is the value and {n} the number of its elements. `target +=` keeps the constants that `~` would drop.
DISTRIBUTIONS = {
    "Normal": "normal_lpdf({x} | {0}, {1})",
    "Cauchy": "cauchy_lpdf({x} | {0}, {1})",
    "StudentT": "student_t_lpdf({x} | {0}, {1}, {2})",
    "Laplace": "double_exponential_lpdf({x} | {0}, {1})",
    "Logistic": "logistic_lpdf({x} | {0}, {1})",
    "Gumbel": "gumbel_lpdf({x} | {0}, {1})",
    "SkewNormal": "exact_skew_normal_lpdf({x} | {0}, {1}, {2})",
    "ExGaussian": "ex_gaussian_lpdf({x} | {0}, {1}, {2})",
    "VonMises": "von_mises_lpdf({x} | {0}, {1})",
    "Wald": "wald_lpdf({x} | {0}, {1})",
    "Pareto": "pareto_lpdf({x} | {0}, {1})",
    "HalfNormal": "normal_lpdf({x} | 0, {0}) + {n}log(2)",
    "HalfCauchy": "cauchy_lpdf({x} | 0, {0}) + {n}log(2)",
    "HalfStudentT": "student_t_lpdf({x} | {0}, 0, {1}) + {n}log(2)",
    "LogNormal": "lognormal_lpdf({x} | {0}, {1})",
    "Exponential": "exponential_lpdf({x} | {0})",
    "Gamma": "gamma_lpdf({x} | {0}, {1})",
    "InverseGamma": "inv_gamma_lpdf({x} | {0}, {1})",
    "Weibull": "weibull_lpdf({x} | {0}, {1})",
    "Beta": "beta_lpdf({x} | {0}, {1})",
    "Uniform": "uniform_lpdf({x} | {0}, {1})",
    "Dirichlet": "dirichlet_lpdf({x} | {0})",
    "MultivariateNormal": "multi_normal_lpdf({x} | {0}, {1})",
    "MultivariateStudentT": "multi_student_t_lpdf({x} | {0}, {1}, {2})",
    "SumToZero": "sum_zero_normal_lpdf({x} | {0})",
    "LKJCholesky": "lkj_corr_cholesky_lpdf({x} | {0})",
    "DirichletMultinomial": "dirichlet_multinomial_lpmf({x} | {1})",
    "Multinomial": "multinomial_lpmf({x} | {1})",
    "Bernoulli": "bernoulli_lpmf({x} | {0})",
    "BernoulliLogit": "bernoulli_logit_lpmf({x} | {0})",
    "Binomial": "binomial_lpmf({x} | {0}, {1})",
    "BinomialLogit": "binomial_logit_lpmf({x} | {0}, {1})",
    "BetaBinomial": "beta_binomial_lpmf({x} | {0}, {1}, {2})",
    "Poisson": "poisson_lpmf({x} | {0})",
    "NegativeBinomial": "neg_binomial_2_lpmf({x} | {0}, {1})",
    "Geometric": "geometric_lpmf({x} | {0})",
    "Hypergeometric": "urn_lpmf({x} | {0}, {1}, {2})",
    "Categorical": "categorical_lpmf({x} | {0})",
    "Flat": "",
    "HalfFlat": "",
}

_ONE_AT_A_TIME = (
    "SkewNormal",
    "ExGaussian",
    "Wald",
    "Geometric",
    "Hypergeometric",
    "SumToZero",
    "DirichletMultinomial",
)

_SAME_NAME = "exp log log1p sqrt abs square logit sum mean sd max min floor asinh atan diagonal wall probit_logit"
_SAME_NAME += " sin cos expm1 lgamma log_weight"
OPERATIONS = {name: f"{name}({{0}})" for name in _SAME_NAME.split()} | {
    "**": "pow({0}, {1})",
    "expit": "inv_logit({0})",
    "Phi": "(0.5 * erfc(-({0}) / sqrt2()))",
    "tanh": "tanh({0})",
    "where": "where({0}, {1}, {2})",
    EACH + "<": "is_positive({1} - {0})",
    EACH + ">": "is_positive({0} - {1})",
    EACH + "<=": "(1 - is_positive({0} - {1}))",
    EACH + ">=": "(1 - is_positive({1} - {0}))",
    EACH + "!=": "is_positive(abs({0} - {1}))",
    EACH + "==": "(1 - is_positive(abs({0} - {1})))",
    EACH + "and": "fmin({0}, {1})",
    EACH + "or": "fmax({0}, {1})",
    EACH + "not": "(1 - {0})",
    "cumsum": "cumulative_sum({0})",
    "softmax": "softmax({0})",
    "logsumexp": "log_sum_exp({0})",
    "covariance": "quad_form_diag({1}, {0})",
    "std": "sqrt(mean(square({0} - mean({0}))))",
    "maximum": "fmax({0}, {1})",
    "minimum": "fmin({0}, {1})",
    "flatten": "to_vector(({0})')",
    "transpose": "({0})'",
    "cholesky": "cholesky_decompose({0})",
    "whole": "to_whole({0}, 0)",
    "position": "to_whole({0}, 1)",
    "softplus": "log1p_exp({0})",
    "log1mexp": "log1m_exp({0})",
    "log_Phi": "log_phi({0})",
    "gamma_p": "gamma_below({0}, {1})",
    "gamma_q": "gamma_above({0}, {1})",
    "inc_beta": "inc_beta({0}, {1}, {2})",
}


def dimension_names(entry: Input) -> list[str]:
    """The data that give an input's size. They start with a capital, which the program's own long names never do."""
    return [f"{prefix}_{entry.name}" for prefix in ("N", "K")[: entry.rank]]


def stan_data(cell: Cell) -> dict[str, object]:
    data: dict[str, object] = {}
    for entry in cell.program.inputs:
        value = cell.inputs[entry.name]
        if entry.kind == "whole" and value.max(initial=0) >= 2**31:
            raise BackendError("Stan's integers end at 2,147,483,647, and a count is larger.", "Leave Stan out.")
        data |= dict(zip(dimension_names(entry), value.shape, strict=True))
        data[entry.name] = value + 1 if entry.kind == "position" else value
    return data


def _is_array(draw: Draw) -> bool:
    """A matrix is declared as an array of rows, which has its coordinates in the order of the other backends."""
    return len(draw.sizes) == 2 and not isinstance(draw.transform, CorrelationFactor)


def parameter_name(draw: Draw) -> str:
    return f"Rows_{draw.name}" if _is_array(draw) else draw.name


def stan_source(program: Program, weighted: bool = False) -> str:
    """With `weighted`, the data `Weight` multiply the terms, so that they can be read one at a time."""
    printer = _Printer(program)
    data = [line for entry in program.inputs for line in _declaration(entry)]
    parameters = [printer.parameter(draw) for draw in program.draws]
    if weighted:
        data.append(f"array[{len(program.scored_steps)}] int Weight;")
    statements, scored = [], 0
    for step in program.steps:
        if isinstance(step, Define):
            statements.append(printer.definition(step))
            continue
        scored += 1
        if isinstance(step, Draw) and _is_array(step):
            sizes = ", ".join(map(printer, step.sizes))
            statements.append(f"matrix[{sizes}] {step.name} = matrix_of({parameter_name(step)});")
        if statement := printer.statement(step):
            statements.append(f"if (Weight[{scored}]) {statement}" if weighted else statement)
    blocks = {"data": data, "parameters": parameters, "model": statements}
    functions = printer.functions()
    functions = helpers_used("\n".join(functions + parameters + statements), HELPERS) + functions
    blocks = ({"functions": functions} if functions else {}) | blocks
    printed = [f"{name} {{\n{textwrap.indent('\n'.join(lines), '  ')}\n}}" for name, lines in blocks.items()]
    return "\n".join([f"// {HEADER}", *printed]) + "\n"


def _declaration(entry: Input) -> list[str]:
    dims = dimension_names(entry)
    if entry.kind == "real":
        kind = ("real", "vector[{}]", "matrix[{}, {}]")[entry.rank].format(*dims)
    else:
        kind = f"array[{', '.join(dims)}] int" if dims else "int"
    note = "  // counted from 1" if entry.kind == "position" else ""
    return [*(f"int {dim};" for dim in dims), f"{kind} {entry.name};{note}"]


def _block(lines: list[str]) -> str:
    return "{\n" + textwrap.indent("\n".join(lines), "  ") + "\n}"


def _goes_by_row(value: Expr, dist: Distribution) -> bool:
    """Whether Stan's density must be given one outcome at a time."""
    pairs = zip(family_of(dist).arguments.values(), dist.args, strict=True)
    has_rows = any(argument.by_row and arg.shape.rank == 2 for argument, arg in pairs)
    return has_rows or (dist.family in _ONE_AT_A_TIME and value.shape.rank > family_of(dist).multivariate)


class _Printer:
    def __init__(self, program: Program) -> None:
        self.inputs = {entry.name: entry for entry in program.inputs}
        self.definitions = {step.name: step.expr for step in program.steps if isinstance(step, Define)}
        self.loops: dict[tuple[Loop, tuple[int, ...]], str] = {}
        for draw in filter(_is_array, program.draws):
            self.definitions[draw.name] = Name(f"matrix_of({parameter_name(draw)})", declared=shape_of_step(draw))

    def parameter(self, draw: Draw) -> str:
        size = f"[{self(draw.sizes[-1])}]" if draw.sizes else ""
        match draw.transform:
            case Simplex():
                kind = "simplex"
            case ZeroSum():
                kind = "sum_to_zero_vector"
            case CorrelationFactor():
                kind = "cholesky_factor_corr"
            case Bounded(ends):
                pairs = zip(("lower", "upper"), ends, strict=True)
                bounds = ", ".join(f"{key}={self(self._inlined(end))}" for key, end in pairs if not is_infinite(end))
                kind = f"{'vector' if size else 'real'}{f'<{bounds}>' if bounds else ''}"
        array = f"array[{self(draw.sizes[0])}] " if _is_array(draw) else ""
        return f"{array}{kind}{size} {parameter_name(draw)};"

    def _size(self, size: Size) -> str:
        """One that Stan can work out without computing the value."""
        match size:
            case int():
                return str(size)
            case Extent(name, axis) if name in self.inputs:
                return dimension_names(self.inputs[name])[axis]
            case Extent(name, axis, rank):
                return f"{'size' if rank == 1 else ('rows', 'cols')[axis]}({name})"
            case Combined(op, parts):
                texts = map(self._size, parts)
                return " + ".join(texts) if op == "+" else " * ".join(f"({text})" for text in texts)

    def _local_type(self, shape: Shape) -> str:
        kinds = ("real", "vector[{}]", "matrix[{}, {}]") if shape.kind == "real" else ("int", "array[{}] int")
        return kinds[shape.rank].format(*(self._size(axis.size) for axis in shape.axes))

    def _inlined(self, expr: Expr) -> Expr:
        """A bound can name only data and earlier parameters."""
        defined = [name for name in names_in(expr) if name in self.definitions]
        return substitute(expr, {name: self._inlined(self.definitions[name]) for name in defined})

    def definition(self, step: Define) -> str:
        return f"{self._local_type(Shape(step.expr.shape.axes))} {step.name} = {self(step.expr)};"

    def statement(self, step: Scored) -> str:
        match step:
            case Draw(name, _, prior) if _goes_by_row(value := Name(name, declared=shape_of_step(step)), prior):
                return self._by_row([Component(_ZERO, value, prior)])
            case Observe(_, value, dist, _, False) if _goes_by_row(value, dist):
                return self._by_row([Component(_ZERO, value, dist)])
            case Mix(_, components):
                return self._by_row(components)
            case Classes(_, size, classes):
                lines = [f"matrix[{self(size)}, {len(classes)}] Scores = rep_matrix(0, {self(size)}, {len(classes)});"]
                for k, parts in enumerate(classes, 1):
                    lines += [self._by_row(part.components, f"Scores[{self._owner(part)}, {k}]") for part in parts]
                return _block([*lines, f"for (Row in 1:{self(size)}) target += log_sum_exp(Scores[Row]);"])
            case Draw(name, sizes, prior):
                density = self._density(Name(name, declared=shape_of_step(step)), prior)
                # Stan checks the arguments of an empty vector too, and a pinned scale may be zero.
                guarded = len(sizes) == 1 and not self.inputs.keys() >= names_in(*prior.args).keys()
                return density and (f"if (size({name}) > 0) " if guarded else "") + f"target += {density};"
            case Observe(_, value, dist, _, subtracted):
                return f"target += {'-' if subtracted else ''}{self._density(value, dist)};"
            case Factor(_, expr):
                return f"target += {self(expr)};"

    def _owner(self, part: Outcomes) -> str:
        return "Row" if part.owners is None else self(part.owners) + "[Row]" * part.owners.shape.rank

    def functions(self) -> list[str]:
        """One for each loop that has been printed. Its own names start with a capital."""
        functions = []
        for (loop, ranks), name in self.loops.items():
            count, names = len(loop.states), [*(f"Start_{state}" for state in loop.states), *loop.inputs]
            declared = ", ".join(
                f"{'vector' if rank else 'real'} {own}" for own, rank in zip(names, ranks, strict=True)
            )
            in_row = {own: name_with_rank(own + "[Row]" * rank, 0) for own, rank in zip(names, ranks, strict=True)}
            starts = self._column(tuple(in_row[own] for own in names[:count]))
            body = [f"if (Row == 1{' || Runs[Row] != Runs[Row - 1]' * loop.restarts}) State = {starts};"]
            body += [f"real {state} = State[{k}];" for k, state in enumerate(loop.states, 1)]
            body += [f"real {own} = {self(substitute(expr, in_row))};" for own, expr in loop.workings]
            nexts = self._column(tuple(substitute(expr, in_row) for expr in loop.nexts))
            lines = [f"matrix[{count}, rows(Runs)] Before;", f"vector[{count}] State;"]
            lines += ["for (Row in 1:rows(Runs)) " + _block([*body, "Before[:, Row] = State;", f"State = {nexts};"])]
            functions.append(f"matrix {name}(vector Runs, {declared}) " + _block([*lines, "return Before;"]))
        return functions

    def _by_row(self, components: Sequence[Component], total: str = "target") -> str:
        """A loop over the outcomes. Its own names start with a capital, and what does not change is computed first."""
        names: dict[Expr, str] = {}
        lines: list[str] = []

        def in_row(expr: Expr, axes: int = 0) -> Expr:
            if isinstance(expr, Apply) and expr not in names:
                names[expr] = f"Value{len(names) + 1}"
                lines.append(f"{self._local_type(expr.shape)} {names[expr]} = {self(expr)};")
            turned = "'" if expr.shape.rank == 2 and expr.shape.kind == "real" else ""
            return Name((names.get(expr) or self(expr)) + (f"[Row]{turned}" if expr.shape.rank > axes else ""))

        def density(value: Expr, dist: Distribution) -> str:
            family = family_of(dist)
            args = [in_row(arg, each.axes) for each, arg in zip(family.arguments.values(), dist.args, strict=True)]
            return filled(DISTRIBUTIONS[dist.family], args, self, x=self(in_row(value, family.multivariate)), n="")

        weights = [self(in_row(each.log_weight)) for each in components]
        densities = [each.dist and density(each.value, each.dist) for each in components]
        body = [f"{total} += {densities[0] or weights[0]};"]
        if len(components) > 1 or (densities[0] and weights != [self(_ZERO)]):
            body = [f"vector[{len(weights)}] Parts = [{', '.join(weights)}]';"]
            body += [f"if (!is_inf(Parts[{k}])) Parts[{k}] += {text};" for k, text in enumerate(densities, 1) if text]
            body += [f"{total} += log_sum_exp(Parts);"]
        value, is_vector = (
            components[0].value,
            any(each.dist and family_of(each.dist).multivariate for each in components),
        )
        if value.shape.rank > is_vector:
            body = [
                f"for (Row in 1:{self._size(value.shape.axes[0].size)}) " + (_block(body) if len(body) > 1 else body[0])
            ]
        return _block([*lines, *body]) if lines or len(body) > 1 else body[0]

    def _density(self, value: Expr, dist: Distribution) -> str:
        dependence = family_of(dist).dependence
        value = flat(value) if dependence == "none" else value
        rank = value.shape.rank
        shown = f"rows_of({self(value)})" if rank == 2 and dependence != "correlation" else self(value)
        count = f"size({shown}) * " if rank else ""
        return filled(DISTRIBUTIONS[dist.family], dist.args, self, x=shown, n=count)

    def _atom(self, expr: Expr) -> str:
        text = self(expr)
        return text if precedence(expr) == ATOMIC and not text.endswith("'") else f"({text})"

    def __call__(self, expr: Expr) -> str:
        match expr:
            case Number(value):
                return f"{'negative' if value < 0 else 'positive'}_infinity()" if math.isinf(value) else repr(value)
            case Name(name):
                return name
            case Apply("whole" | "position" as op, (Number(value),)):
                return str(round(value) + (op == "position"))
            case Apply():
                return self._application(expr, [arg.shape.rank for arg in expr.args])
            case Label() | Loop():
                raise AssertionError("it has no value of its own")

    def _application(self, expr: Apply, ranks: list[int]) -> str:
        match expr.op, expr.args:
            case "recur", (Loop() as loop, *given):
                name = self.loops.setdefault((loop, tuple(ranks[2:])), f"Recurrence{len(self.loops) + 1}")
                return f"{name}({', '.join(map(self, given))})"
            case "neg", _:
                return "-" + operands(expr, self)[0]
            case (("+" | "-" | "*" | "/") as op, _):
                elementwise = ranks[1] and (op == "/" or (op == "*" and ranks[0]))
                # Stan's .* binds more tightly than * and /, so it is bracketed on both sides.
                return (
                    f"({self._atom(expr.args[0])} .{op} {self._atom(expr.args[1])})"
                    if elementwise
                    else f" {op} ".join(operands(expr, self))
                )
            case "@", (left, right):
                form = {(1, 1): "dot_product({0}, {1})", (1, 2): "({1}' * {0})"}.get(
                    (ranks[0], ranks[1]), "({0} * {1})"
                )
                return form.format(self._atom(left), self._atom(right))
            case "index", (base, position) if ranks == [1, 2]:
                return f"picked({self(base)}, {self(position)})"
            case "index", (base, position):
                return f"{self._atom(base)}[{self(position)}]" + ("'" if ranks == [2, 0] else "")
            case "list", items:
                return f"[{', '.join(self._atom(item) + "'" for item in items)}]" if ranks[0] else self._column(items)
            case "concat", (vector,) if ranks[0]:
                return self._atom(vector)
            case "concat", parts:
                *earlier, text = [self(p) if rank else self._column((p,)) for p, rank in zip(parts, ranks, strict=True)]
                for part in reversed(earlier):
                    text = f"append_row({part}, {text})"
                return text
            case (("inc_beta" | "where" | "gamma_p" | "gamma_q") as op, args) if any(ranks):
                alike = ", ".join(self._repeated(arg, expr.shape) for arg in args)
                return f"{'inc_betas' if op == 'inc_beta' else OPERATIONS[op].partition('(')[0]}({alike})"
            case (("cumsum" | "softmax" | "logsumexp") as op, (matrix,)) if ranks == [2]:
                return f"row_{op}({self(matrix)})"
        return filled(OPERATIONS[expr.op], expr.args, self)

    def _repeated(self, expr: Expr, shape: Shape) -> str:
        """As a value of this shape, if it is a single number."""
        if expr.shape.rank == shape.rank:
            return self(expr)
        sizes = ", ".join(self._size(axis.size) for axis in shape.axes)
        return f"rep_{'vector' if shape.rank == 1 else 'matrix'}({self(expr)}, {sizes})"

    def _column(self, items: tuple[Expr, ...]) -> str:
        return f"[{', '.join(map(self, items))}]'"
