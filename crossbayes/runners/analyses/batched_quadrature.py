"""The reference's evidence for many data sets at once, from one lowering of the model.

It answers only where that is safe. Each data set's density is held against the model as written and searched for a
second mode, and the first data set's result against the ordinary quadrature. What gets no value goes the ordinary way.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.backends.reference.interpreter import Interpreter
from crossbayes.crosscheck.density import side_by_side
from crossbayes.evidence.modes import climb
from crossbayes.evidence.quadrature.integrate import is_affordable
from crossbayes.evidence.quadrature.many_integrands import integrate_together
from crossbayes.inference.estimators.quadrature import REFERENCE_FORM, Quadrature
from crossbayes.inference.inquiry import Inquiry
from crossbayes.inference.problem import Part, Problem
from crossbayes.inference.search.far_tails import mass_out_of_reach
from crossbayes.inference.search.many_data_sets import invites_modes, with_more_modes
from crossbayes.models.ir.coordinates import constrain
from crossbayes.models.ir.model import CheckedModel, Hypothesis
from crossbayes.models.ir.program import Cell, Input
from crossbayes.models.language.evaluate import batch_of, evaluate
from crossbayes.models.language.expressions import Expr, names_in, names_outside
from crossbayes.models.language.laws import family_of
from crossbayes.models.passes.lower import lower

_MOST_ROUNDING = 1e-6  # past this a data set goes the ordinary way, which counts rounding in its error


def derived_from(checked: CheckedModel, simulated: Collection[str]) -> set[str]:
    names = set(simulated)
    for name, expr in checked.derived.items():
        names |= {name} if not names.isdisjoint(names_outside(expr)) else set()
    return names


def _of_the_prior(hypothesis: Hypothesis) -> list[Expr]:
    """The priors and the region, and all that they are computed from."""
    model = hypothesis.model
    roots = [expr for parameter in model.parameters.values() for expr in parameter.expressions]
    roots += [hypothesis.region] if hypothesis.region else []
    return roots + [expr for name in model.ancestors(roots) for expr in model.definitions[name].expressions]


def work_for_each(inquiry: Inquiry, simulated: Collection[str]) -> float | None:
    """Roughly the operations for one data set; None unless only the likelihoods read what is simulated."""
    if inquiry.batch:  # whose closed form is quicker than grids on all parameters
        return None
    differing, written = derived_from(inquiry.study.checked, simulated), inquiry.study.source.written
    structure: list[Expr] = [hypothesis.constraint for hypothesis in written.hypotheses if hypothesis.constraint]
    sections = [written.entries, *(hypothesis.replacements for hypothesis in written.hypotheses)]
    structure += [size for entries in sections for prior in entries.priors.values() for size in prior.sizes]
    structure += [expr for hypothesis in inquiry.listed for expr in _of_the_prior(hypothesis)]
    cells = [part.cell for problem in inquiry.listed_problems for part in problem.parts(REFERENCE_FORM)]
    if any(not differing.isdisjoint(names_outside(expr)) for expr in structure) or not all(map(_is_plain, cells)):
        return None
    return sum(
        (cell.cost + 20.0) * (5 * 8**cell.dimension if cell.states is None else len(cell.states)) for cell in cells
    )


def _is_plain(cell: Cell) -> bool:
    if cell.leftover or "wall" in cell.program.operations:
        return False
    return cell.states is not None or (cell.program.smooth and is_affordable(cell.dimension, cell.cost))


class DataSets:
    """Data sets of one shape, lowered at once. `checked` is the first one's. The `reported` values are computed too."""

    def __init__(
        self,
        checked: CheckedModel,
        hypotheses: Sequence[Hypothesis],
        data: Batch,
        count: int,
        reported: Collection[str] = (),
    ) -> None:
        self.hypotheses, self.values = {each.name: each for each in hypotheses}, checked.values
        self.count = count
        differing, batch = derived_from(checked, data), batch_of(self.values) | data
        used = {
            name
            for model in (hypothesis.model for hypothesis in hypotheses)
            for entry in (*model.definitions.values(), *model.likelihoods.values())
            for expr in entry.expressions
            for name in names_outside(expr)
        } | {*hypotheses[0].model.likelihoods, *reported}
        for name, expr in reversed(checked.derived.items()):
            used |= set(names_outside(expr)) if name in used else set()
        for name, expr in checked.derived.items():
            if name in differing & used:
                batch[name] = evaluate(expr, batch)
        sets = {name: batch[name] for name in differing & used}
        self.reported = {name: np.broadcast_to(batch[name], self.count) for name in reported}
        # A prior may read the number of rows, which does not differ within these data sets but may between blocks.
        self.prior = (
            repr([each.pins for each in hypotheses]),
            *(
                (name, self.values[name].shape, None if name in differing else self.values[name].tobytes())
                for name in names_in(*(expr for each in hypotheses for expr in _of_the_prior(each)))
                if name in self.values
            ),
        )
        self.usable = np.ones(self.count, dtype=bool)
        for name, value in sets.items():
            dists = [h.model.likelihoods[name] for h in hypotheses if name in h.model.likelihoods]
            fine = np.isfinite(value) & ((value == np.rint(value)) | (not any(family_of(d).discrete for d in dists)))
            self.usable &= fine.reshape(-1, value.shape[-1]).all(axis=0)
        self.sets = {name: np.where(self.usable, value, value[..., :1]) for name, value in sets.items()}
        with np.errstate(all="ignore"):
            self.cells = lower(hypotheses, self.values, REFERENCE_FORM, sets=self.sets)

    @property
    def kind(self) -> object:
        """Those of one kind can be integrated together. Collapsing gives data of any length the same."""

        def form_of(cell: Cell, entry: Input) -> object:
            value = cell.sets[entry.name][..., 0] if entry.name in cell.sets else cell.inputs[entry.name]
            return value.shape, None if entry.kind in ("real", "whole") else value.tobytes()

        return self.prior, *(
            (name, cell.program, cell.dimension, *(form_of(cell, entry) for entry in cell.program.inputs))
            for name, cells in self.cells.items()
            for cell in cells
        )

    def agree_as_written(self, name: str, index: int, points: Array, density: Array) -> Array:
        """Whether each data set's lowered density, at its own point, is that of the model as written."""
        cell = self.cells[name][index]
        batch = constrain(cell, points, inputs=cell.sets)[0]
        own, written = side_by_side(cell, self.hypotheses[name], self.values, batch, density, self.sets)
        with np.errstate(invalid="ignore"):
            gaps = np.abs(own - written.total)
            return (gaps <= written.limit) & (gaps + written.error < _MOST_ROUNDING)


def _joined(cells: Sequence[Cell], counts: Sequence[int]) -> Cell:
    def by_set(cell: Cell, name: str, count: int) -> Array:
        value = cell.sets[name] if name in cell.sets else cell.inputs[name][..., None] * 1.0
        return np.broadcast_to(value, (*value.shape[:-1], count))

    first = cells[0]
    differing = (
        name
        for name, value in first.inputs.items()
        if any(name in cell.sets or not np.array_equal(cell.inputs[name], value) for cell in cells)
    )
    pairs = list(zip(cells, counts, strict=True))
    return replace(
        first, sets={name: np.concatenate([by_set(cell, name, n) for cell, n in pairs], axis=-1) for name in differing}
    )


class BatchedQuadrature:
    """The `blocks` are of one kind, and `inquiry` is that of their first data set."""

    def __init__(self, inquiry: Inquiry, blocks: Sequence[DataSets]) -> None:
        self.inquiry, self.blocks = inquiry, blocks
        self.usable = np.concatenate([block.usable for block in blocks])
        self.count, counts = len(self.usable), [block.count for block in blocks]
        self.cells = {
            name: [_joined(cells, counts) for cells in zip(*(block.cells[name] for block in blocks), strict=True)]
            for name in blocks[0].cells
        }

    def evidence(self, problem: Problem) -> tuple[Array, Array, str]:
        """Log evidences, NaN where there is none; their errors; and the method."""
        (values, errors, method), mass = self.integrals(problem), problem.log_mass
        return values - mass.value, np.hypot(errors, mass.error), method

    def integrals(self, problem: Problem) -> tuple[Array, Array, str]:
        """The same, not yet divided by a region's prior mass."""
        first, nothing = Quadrature().fit(problem), np.full(self.count, np.nan)
        if not (first and first.cells and first.integral.reliable and problem.log_mass.reliable):
            return nothing, nothing, ""
        parts = [self._cell(part, self.cells[problem.name][part.index]) for part in problem.parts(REFERENCE_FORM)]
        values, errors = np.array(parts).transpose(1, 0, 2)
        with np.errstate(invalid="ignore"):
            summed = np.where(self.usable, np.logaddexp.reduce(values, axis=0), np.nan)
            error = (np.exp(values - summed) * errors).sum(axis=0)
            if abs(summed[0] - first.integral.value) > 2 * (error[0] + first.integral.error) + 1e-9:
                return nothing, nothing, ""
        return np.where(np.isfinite(summed), summed, np.nan), error, first.method

    def _cell(self, part: Part, cell: Cell) -> tuple[Array, Array]:
        """`part` is the first data set's, and `cell` has them all."""
        hypothesis = part.problem.hypothesis
        densities, everyone = Interpreter(cell).by_set, np.arange(self.count)
        if cell.states is not None:
            states = np.tile(cell.states, (self.count, 1))
            logs = densities(states, np.repeat(everyone, len(cell.states))).reshape(self.count, -1)
            as_written = self._as_written(part, cell, cell.states[logs.argmax(axis=1)])
            return np.where(as_written, np.logaddexp.reduce(logs, axis=1), np.nan), np.zeros(self.count)
        found = part.survey
        if not found.has_peak or mass_out_of_reach(found) > 1e-9:
            return np.full(self.count, np.nan), np.full(self.count, np.nan)
        mode = found.modes[0]
        peaks = climb(
            densities, everyone, np.tile(mode.point, (self.count, 1)), np.tile(mode.factor, (self.count, 1, 1))
        )
        sound = self.usable & peaks.settled & self._as_written(part, cell, peaks.points + peaks.frames.sum(axis=2))
        sound[
            with_more_modes(cell, peaks, np.flatnonzero(sound), invites_modes(hypothesis) or len(found.modes) > 1)
        ] = False
        return integrate_together(
            densities, peaks, np.flatnonzero(sound), min(self.inquiry.study.precision, 1e-3) * 0.7
        )

    def _as_written(self, part: Part, cell: Cell, points: Array) -> Array:
        density = Interpreter(cell).by_set(points, np.arange(self.count), jacobian=False)
        ends = np.cumsum([0, *(block.count for block in self.blocks)])
        return np.concatenate(
            [
                block.agree_as_written(part.problem.name, part.index, points[start:end], density[start:end])
                for block, start, end in zip(self.blocks, ends, ends[1:], strict=False)
            ]
        )
