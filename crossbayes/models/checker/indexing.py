"""Turns labels, slices and pairs of indices into plain positions along a first axis."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.errors import StudyError, listing, suggestion
from crossbayes.models.checker.factors import LABELS, as_column
from crossbayes.models.language.evaluate import evaluate, evaluate_once
from crossbayes.models.language.expressions import OPEN, Apply, Expr, Label, Name, Number, call, names_in, text_of
from crossbayes.models.language.functions import EACH
from crossbayes.models.language.labels import Labels
from crossbayes.models.language.shapes import SIZED, Axis, Shape

if TYPE_CHECKING:
    from crossbayes.models.checker.scope import Scope

FIRST_ROWS = " first rows"  # ends the name of the positions at which a column's labels first occur
_FEW = 10


@dataclass(frozen=True)
class Indexing:
    scope: Scope

    def typed(self, expr: Apply) -> Expr:
        """Of a[i] or a[i, j]."""
        base, shown, written = self.scope.typed(expr.args[0]), text_of(expr.args[0]), expr.args[1:]
        if base.shape.rank < len(written):
            cause = f"{shown} is {base.shape} and cannot be indexed{' twice' * base.shape.rank}."
            cure = f"Give a parameter its size in the key, as in {shown}[3] or {shown}[group]."
            raise StudyError(cause, cure, expr.at)
        row, *columns = (self._position(expr, *pair) for pair in zip(base.shape.axes, written, strict=False))

        def picked(matrix: Expr, position: Expr | None) -> Expr:
            return matrix if position is None else Apply("index", (matrix, position), expr.at)

        if not columns or (column := columns[0]) is None:
            return picked(base, row)
        if row is not None and not row.shape.rank:
            return picked(picked(base, row), column)
        if not column.shape.rank:
            return picked(picked(call("transpose", base), column), row)
        if row is None or any(map(_is_slice, written)):
            return call("transpose", picked(call("transpose", picked(base, row)), column))
        if row.shape != column.shape:
            cause = f"The indices in {text_of(expr)} are {row.shape} and {column.shape}, which cannot be paired."
            raise StudyError(cause, "Give two columns of one table.", expr.at)
        return picked(call("flatten", base), call("+", call("*", row, base.shape.dims[1]), column))

    def label_test(self, expr: Apply) -> Expr:
        """Of group == "low"."""
        match sorted(expr.args, key=lambda side: isinstance(side, Label)):
            case Name() as column, Label() as label if expr.op in (EACH + "==", EACH + "!="):
                levels = self.scope.column(column).levels
                axis = Axis(len(levels), column.id, levels)
                return replace(expr, args=tuple(self._label_positions("", axis, side) for side in (column, label)))
        cause = f"A label can only be equal or unequal to a column of labels: {text_of(expr)}"
        raise StudyError(cause, 'Write a condition such as group == "low".', expr.at)

    def _position(self, expr: Apply, axis: Axis, written: Expr) -> Expr | None:
        """None stands for the whole axis."""
        shown = text_of(expr.args[0])
        if written == call("slice", OPEN, OPEN, OPEN):
            return None
        if axis.labels is not None:
            return self._label_positions(shown, axis, as_column(self.scope, written))
        assert isinstance(axis.size, int)
        if isinstance(written, Apply) and _is_slice(written):
            return self._sliced(expr, written, axis.size)
        if isinstance(written, Label):
            raise StudyError(f"{shown} has no labels.", f"Index it by position, from {shown}[0].", expr.at)
        position = self.scope.typed(written)
        if position.shape.rank > 1:
            raise StudyError(f"A matrix cannot be an index: {text_of(expr)}", "Use a number or a vector.", expr.at)
        if not self.scope.is_random(position):
            check_positions(positions := evaluate_once(position, self.scope.values), axis.size, expr)
            # Three rows may well read two of a parameter's three elements.
            if axis.size > (_FEW if self.scope.is_random(self.scope.typed(expr.args[0])) else 2):
                _check_no_mask(positions, axis.size, expr)
        return position

    def _sliced(self, expr: Apply, written: Apply, length: int) -> Expr:
        """As in Python, but an end past the last element is a mistake and is not cut back."""
        ends = [None if end == OPEN else self.scope.constant(end, "The end of a slice") for end in written.args]
        if any(end is not None and (end.ndim or end != np.rint(end) or not abs(end) <= length) for end in ends):
            cause = f"{text_of(expr)} does not fit {length} elements."
            raise StudyError(cause, f"A slice has whole numbers from {-length} to {length}.", expr.at)
        start, stop, step = (None if end is None else int(end) for end in ends)
        if step == 0 or not len(positions := np.arange(float(length))[start:stop:step]):
            cause = f"{text_of(expr)} keeps none of {length} elements: there may be too few rows."
            raise StudyError(cause, "Check the ends of the slice, and the data.", expr.at)
        name = f"{text_of(written)}{SIZED}{length}"
        self.scope.derived[name] = Apply(LABELS, written.args)
        return self.scope.known(name, positions, expr.at)

    def _label_positions(self, shown: str, axis: Axis, position: Expr) -> Expr:
        scope, order = self.scope, {label: float(i) for i, label in enumerate(axis.labels or ())}
        if isinstance(position, Label):
            column = Labels((position.text,), np.zeros((), dtype=np.intp))
        elif isinstance(position, Name) and (position.id in scope.labels or scope.shape_of(position).rank):
            column = scope.column(position)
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
        scope.derived[name] = Apply(LABELS, (position,))
        return scope.known(name, positions, position.at)


def _is_slice(position: Expr) -> bool:
    return isinstance(position, Apply) and position.op == "slice"


def check_positions(positions: Array, length: int, expr: Expr) -> None:
    wrong = (positions != np.rint(positions)) | (positions < 0) | (positions >= length)
    if wrong.any():
        cause = f"{text_of(expr)} asks for position {positions[wrong].flat[0]:g} of {length}."
        cure = f"Positions are whole numbers from 0 to {length - 1}. For groups, declare the parameter as a[group]."
        raise StudyError(cause, cure, expr.at)


def _check_no_mask(positions: Array, length: int, expr: Expr) -> None:
    """To NumPy and R it would choose elements. Here it would repeat the first two."""
    if positions.shape == (length,) and positions.max() <= 1:
        cause = f"The index of {text_of(expr)} is a 0 or 1 for each element, but an index gives positions."
        raise StudyError(cause, "To keep some rows, select them under `data`: {column: y, where: {kept: 1}}.", expr.at)


def by_label(scope: Scope, by_row: Expr, axis: Axis) -> Expr | None:
    """A value for each label, from one for each row of the table. `check_same_within_labels` is yet to allow it."""
    column = Name(str(axis.column), by_row.at)
    positions, read = scope.column(column).positions, list(names_in(by_row))
    for name in read:  # which grows
        meaning = scope.derived.get(name) or getattr(scope.definitions.get(name), "expr", Number(0.0))
        read += [each for each in names_in(meaning) if each not in read]
    is_data = (
        name in scope.labels or (name not in scope.derived and np.ndim(scope.values.get(name, 0))) for name in read
    )
    present, firsts = np.unique(positions, return_index=True)
    if not by_row.shape.rank or by_row.shape.axes[0] != Axis(len(positions)) or not any(is_data):
        return None
    if len(present) != axis.size:
        cause = f"A prior reads the rows of each label of {column.id}, but only {len(present)} of {axis.size} have any."
        raise StudyError(cause, "Use more rows.", by_row.at)
    for name, value in ((column.id + FIRST_ROWS, firsts), (f"{column.id} index", positions)):
        scope.derived[name] = Apply(LABELS, (column,))
        scope.known(name, value.astype(float))
    return Apply("index", (by_row, Name(column.id + FIRST_ROWS, declared=Shape((axis,)))), by_row.at)


def check_same_within_labels(picked: Apply, batch: Batch) -> None:
    by_row, column = picked.args[0], text_of(picked.args[1]).removesuffix(FIRST_ROWS)
    spread = evaluate(picked, batch)[batch[f"{column} index"][:, 0].astype(np.intp)]
    if not np.allclose(
        evaluate(by_row, batch), spread, rtol=1e-13, atol=1e-12 * np.nanmedian(np.abs(spread)), equal_nan=True
    ):
        cause = f"A prior for each label of {column} reads {text_of(by_row)}, which differs between rows of one label."
        raise StudyError(cause, f"Use values that belong to the label, such as group_means(x, {column}).", picked.at)


def label_cure(*shapes: Shape) -> str:
    column = next((shape.labelled.column for shape in shapes if shape.labelled), None)
    return f" A labelled vector is never matched by position: index it with [{column}]." if column else ""
