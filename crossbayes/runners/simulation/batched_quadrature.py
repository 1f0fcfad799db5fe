"""The reference's evidence for many data sets at once, from one lowering of the model.

It answers only where that is safe. Each data set's density is held against the model as written and searched for a
second mode, and the first data set's result against the ordinary quadrature. What gets no value goes the ordinary way.
"""

from collections.abc import Collection

import numpy as np

from crossbayes.backends.reference.interpreter import Interpreter
from crossbayes.backends.reference.rounding import cancelled
from crossbayes.backends.reference.written import log_parts, with_deterministics
from crossbayes.evidence.modes import climb
from crossbayes.evidence.quadrature.integrate import is_affordable
from crossbayes.evidence.quadrature.many_integrands import integrate_together
from crossbayes.inference.estimators.quadrature import by_reference, reference_form
from crossbayes.inference.problem import Plan
from crossbayes.inference.search.far_tails import mass_out_of_reach
from crossbayes.inference.search.many_data_sets import invites_modes, with_more_modes
from crossbayes.models.ir.coordinates import constrain, parameters_of
from crossbayes.models.ir.model import Array, Hypothesis
from crossbayes.models.ir.program import Cell, expressions_of
from crossbayes.models.language.data_functions import derive
from crossbayes.models.language.evaluate import Batch, batch_of, evaluate, total
from crossbayes.models.language.expressions import Apply, Expr, names_outside, walk
from crossbayes.models.language.families import family_of
from crossbayes.models.passes.lower import lower

_NUMBERS_AT_ONCE = 2**21
_MOST_ROUNDING = 1e-6  # past this a data set goes the ordinary way, which counts rounding in its error


def _differing(plan: Plan, simulated: Collection[str]) -> set[str]:
    names = set(simulated)
    for name, expr in plan.study.checked.derived.items():
        names |= {name} if not names.isdisjoint(names_outside(expr)) else set()
    return names


def work_for_each(plan: Plan, simulated: Collection[str]) -> float | None:
    """Roughly the operations for one data set; None unless only the likelihoods read what is simulated."""
    differing, written = _differing(plan, simulated), plan.study.source.written
    structure: list[Expr] = [hypothesis.constraint for hypothesis in written.hypotheses if hypothesis.constraint]
    sections = [written.entries, *(hypothesis.replacements for hypothesis in written.hypotheses)]
    structure += [prior.size for entries in sections for prior in entries.priors.values() if prior.size]
    for hypothesis in plan.listed:
        model = hypothesis.model
        roots = [expr for parameter in model.parameters.values() for expr in parameter.expressions]
        roots += [hypothesis.region] if hypothesis.region else []
        structure += roots + [expr for name in model.ancestors(roots) for expr in model.definitions[name].expressions]
    cells = [cell for hypothesis in plan.listed for cell in plan.cells(hypothesis, reference_form())]
    if any(not differing.isdisjoint(names_outside(expr)) for expr in structure) or not all(map(_is_plain, cells)):
        return None
    return sum(
        (cell.cost + 20.0) * (5 * 8**cell.dimension if cell.states is None else len(cell.states)) for cell in cells
    )


def _is_plain(cell: Cell) -> bool:
    nodes = (node for step in cell.program.steps for expr in expressions_of(step) for node in walk(expr))
    if cell.leftover or any(isinstance(node, Apply) and node.op == "wall" for node in nodes):
        return False
    return cell.states is not None or (cell.program.smooth and is_affordable(cell.dimension, cell.cost))


class Together:
    """`plan` is that of the first data set in `data`."""

    def __init__(self, plan: Plan, data: Batch) -> None:
        self.plan, self.count = plan, next(iter(data.values())).shape[-1]
        differing, batch = _differing(plan, data), batch_of(plan.values) | data
        used = {
            name
            for model in (hypothesis.model for hypothesis in plan.listed)
            for entry in (*model.definitions.values(), *model.likelihoods.values())
            for expr in entry.expressions
            for name in names_outside(expr)
        } | set(plan.listed[0].model.likelihoods)
        for name, expr in reversed(plan.study.checked.derived.items()):
            used |= set(names_outside(expr)) if name in used else set()
        for name, expr in plan.study.checked.derived.items():
            if name in differing & used:
                batch[name] = derive(expr, batch)
        sets = {name: batch[name] for name in differing & used}
        self.usable = np.ones(self.count, dtype=bool)
        for name, value in sets.items():
            dists = [h.model.likelihoods[name] for h in plan.listed if name in h.model.likelihoods]
            fine = np.isfinite(value) & ((value == np.rint(value)) | (not any(family_of(d).discrete for d in dists)))
            self.usable &= fine.reshape(-1, value.shape[-1]).all(axis=0)
        self.sets = {name: np.where(self.usable, value, value[..., :1]) for name, value in sets.items()}
        with np.errstate(all="ignore"):
            self.cells = lower(plan.listed, plan.values, collapse_from=reference_form().collapse_from, sets=self.sets)

    def evidence(self, hypothesis: Hypothesis) -> tuple[Array, Array, str]:
        """Log evidences, NaN where there is none; their errors; and the method."""
        first, nothing = by_reference(self.plan, hypothesis, alone=True), np.full(self.count, np.nan)
        mass = self.plan.log_mass[hypothesis.name]
        if not (first and first.cells and first.integral.reliable and mass.reliable):
            return nothing, nothing, ""
        parts = [self._cell(hypothesis, index, cell) for index, cell in enumerate(self.cells[hypothesis.name])]
        values, errors = np.array(parts).transpose(1, 0, 2)
        with np.errstate(invalid="ignore"):
            summed = np.where(self.usable, np.logaddexp.reduce(values, axis=0), np.nan)
            error = (np.exp(values - summed) * errors).sum(axis=0)
            if abs(summed[0] - first.integral.value) > 2 * (error[0] + first.integral.error) + 1e-9:
                return nothing, nothing, ""
        return np.where(np.isfinite(summed), summed, np.nan) - mass.value, np.hypot(error, mass.error), first.method

    def _cell(self, hypothesis: Hypothesis, index: int, cell: Cell) -> tuple[Array, Array]:
        densities, everyone = Interpreter(cell).by_set, np.arange(self.count)
        if cell.states is not None:
            states = np.tile(cell.states, (self.count, 1))
            logs = densities(states, np.repeat(everyone, len(cell.states))).reshape(self.count, -1)
            as_written = self._as_written(hypothesis, cell, cell.states[logs.argmax(axis=1)])
            return np.where(as_written, np.logaddexp.reduce(logs, axis=1), np.nan), np.zeros(self.count)
        found = self.plan.survey(hypothesis, index, reference_form())
        if not found.has_peak or mass_out_of_reach(found) > 1e-9:
            return np.full(self.count, np.nan), np.full(self.count, np.nan)
        mode = found.modes[0]
        peaks = climb(
            densities, everyone, np.tile(mode.point, (self.count, 1)), np.tile(mode.factor, (self.count, 1, 1))
        )
        sound = (
            self.usable & peaks.settled & self._as_written(hypothesis, cell, peaks.points + peaks.frames.sum(axis=2))
        )
        sound[
            with_more_modes(cell, peaks, np.flatnonzero(sound), invites_modes(hypothesis) or len(found.modes) > 1)
        ] = False
        return integrate_together(densities, peaks, np.flatnonzero(sound), min(self.plan.study.precision, 1e-3) * 0.7)

    def _as_written(self, hypothesis: Hypothesis, cell: Cell, points: Array) -> Array:
        """Whether each data set's lowered density, at its own point, is that of the model as written."""
        step, agrees = max(_NUMBERS_AT_ONCE // max(value.size for value in self.plan.values.values()), 1), []
        for sets in np.array_split(np.arange(self.count), range(step, self.count, step)):
            batch = constrain(cell, points[sets], inputs={name: x[..., sets] for name, x in cell.sets.items()})[0]
            own = Interpreter(cell).by_set(points[sets], sets, jacobian=False) - evaluate(
                cell.program.log_jacobian, batch
            )
            data = {name: value[..., sets] for name, value in self.sets.items()}
            given = parameters_of(cell, batch, len(sets)) | data
            with np.errstate(all="ignore"):
                parts = log_parts(hypothesis, self.plan.values, given).values()
                size = cancelled(hypothesis.model, with_deterministics(hypothesis.model, self.plan.values, given))
                size, written = size + sum(total(np.abs(part)) for part in parts), sum(map(total, parts))
                agrees.append(np.abs(own - written) < np.minimum(1e-7 + 1e-12 * size, _MOST_ROUNDING))
        return np.concatenate(agrees)
