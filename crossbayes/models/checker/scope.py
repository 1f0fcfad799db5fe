"""Names, shapes and labels: turns written entries into a typed model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from crossbayes.errors import StudyError, listing, suggestion
from crossbayes.models import limits
from crossbayes.models.ir.model import Array, Deterministic, Entries, Model, Parameter, Shape, WrittenPrior
from crossbayes.models.ir.program import rank_of
from crossbayes.models.language.data_functions import DATA_OPERATIONS
from crossbayes.models.language.evaluate import evaluate_once
from crossbayes.models.language.expressions import (
    COMPARISONS,
    CONNECTIVES,
    DATA_FUNCTIONS,
    ELEMENTWISE,
    REDUCTIONS,
    Apply,
    Distribution,
    Expr,
    Label,
    Name,
    Number,
    names_in,
    text_of,
)
from crossbayes.models.language.families import arguments_of, family_of, support_of
from crossbayes.models.language.labels import Labels, factorise

SCALAR = Shape()
LABELS = "labels"  # stands in `derived` for the positions of a column's labels


class Scope:
    """Types each definition when it is first used, so that entries may come in any order.

    `values` gains the prepared values and the positions that label columns stand for. `derived` gains the typed
    expression of each value that was computed from others, after those.
    """

    def __init__(
        self, values: dict[str, Array], labels: Mapping[str, Labels], prepared: Mapping[str, Expr], entries: Entries
    ) -> None:
        self.values, self.labels, self.prepared, self.entries = values, labels, prepared, entries
        self.definitions: dict[str, Parameter | Deterministic] = {}
        self.derived: dict[str, Expr] = {}
        self._open: list[str] = []
        self._extent: dict[str, tuple[int, int]] = {}

    def model(self) -> Model:
        for name, expr in self.prepared.items():
            self.shape_of(Name(name, expr.at))
        # Bounded parameters come first, so that a region such as delta * sigma > 1 can be solved for delta.
        priors = self.entries.priors
        for name in sorted(priors, key=lambda name: family_of(priors[name].dist).support == "real"):
            self.shape_of(Name(name))
        for name in self.entries.deterministics:
            self.shape_of(Name(name))
        likelihoods = {name: self._likelihood(name, dist) for name, dist in self.entries.likelihoods.items()}
        return Model(self.definitions, likelihoods, (*priors, *self.entries.deterministics))

    def is_random(self, *exprs: Expr) -> bool:
        return not self.definitions.keys().isdisjoint(names_in(*exprs))

    def rank(self, typed: Expr) -> int:
        ranks = {name: value.ndim for name, value in self.values.items()}
        return rank_of(typed, ranks | {name: len(entry.shape.dims) for name, entry in self.definitions.items()})

    def shape_of(self, name: Name) -> Shape:
        if name.id in self.values:
            return Shape(self.values[name.id].shape)
        if name.id in self.labels:
            cause = f"{name.id} holds labels ({listing(self.labels[name.id].levels, 4)}), not numbers."
            raise StudyError(cause, f"Give each label a parameter, with a prior such as a[{name.id}].", name.at)
        if name.id in self.prepared:
            with self._defining(name):
                typed = self._of_data(self.prepared[name.id], f"The prepared value {name.id}")
                self.values[name.id], self.derived[name.id] = evaluate_once(typed, self.values), typed
            return Shape(self.values[name.id].shape)
        if name.id not in self.definitions:
            with self._defining(name):
                self.definitions[name.id] = self._definition(name)
        return self.definitions[name.id].shape

    def constant(self, expr: Expr, role: str) -> Array:
        """The value of an expression that may read data only."""
        return evaluate_once(self._of_data(expr, role), self.values)

    def _of_data(self, expr: Expr, role: str) -> Expr:
        if random := [name for name in names_in(expr) if name in self.entries.priors | self.entries.deterministics]:
            raise StudyError(f"{role} uses {random[0]}, which is not data.", "Move it to `deterministics`.", expr.at)
        return self.typed(expr)[0]

    def _require_finite(self, name: str) -> None:
        """A prepared value that is only shown, such as a z statistic, may be undefined; one that is used may not."""
        if name not in self.prepared or np.isfinite(self.values[name]).all():
            return
        expr, value = self.prepared[name], self.values[name]
        for used in names_in(expr):
            self._require_finite(used)
        where = f" in row {np.argwhere(~np.isfinite(value))[0][0] + 1}" if value.ndim else ""
        cure = "Look for a division by zero (data with no spread), or a log or root of a value that is too small."
        raise StudyError(f"{name} is not a finite number{where}: {text_of(expr)}", cure, expr.at)

    @contextmanager
    def _defining(self, name: Name) -> Iterator[None]:
        if name.id in self._open:
            cycle = " -> ".join([*self._open[self._open.index(name.id) :], name.id])
            raise StudyError(f"These definitions form a cycle: {cycle}.", "Define one without the others.", name.at)
        self._open.append(name.id)
        yield
        self._open.pop()

    def _definition(self, name: Name) -> Parameter | Deterministic:
        if name.id in self.entries.priors:
            return self._parameter(name.id, self.entries.priors[name.id])
        if name.id not in self.entries.deterministics:
            known = [*self.values, *self.labels, *self.prepared, *self.entries.priors, *self.entries.deterministics]
            raise StudyError(
                f"{name.id} is not defined.", suggestion(name.id, filter(str.isidentifier, known), "names"), name.at
            )
        expr, shape = self.typed(self.entries.deterministics[name.id])
        self._extent[name.id] = self._measure(expr)
        return Deterministic(name.id, shape, expr)

    def _measure(self, expr: Expr) -> tuple[int, int]:
        """Depth and size with the deterministics written out, as the passes will see it."""
        if not isinstance(expr, Apply):
            return self._extent.get(expr.id, (1, 1)) if isinstance(expr, Name) else (1, 1)
        depths, sizes = zip(*[self._measure(arg) for arg in expr.args], strict=True)
        if max(depths) >= limits.EXPRESSION_DEPTH or sum(sizes) >= limits.EXPRESSION_NODES:
            cause = (
                f"With its deterministics written out, this is more than {limits.EXPRESSION_DEPTH} deep "
                f"or has more than {limits.EXPRESSION_NODES:,} parts."
            )
            raise StudyError(cause, "Write long sums as matrix products.", expr.at)
        return max(depths) + 1, sum(sizes) + 1

    def _parameter(self, name: str, written: WrittenPrior) -> Parameter:
        dist, family = written.dist, family_of(written.dist)
        shape = SCALAR if written.size is None else self._declared_shape(name, written.size)
        if family.discrete and not family.finite:
            cure = "Use Discrete(values, weights) on a finite range."
            raise StudyError(f"{dist.family} cannot be a prior: its states cannot be enumerated.", cure, dist.at)
        typed = self._distribution(name, shape, dist)
        if dist.family == "Categorical":
            outcomes = self.typed(dist.args[0])[1].size
            self.values[f"{outcomes} outcomes"] = np.arange(float(outcomes))
            typed = replace(typed, family="Discrete", args=(Name(f"{outcomes} outcomes"), *typed.args))
        if family.finite and self.is_random(*support_of(typed), *typed.args[: typed.family == "Discrete"]):
            cause = f"The possible values of {name} depend on another parameter."
            raise StudyError(cause, "Fix the values, and rescale them in a deterministic.", dist.at)
        return Parameter(name, shape, typed)

    def _declared_shape(self, name: str, size: Expr) -> Shape:
        if isinstance(size, Name) and (size.id in self.labels or self.typed(size)[1].dims):
            levels = self._column(size).levels
            return Shape((len(levels),), size.id, levels)
        count = self.constant(size, f"The size of {name}")
        if count.ndim or count != np.rint(count) or not 1 <= count <= limits.PARAMETERS:
            cause = f"The size of {name} must be a whole number from 1 to {limits.PARAMETERS:,}, not {count}."
            raise StudyError(cause, "Write a size such as theta[8], or a column of labels such as a[group].", size.at)
        return Shape((int(count),))

    def _column(self, column: Name) -> Labels:
        if column.id in self.labels:
            return self.labels[column.id]
        value = self.constant(column, f"The label column {column.id}")
        if value.ndim != 1 or (value != np.rint(value)).any():
            cause = f"{column.id} is not a column of labels."
            raise StudyError(cause, "Labels are text or whole numbers, one for each row.", column.at)
        return factorise(value)

    def _likelihood(self, name: str, dist: Distribution) -> Distribution:
        if name in self.entries.priors or name in self.entries.deterministics:
            cure = "Observe data or a prepared value, and move the parameters into the distribution's arguments."
            raise StudyError(f"{name} has a likelihood, but it is not data.", cure, dist.at)
        if family_of(dist).improper or dist.family == "Discrete":
            cure = "Use Categorical(p) for outcomes counted from zero, or another proper distribution."
            raise StudyError(f"{dist.family} cannot be a likelihood.", cure, dist.at)
        return self._distribution(name, self.typed(Name(name, dist.at))[1], dist)

    def _distribution(self, name: str, shape: Shape, dist: Distribution) -> Distribution:
        family, shapes = family_of(dist), {}

        def typed(expr: Expr) -> Expr:
            result, shapes[expr] = self.typed(expr)
            self._measure(result)
            return result

        result = dist.map(typed)
        if family.multivariate and (not shape.dims or shape.dims[-1] < 2):
            cause = f"{dist.family} describes a vector of two or more, but {name} is {shape}."
            raise StudyError(cause, f"Give a parameter its size in the key, as in {name}[3].", dist.at)
        outcome = shape if len(shape.dims) == 1 else Shape(shape.dims[-1:])
        parts = {**arguments_of(dist), "lower bound": dist.lower, "upper bound": dist.upper}
        for key, expr in parts.items():
            if expr is None:
                continue
            if key not in family.vector_arguments:
                allowed = [SCALAR, Shape(shape.dims[:-1]) if family.multivariate else shape]
            elif key == "cov":
                allowed = [Shape(outcome.dims * 2)]
            elif family.multivariate:
                allowed = [outcome] if key == "p" else [outcome, SCALAR]
            else:
                allowed = [shapes[dist.args[0]] if len(shapes[dist.args[0]].dims) == 1 else Shape((2,))]
            if shapes[expr] not in allowed:
                cause = f"{name} is {shape}, but the {key} of its {dist.family}, {text_of(expr)}, is {shapes[expr]}."
                wanted = " or ".join(dict.fromkeys(map(str, allowed)))
                raise StudyError(cause, f"It must be {wanted}.{_label_cure(shape, shapes[expr])}", dist.at)
        if family.multivariate and dist.family != "Multinomial" and shapes[dist.args[0]] == SCALAR:
            ones = f"{outcome.size} ones"
            self.values[ones] = np.ones(outcome.size)
            result = replace(result, args=(Apply("*", (result.args[0], Name(ones))), *result.args[1:]))
        return result

    def typed(self, expr: Expr) -> tuple[Expr, Shape]:
        """The expression with its labels turned into positions, and its shape."""
        match expr:
            case Number() | Label():
                return expr, SCALAR
            case Name(name):
                shape = self.shape_of(expr)
                if not (self._open and self._open[-1] in self.prepared):
                    self._require_finite(name)
                return expr, shape
            case Apply(op) if op in DATA_FUNCTIONS:
                return self._from_data(expr)
            case Apply("index", (base, position)):
                return self._indexed(expr, *self.typed(base), position)
            case Apply("len", (Name(column),)) if column in self.labels:
                return Number(float(len(self.labels[column].positions)), expr.at), SCALAR
            case Apply(op, args):
                parts, shapes = zip(*[self.typed(arg) for arg in args], strict=True)
                shape = _result_shape(expr, shapes)
                if shape.size > limits.VALUE_ELEMENTS:
                    cause = f"This value has more than {limits.VALUE_ELEMENTS:,} elements."
                    raise StudyError(cause, "Use less data.", expr.at)
                if op == "len" and self.is_random(*parts):
                    return Number(float(shapes[0].dims[0]), expr.at), shape
                if op in ("sum", "mean") and shapes[0] == SCALAR:
                    return parts[0], shape
                return replace(expr, args=parts), shape

    def _from_data(self, expr: Apply) -> tuple[Expr, Shape]:
        first, *others = expr.args
        args = [self._of_data(first, expr.op)]
        if expr.op == "group_means" and isinstance(others[0], Name):
            column = self._column(others[0])
            args.append(Name(f"{others[0].id} index") if others[0].id in self.labels else others[0])
            self.values[f"{others[0].id} index"] = column.positions.astype(float)
        elif others:
            args.append(self._of_data(others[0], expr.op))
        given = [evaluate_once(arg, self.values) for arg in args]
        if (
            min(value.ndim for value in given) == 0
            or len({len(value) for value in given}) > 1
            or (others and given[0].ndim > 1)
        ):
            raise StudyError(f"The rows in {text_of(expr)} do not fit.", "Give columns of one length.", expr.at)
        name = text_of(expr)
        with np.errstate(all="ignore"):
            self.values[name] = DATA_OPERATIONS[expr.op](*given)
        self.derived[name] = replace(expr, args=tuple(args))
        return Name(name, expr.at), Shape(given[0].shape)

    def _indexed(self, expr: Apply, base: Expr, shape: Shape, position: Expr) -> tuple[Expr, Shape]:
        shown = text_of(expr.args[0])
        if not shape.dims:
            cure = f"Give a parameter its size in the key, as in {shown}[3] or {shown}[group]."
            raise StudyError(f"{shown} is a single number and cannot be indexed.", cure, expr.at)
        if shape.labels is not None:
            position, dims = self._label_positions(shown, shape, position)
            return Apply("index", (base, position), expr.at), Shape(dims)
        if isinstance(position, Label):
            raise StudyError(f"{shown} has no labels.", f"Index it by position, from {shown}[0].", expr.at)
        position, inner = self.typed(position)
        if len(inner.dims) > 1:
            raise StudyError(f"A matrix cannot be an index: {text_of(expr)}", "Use a number or a vector.", expr.at)
        if not self.is_random(position):
            check_positions(evaluate_once(position, self.values), shape.dims[0], expr)
        return Apply("index", (base, position), expr.at), replace(inner, dims=inner.dims + shape.dims[1:])

    def _label_positions(self, shown: str, shape: Shape, position: Expr) -> tuple[Expr, tuple[int, ...]]:
        order = {label: float(i) for i, label in enumerate(shape.labels or ())}
        if isinstance(position, Label):
            column = Labels((position.text,), np.zeros((), dtype=np.intp))
        elif isinstance(position, Name) and (position.id in self.labels or self.shape_of(position).dims):
            column = self._column(position)
        else:
            cause = f"{shown} has one element for each label of {shape.column}, so it is indexed by label only."
            raise StudyError(
                cause, f'Write {shown}["{next(iter(order))}"]; the labels are {listing(order)}.', position.at
            )
        if unknown := [label for label in column.levels if label not in order]:
            cause = f"{unknown[0]!r} is not a label of {shape.column}."
            raise StudyError(cause, suggestion(unknown[0], order, "labels"), position.at)
        positions = np.array([order[label] for label in column.levels])[column.positions]
        if isinstance(position, Label):
            return Number(float(positions), position.at), ()
        name = f"{position.id} index" if position.id == shape.column else f"{position.id} in {shape.column}"
        self.values[name], self.derived[name] = positions, Apply(LABELS, (position,))
        return Name(name, position.at), positions.shape


def check_positions(positions: Array, length: int, expr: Expr) -> None:
    wrong = (positions != np.rint(positions)) | (positions < 0) | (positions >= length)
    if wrong.any():
        cause = f"{text_of(expr)} asks for position {positions[wrong].flat[0]:g} of {length}."
        cure = f"Positions are whole numbers from 0 to {length - 1}. For groups, declare the parameter as a[group]."
        raise StudyError(cause, cure, expr.at)


def _label_cure(*shapes: Shape) -> str:
    column = next((shape.column for shape in shapes if shape.labels is not None), None)
    return f" A labelled vector is never matched by position: index it with [{column}]." if column else ""


def _mismatch(expr: Apply, shapes: tuple[Shape, ...], cure: str) -> StudyError:
    described = "; ".join(f"{text_of(arg)} is {shape}" for arg, shape in zip(expr.args[:4], shapes, strict=False))
    return StudyError(f"The shapes in {text_of(expr)} do not fit: {described}.", cure + _label_cure(*shapes), expr.at)


def _result_shape(expr: Apply, shapes: tuple[Shape, ...]) -> Shape:
    op, first = expr.op, shapes[0]
    if op in ELEMENTWISE or op in COMPARISONS:
        larger = [shape for shape in shapes if shape != SCALAR] or [SCALAR]
        if len(set(larger)) > 1:
            raise _mismatch(expr, shapes, "Only single numbers are repeated to fit.")
        return larger[0] if op in ELEMENTWISE else SCALAR
    if op in REDUCTIONS:
        if op == "sd" and first.size < 2:
            raise _mismatch(expr, shapes, "sd needs at least two values: there are too few rows.")
        if op in ("len", "std") and not first.dims:
            raise _mismatch(expr, shapes, f"{op} needs a list of values.")
        return SCALAR
    if op in CONNECTIVES:
        return SCALAR
    if op == "@":
        left, right = shapes
        if not (left.dims and right.dims) or left.dims[-1] != right.dims[0] or left.labels != right.labels:
            raise _mismatch(expr, shapes, "The left side needs a column for each row of the right.")
        return Shape(left.dims[:-1] + right.dims[1:])
    if any(shape.labels is not None or len(shape.dims) > 1 for shape in shapes):
        raise _mismatch(expr, shapes, "Only numbers and plain vectors can be joined.")
    if op == "concat":
        return Shape((sum(shape.size for shape in shapes),))
    if len(set(shapes)) > 1:
        raise _mismatch(expr, shapes, "The items of a list must be alike; concat(...) joins vectors.")
    return Shape((len(shapes), *first.dims))
