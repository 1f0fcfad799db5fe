"""A program on its way through the passes."""

from dataclasses import dataclass, field

import numpy as np

from crossbayes.models.ir.model import Array
from crossbayes.models.ir.program import Define, Step, rank_of, ranks_after
from crossbayes.models.language.evaluate import Batch, batch_of, evaluate
from crossbayes.models.language.expressions import Expr, Name, Number, names_in


@dataclass(frozen=True)
class Draft:
    """Steps under the model's own names. `shared` holds the values common to all cells, `varying` one for each.

    If there are many data sets, `shared` describes the first, and `sets` has what differs, along a last axis.
    """

    steps: list[Step] = field(default_factory=list)
    shared: dict[str, Array] = field(default_factory=dict)
    varying: dict[str, list[Array]] = field(default_factory=dict)
    log_jacobian: Expr = field(default_factory=lambda: Number(0.0))
    sets: Batch = field(default_factory=dict)

    def rank(self, expr: Expr) -> int:
        known = {name: value.ndim for name, value in self.shared.items()}
        known |= {name: values[0].ndim for name, values in self.varying.items()}
        return rank_of(expr, ranks_after(self.steps, known))

    def is_data(self, expr: Expr) -> bool:
        return all(name in self.shared for name in names_in(expr))

    def definition(self, expr: Expr) -> Expr:
        """What a defined name stands for; any other expression as it is."""
        for step in reversed(self.steps):
            if isinstance(step, Define) and expr == Name(step.name):
                expr = step.expr
        return expr

    def share(self, name: str, value: object) -> Name:
        self.shared[name] = np.asarray(value, dtype=float)
        return Name(name)

    def share_by_set(self, name: str, values: Array) -> Name:
        if values.shape[-1] > 1:
            self.sets[name] = values.astype(float)
        return self.share(name, values[..., 0])

    def by_set(self, expr: Expr) -> Array:
        return evaluate(expr, batch_of(self.shared) | self.sets)

    def vary(self, name: str, values: list[object]) -> Name:
        self.varying[name] = [np.asarray(value, dtype=float) for value in values]
        return Name(name)

    def without_steps(self) -> "Draft":
        return Draft([], dict(self.shared), dict(self.varying), self.log_jacobian, dict(self.sets))
