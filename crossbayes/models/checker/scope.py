"""Gives every name and expression of a written model its shape, and turns labels into positions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from crossbayes.arrays import Array
from crossbayes.errors import Place, StudyError, listing, suggestion
from crossbayes.models import limits
from crossbayes.models.ir.model import Deterministic, Parameter, TypedModel
from crossbayes.models.language.evaluate import evaluate_once
from crossbayes.models.language.expressions import (
    Apply,
    Distribution,
    Expr,
    Label,
    Law,
    Name,
    Number,
    Truncated,
    call,
    names_in,
    text_of,
)
from crossbayes.models.language.families import REAL_LINE
from crossbayes.models.language.labels import Labels, factorise
from crossbayes.models.language.laws import arguments_as, arguments_of, family_of, lists_its_values, support_of
from crossbayes.models.language.shapes import SCALAR, Axis, Shape
from crossbayes.models.language.written import Entries, WrittenPrior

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

    def model(self) -> TypedModel:
        for name, expr in self.prepared.items():
            self.shape_of(Name(name, expr.at))
        # Bounded parameters come first, so that a region such as delta * sigma > 1 can be solved for delta.
        priors = self.entries.priors
        for name in sorted(priors, key=lambda name: family_of(priors[name].dist).support == REAL_LINE):
            self.shape_of(Name(name))
        for name in self.entries.deterministics:
            self.shape_of(Name(name))
        likelihoods = {name: self._likelihood(name, dist) for name, dist in self.entries.likelihoods.items()}
        return TypedModel(self.definitions, likelihoods, (*priors, *self.entries.deterministics))

    def is_random(self, *exprs: Expr) -> bool:
        return not self.definitions.keys().isdisjoint(names_in(*exprs))

    def _known(self, name: str, value: Array, at: Place | None = None) -> Name:
        """A value that the checker itself has computed."""
        self.values[name] = value
        return Name(name, at, Shape.of(value.shape))

    def shape_of(self, name: Name) -> Shape:
        if name.id in self.values:
            return Shape.of(self.values[name.id].shape)
        if name.id in self.labels:
            cause = f"{name.id} holds labels ({listing(self.labels[name.id].levels, 4)}), not numbers."
            raise StudyError(cause, f"Give each label a parameter, with a prior such as a[{name.id}].", name.at)
        if name.id in self.prepared:
            with self._defining(name):
                typed = self._of_data(self.prepared[name.id], f"The prepared value {name.id}")
                self.values[name.id], self.derived[name.id] = evaluate_once(typed, self.values), typed
            return Shape.of(self.values[name.id].shape)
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
        return self.typed(expr)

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
        expr = self.typed(self.entries.deterministics[name.id])
        self._extent[name.id] = self._measure(expr)
        return Deterministic(name.id, expr)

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
        law, family = written.dist, family_of(written.dist)
        shape = SCALAR if written.size is None else self._declared_shape(name, written.size)
        if family.discrete and not family.finite:
            cure = "Use Discrete(values, weights) on a finite range."
            raise StudyError(f"{law.base.family} cannot be a prior: its states cannot be enumerated.", cure, law.at)
        typed = self._distribution(name, shape, law)
        if family.support.outcomes and not lists_its_values(law):
            chances = arguments_of(typed)[family.support.outcomes]
            outcomes = self._known(f"{chances.shape.size} outcomes", np.arange(float(chances.shape.size)))
            typed = Distribution("Discrete", (outcomes, chances), law.at)
        if family.finite and self.is_random(*support_of(typed), *arguments_as(typed, "value")):
            cause = f"The possible values of {name} depend on another parameter."
            raise StudyError(cause, "Fix the values, and rescale them in a deterministic.", law.at)
        return Parameter(name, shape, typed)

    def _declared_shape(self, name: str, size: Expr) -> Shape:
        if isinstance(size, Name) and (size.id in self.labels or self.typed(size).shape.rank):
            levels = self._column(size).levels
            return Shape((Axis(len(levels), size.id, levels),))
        count = self.constant(size, f"The size of {name}")
        if count.ndim or count != np.rint(count) or not 1 <= count <= limits.PARAMETERS:
            cause = f"The size of {name} must be a whole number from 1 to {limits.PARAMETERS:,}, not {count}."
            raise StudyError(cause, "Write a size such as theta[8], or a column of labels such as a[group].", size.at)
        return Shape.of([int(count)])

    def _column(self, column: Name) -> Labels:
        if column.id in self.labels:
            return self.labels[column.id]
        value = self.constant(column, f"The label column {column.id}")
        if value.ndim != 1 or (value != np.rint(value)).any():
            cause = f"{column.id} is not a column of labels."
            raise StudyError(cause, "Labels are text or whole numbers, one for each row.", column.at)
        return factorise(value)

    def _likelihood(self, name: str, law: Law) -> Law:
        if name in self.entries.priors or name in self.entries.deterministics:
            cure = "Observe data or a prepared value, and move the parameters into the distribution's arguments."
            raise StudyError(f"{name} has a likelihood, but it is not data.", cure, law.at)
        if family_of(law).improper or lists_its_values(law):
            cure = "Use Categorical(p) for outcomes counted from zero, or another proper distribution."
            raise StudyError(f"{law.base.family} cannot be a likelihood.", cure, law.at)
        return self._distribution(name, self.typed(Name(name, law.at)).shape, law)

    def _distribution(self, name: str, shape: Shape, written: Law) -> Law:
        """The law of `name`, which has this shape."""

        def fitted(key: str, expr: Expr, allowed: list[Shape]) -> Expr:
            self._measure(typed := self.typed(expr))
            if typed.shape not in allowed:
                kind = written.base.family
                cause = f"{name} is {shape}, but the {key} of its {kind}, {text_of(expr)}, is {typed.shape}."
                wanted = " or ".join(dict.fromkeys(map(str, allowed)))
                raise StudyError(cause, f"It must be {wanted}.{_label_cure(shape, typed.shape)}", written.at)
            return typed

        match written:
            case Truncated(inner, lower, upper):
                return Truncated(
                    self._distribution(name, shape, inner),
                    lower and fitted("lower bound", lower, [SCALAR, shape]),
                    upper and fitted("upper bound", upper, [SCALAR, shape]),
                    written.at,
                )
            case Distribution(_, args):
                family, rows, outcome = family_of(written), *self._rows_and_outcome(name, shape, written)
                typed = []
                for (key, argument), expr in zip(family.arguments.items(), args, strict=True):
                    own = [outcome if argument.axes == 1 else Shape.of(outcome.dims * argument.axes)]
                    value = fitted(key, expr, [*own, SCALAR] if argument.repeats else own if argument.axes else rows)
                    if argument.repeats and not value.shape.rank:
                        value = call("*", value, self._known(f"{outcome.size} ones", np.ones(outcome.size)))
                    typed.append(value)
                return replace(written, args=tuple(typed))

    def _rows_and_outcome(self, name: str, shape: Shape, dist: Distribution) -> tuple[list[Shape], Shape]:
        """The shapes that an argument may have if it runs over the rows, and that of one which describes an outcome."""
        family = family_of(dist)
        if family.multivariate:
            if not shape.rank or shape.dims[-1] < 2:
                cause = f"{dist.family} describes a vector of two or more, but {name} is {shape}."
                raise StudyError(cause, f"Give a parameter its size in the key, as in {name}[3].", dist.at)
            return [SCALAR, Shape.of(shape.dims[:-1])], Shape(shape.axes[-1:])
        listed = self.typed(arguments_of(dist)[family.support.outcomes]).shape if family.support.outcomes else SCALAR
        return [SCALAR, shape], listed if listed.rank == 1 else Shape.of([2])

    def typed(self, expr: Expr) -> Expr:
        """The expression with a shape on every name, and with its labels turned into positions."""
        match expr:
            case Number() | Label():
                return expr
            case Name(name):
                shape = self.shape_of(expr)
                if not (self._open and self._open[-1] in self.prepared):
                    self._require_finite(name)
                return replace(expr, declared=shape)
            case Apply() if expr.function.of_data:
                return self._from_data(expr)
            case Apply("index", (base, position)):
                return self._indexed(expr, self.typed(base), position)
            case Apply("len", (Name(column),)) if column in self.labels:
                return Number(float(len(self.labels[column].positions)), expr.at)
            case Apply():
                return self._applied(expr)

    def _applied(self, expr: Apply) -> Expr:
        parts = tuple([self.typed(arg) for arg in expr.args])
        shapes = [part.shape for part in parts]
        if cure := expr.function.rule.complaint(*shapes):
            described = "; ".join(
                f"{text_of(arg)} is {shape}" for arg, shape in zip(expr.args[:4], shapes, strict=False)
            )
            cause = f"The shapes in {text_of(expr)} do not fit: {described}."
            raise StudyError(cause, cure + _label_cure(*shapes), expr.at)
        if (result := replace(expr, args=parts)).shape.size > limits.VALUE_ELEMENTS:
            raise StudyError(f"This value has more than {limits.VALUE_ELEMENTS:,} elements.", "Use less data.", expr.at)
        if expr.op == "len" and self.is_random(*parts):
            return Number(float(shapes[0].dims[0]), expr.at)
        return parts[0] if expr.op in ("sum", "mean") and shapes[0] == SCALAR else result

    def _from_data(self, expr: Apply) -> Expr:
        first, *others = expr.args
        args = [self._of_data(first, expr.op)]
        if expr.op == "group_means" and isinstance(others[0], Name):
            positions = self._known(f"{others[0].id} index", self._column(others[0]).positions.astype(float))
            args.append(positions if others[0].id in self.labels else self.typed(others[0]))
        elif others:
            args.append(self._of_data(others[0], expr.op))
        dims = [arg.shape.dims for arg in args]
        if not all(dims) or len({each[0] for each in dims}) > 1 or (others and len(dims[0]) > 1):
            raise StudyError(f"The rows in {text_of(expr)} do not fit.", "Give columns of one length.", expr.at)
        name = text_of(expr)
        self.derived[name] = replace(expr, args=tuple(args))
        return self._known(name, evaluate_once(self.derived[name], self.values), expr.at)

    def _indexed(self, expr: Apply, base: Expr, position: Expr) -> Expr:
        shown = text_of(expr.args[0])
        if not base.shape.rank:
            cure = f"Give a parameter its size in the key, as in {shown}[3] or {shown}[group]."
            raise StudyError(f"{shown} is a single number and cannot be indexed.", cure, expr.at)
        if (axis := base.shape.axes[0]).labels is not None:
            return Apply("index", (base, self._label_positions(shown, axis, position)), expr.at)
        if isinstance(position, Label):
            raise StudyError(f"{shown} has no labels.", f"Index it by position, from {shown}[0].", expr.at)
        position = self.typed(position)
        if position.shape.rank > 1:
            raise StudyError(f"A matrix cannot be an index: {text_of(expr)}", "Use a number or a vector.", expr.at)
        if not self.is_random(position):
            check_positions(evaluate_once(position, self.values), base.shape.dims[0], expr)
        return Apply("index", (base, position), expr.at)

    def _label_positions(self, shown: str, axis: Axis, position: Expr) -> Expr:
        order = {label: float(i) for i, label in enumerate(axis.labels or ())}
        if isinstance(position, Label):
            column = Labels((position.text,), np.zeros((), dtype=np.intp))
        elif isinstance(position, Name) and (position.id in self.labels or self.shape_of(position).rank):
            column = self._column(position)
        else:
            cause = f"{shown} has one element for each label of {axis.column}, so it is indexed by label only."
            cure = f'Write {shown}["{next(iter(order))}"]; the labels are {listing(order)}.'
            raise StudyError(cause, cure, position.at)
        if unknown := [label for label in column.levels if label not in order]:
            cause = f"{unknown[0]!r} is not a label of {axis.column}."
            raise StudyError(cause, suggestion(unknown[0], order, "labels"), position.at)
        positions = np.array([order[label] for label in column.levels])[column.positions]
        if isinstance(position, Label):
            return Number(float(positions), position.at)
        name = f"{position.id} index" if position.id == axis.column else f"{position.id} in {axis.column}"
        self.derived[name] = Apply(LABELS, (position,))
        return self._known(name, positions, position.at)


def check_positions(positions: Array, length: int, expr: Expr) -> None:
    wrong = (positions != np.rint(positions)) | (positions < 0) | (positions >= length)
    if wrong.any():
        cause = f"{text_of(expr)} asks for position {positions[wrong].flat[0]:g} of {length}."
        cure = f"Positions are whole numbers from 0 to {length - 1}. For groups, declare the parameter as a[group]."
        raise StudyError(cause, cure, expr.at)


def _label_cure(*shapes: Shape) -> str:
    column = next((shape.labelled.column for shape in shapes if shape.labelled), None)
    return f" A labelled vector is never matched by position: index it with [{column}]." if column else ""
