"""Replaces the rows of a likelihood by sufficient statistics, so that a density costs the same at any number of rows.

Rows form groups wherever an argument depends on them only through an index, as a[group] does. A Normal mean may also
have a part that is linear in the data; its columns are centred within groups and reduced by QR, which keeps the digits
that a Gram matrix would lose. The observations have a column for each data set, and so do their statistics.
"""

import math
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from crossbayes.arrays import Array
from crossbayes.models.ir.program import Factor, Observe, Step
from crossbayes.models.language.expressions import Apply, Distribution, Expr, Name, call, name_with_rank
from crossbayes.models.language.functions import FUNCTIONS
from crossbayes.models.language.kernels import total
from crossbayes.models.language.laws import family_of
from crossbayes.models.passes.algebra import ONE, ZERO, simplify
from crossbayes.models.passes.draft import Draft, Form

type Linear = list[tuple[Array, Expr]]  # (a column or a matrix of data, its coefficient)

_ROWS_TO_GROUP_BY_VALUE = 1000  # below this, the shapes of the inputs should depend on the data's shape alone
_LARGEST_COUNT = 2**31 - 1  # Stan's integers


class _CannotCollapseError(Exception):
    pass


def collapse(draft: Draft, form: Form) -> Draft:
    if (fewest_rows := form.collapse_from) is None:
        return draft
    result = draft.copy()
    steps: list[Step] = []
    for step in draft.steps:
        try:
            steps += _collapsed(step, result, fewest_rows)
        except _CannotCollapseError:
            steps.append(step)
    return replace(result, steps=steps)


def _collapsed(step: Step, draft: Draft, fewest_rows: int) -> list[Step]:
    if not (isinstance(step, Observe) and (pooled := family_of(step.dist).collapses_to) and draft.is_data(step.value)):
        raise _CannotCollapseError
    observed = draft.by_set(step.value)
    if observed.ndim != 2 or len(observed) < fewest_rows:
        raise _CannotCollapseError
    rows = _Rows(step, observed, draft)
    match pooled:
        case "Normal":
            return rows.normal()
        case "Poisson":
            return rows.poisson()
        case "Binomial" | "BinomialLogit":
            return rows.binomial(pooled)


class _Rows:
    def __init__(self, step: Observe, observed: Array, draft: Draft) -> None:
        self.step, self.observed, self.draft = step, observed, draft
        self.keys: dict[str, Array] = {}
        self.group: NDArray[np.intp] = np.zeros(len(observed), dtype=np.intp)

    def _share(self, what: str, value: object) -> Name:
        return self.draft.share(f"{self.step.term.name} {what}", value)

    def _share_by_set(self, what: str, values: Array) -> Name:
        return self.draft.share_by_set(f"{self.step.term.name} {what}", values)

    def _value(self, expr: Expr) -> Array:
        """Of a part of the design, which must be the same in every data set."""
        if (values := self.draft.by_set(expr)).shape[-1] > 1:
            raise _CannotCollapseError
        return values[..., 0]

    def _key(self, expr: Expr) -> Name:
        name = f"{self.step.term.name} key{len(self.keys)}"
        self.keys[name] = self._value(expr)
        return name_with_rank(name, expr.shape.rank)

    def _by_group(self, expr: Expr, by_value: bool) -> Expr:
        """The expression with one element for each group. The data that it reads become the keys of the groups."""
        if expr.shape.rank == 0:
            return expr
        if by_value and self.draft.is_data(expr):
            return self._key(expr)
        match self.draft.definition(expr):
            case Apply("index", (base, position)) if self.draft.is_data(position) and base.shape.rank == 1:
                return call("index", base, self._key(position))
            case Apply("@", (matrix, vector)) if by_value and self.draft.is_data(matrix) and vector.shape.rank == 1:
                return call("@", self._key(matrix), vector)
            case Apply(op, args) if FUNCTIONS[op].elementwise:
                return call(op, *[self._by_group(arg, by_value) for arg in args])
        raise _CannotCollapseError

    def _split(self, expr: Expr) -> tuple[Expr, Linear]:
        """The part that is constant within groups, and the part that is linear in the data."""
        draft = self.draft
        if expr.shape.rank and draft.is_data(expr):
            return ZERO, [(self._value(expr), ONE)]
        keys = dict(self.keys)
        try:
            return self._by_group(expr, by_value=False), []
        except _CannotCollapseError:
            self.keys = keys
        match draft.definition(expr):
            case Apply("@", (matrix, vector)) if draft.is_data(matrix) and vector.shape.rank == 1:
                return ZERO, [(self._value(matrix), vector)]
            case Apply("neg", (inner,)):
                return self._split(call("*", inner, -1))
            case Apply("-", (left, right)):
                return self._split(call("+", left, call("neg", right)))
            case Apply("+", (left, right)):
                (a, first), (b, second) = self._split(left), self._split(right)
                return simplify(call("+", a, b)), first + second
            case Apply("*", (factor, inner)) if not factor.shape.rank or draft.is_data(factor):
                return self._scaled("*", inner, factor)
            case Apply("*" | "/" as op, (inner, factor)) if not factor.shape.rank or draft.is_data(factor):
                return self._scaled(op, inner, factor)
            case inlined if inlined != expr:
                return self._split(inlined)
        raise _CannotCollapseError

    def _scaled(self, op: str, inner: Expr, factor: Expr) -> tuple[Expr, Linear]:
        keys = len(self.keys)
        grouped, linear = self._split(inner)
        if not factor.shape.rank:
            scaled = [(columns, simplify(call(op, slope, factor))) for columns, slope in linear]
            return simplify(call(op, grouped, factor)), scaled
        if len(self.keys) > keys:
            raise _CannotCollapseError
        column = self._value(factor) ** (1 if op == "*" else -1)
        products = [((columns.T * column).T, slope) for columns, slope in linear]
        return ZERO, products + ([] if grouped == ZERO else [(column, grouped)])

    def _form_groups(self, columns: int = 0) -> Array:
        """Returns the size of each group."""
        first = np.zeros(1, dtype=np.intp)
        for key in self.keys.values():
            for column in key.reshape(len(key), -1).T:
                levels, codes = np.unique(column, return_inverse=True)
                _, first, self.group = np.unique(
                    self.group * len(levels) + codes, return_index=True, return_inverse=True
                )
                if 3 * len(first) > len(self.observed):
                    raise _CannotCollapseError
        if 3 * (len(first) + columns) > len(self.observed):
            raise _CannotCollapseError
        for name, key in self.keys.items():
            self.draft.share(name, key[first])
        return self._totals(np.ones((len(self.observed), 1)))

    def _totals(self, table: Array) -> Array:
        """By group and column."""
        if not self.keys:
            return total(table)[None]  # summed pairwise, which bincount does not do
        return np.column_stack([np.bincount(self.group, column) for column in table.T]).astype(float)

    def _share_groups(self, what: str, values: Array) -> Name:
        return self._share_by_set(what, values if self.keys else values[0])

    def _replaced(self, value: Expr, dist: Distribution, rest: Expr) -> list[Step]:
        return [replace(self.step, value=value, dist=dist), Factor(f"{self.step.term.name} rows", rest, self.step.term)]

    def normal(self) -> list[Step]:
        """Each group's mean is Normal with the scale over root n; the rest is the sum of squares within groups."""
        loc, linear = self._split(self.step.dist.args[0])
        scale = self._by_group(self.step.dist.args[1], by_value=False)
        if linear and self.step.dist.args[1].shape.rank:
            raise _CannotCollapseError
        table = np.column_stack([*(columns for columns, _ in linear), self.observed])
        width = table.shape[1] - self.observed.shape[1]
        sizes = self._form_groups(width)
        means = np.zeros((len(sizes), table.shape[1]))
        for _ in range(2):  # the second pass removes what rounding left of the means
            left = self._totals(table) / sizes
            table, means = table - left[self.group], means + left
        squares: Expr
        if linear:
            slopes = call("concat", *(slope for _, slope in linear))
            triangle = np.linalg.qr(table, mode="r")
            rotated = np.vstack([triangle[:width, width:], np.linalg.norm(triangle[width:, width:], axis=0)])
            fitted = call("@", self._share("triangle", triangle[: width + 1, :width]), slopes)
            squares = call("sum", call("square", call("-", self._share_by_set("rotated", rotated), fitted)))
            centres = call("@", self._share_groups("centres", means[:, :width, None]), slopes)
            loc = centres if loc == ZERO else call("+", loc, centres)
        else:
            squares = self._share_groups("squares", self._totals(table**2))
        spare: Expr = self._share_groups("spare rows", sizes - 1)
        if linear:
            spare = call("sum", spare)
        within = call(
            "+", call("/", squares, call("*", 2, call("square", scale))), call("*", spare, call("log", scale))
        )
        constant = self._share("constant", -0.5 * (np.log(sizes).sum() + (sizes - 1).sum() * math.log(2 * math.pi)))
        rest = call("-", constant, call("sum", within) if within.shape.rank else within)
        dist = Distribution("Normal", (loc, call("/", scale, self._share_groups("root n", np.sqrt(sizes)))))
        return self._replaced(self._share_groups("mean", means[:, width:]), dist, rest)

    def _count_totals(self, counts: Array) -> Array:
        totals = self._totals(counts)
        if totals.max() > _LARGEST_COUNT:
            raise _CannotCollapseError
        return totals

    def binomial(self, family: str) -> list[Step]:
        from scipy.special import gammaln

        def log_ways(n: Array, k: Array) -> Array:
            return total(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))

        *stated, chance = self.step.dist.args
        if not all(map(self.draft.is_data, stated)):
            raise _CannotCollapseError
        chance = self._by_group(chance, by_value=len(self.observed) >= _ROWS_TO_GROUP_BY_VALUE)
        self._form_groups()
        trials = np.broadcast_to(self._value(stated[0]) if stated else 1.0, len(self.observed))[:, None]
        all_trials, successes = self._count_totals(trials), self._count_totals(self.observed)
        dist = Distribution(family, (self._share_groups("trials", all_trials), chance))
        constant = self._share_by_set("constant", log_ways(trials, self.observed) - log_ways(all_trials, successes))
        return self._replaced(self._share_groups("total", successes), dist, constant)

    def poisson(self) -> list[Step]:
        from scipy.special import gammaln, xlogy

        def without_rate(counts: Array, exposure: Array) -> Array:
            return total(xlogy(counts, exposure) - gammaln(counts + 1))

        factors = self._factors(self.step.dist.args[0])
        stated = [self._value(factor) for factor in factors if self.draft.is_data(factor)]
        exposure = reduce(np.multiply, stated, np.ones(len(self.observed)))[:, None]
        if (exposure <= 0).any():
            raise _CannotCollapseError
        by_value = len(self.observed) >= _ROWS_TO_GROUP_BY_VALUE
        rates = [self._by_group(factor, by_value) for factor in factors if not self.draft.is_data(factor)]
        self._form_groups()
        exposures, counts = self._totals(exposure), self._count_totals(self.observed)
        rate: Expr = self._share_groups("exposure", exposures)
        for factor in rates:
            rate = call("*", rate, factor)
        constant = without_rate(self.observed, exposure) - without_rate(counts, exposures)
        dist = Distribution("Poisson", (rate,))
        return self._replaced(self._share_groups("total", counts), dist, self._share_by_set("constant", constant))

    def _factors(self, expr: Expr) -> list[Expr]:
        match self.draft.definition(expr):
            case Apply("*", (left, right)) if expr.shape.rank:
                return self._factors(left) + self._factors(right)
        return [expr]
