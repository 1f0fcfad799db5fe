"""The pipeline from hypotheses to cells. Hypotheses on the same model share one program."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from crossbayes.models.ir.finite_states import finite_elements, has_continuous, possible_values
from crossbayes.models.ir.model import Array, Deterministic, Hypothesis, Model, Parameter
from crossbayes.models.ir.program import Cell
from crossbayes.models.language.evaluate import Batch, batch_of, evaluate
from crossbayes.models.passes.assemble import Plan, assemble
from crossbayes.models.passes.collapse import collapse
from crossbayes.models.passes.finish import finish
from crossbayes.models.passes.logits import use_logits
from crossbayes.models.passes.noncentre import noncentre
from crossbayes.models.passes.restrict import Piece, element_name, pieces_of

COLLAPSE_FROM_ROWS = 100  # with fewer, a sampler gains nothing and the printed program reads better as written


def lower(
    hypotheses: Sequence[Hypothesis],
    values: Mapping[str, Array],
    *,
    noncentred: bool = False,
    collapse_from: int | None = COLLAPSE_FROM_ROWS,
    sets: Batch | None = None,
) -> dict[str, list[Cell]]:
    """Each hypothesis's cells. It has none if the region is empty, or if the data rule all of it out.

    `sets` has the values that differ between many data sets, of which `values` is the first. They may not be read by a
    prior, a pin or a bound.
    """
    groups: dict[object, list[tuple[Plan, Array | None]]] = {}
    for hypothesis in hypotheses:
        for plan, states in _plans(hypothesis, values):
            groups.setdefault(_what_shapes_the_program(plan), []).append((plan, states))
    cells: dict[str, list[Cell]] = {hypothesis.name: [] for hypothesis in hypotheses}
    for members in groups.values():
        model = members[0][0].hypothesis.model
        draft = use_logits(assemble(model, [plan for plan, _ in members], values))
        if noncentred:
            draft = noncentre(draft)
        draft = replace(draft, sets=dict(sets or {}))
        if collapse_from is not None:
            draft = collapse(draft, collapse_from)
        program, inputs, by_set = finish(draft, model.parameters, len(members))
        for (plan, states), own, differing in zip(members, inputs, by_set, strict=True):
            cell = Cell(program, own, states, plan.piece.leftover, plan.piece.walled, sets=differing)
            cells[plan.hypothesis.name].append(cell)
    return cells


def prior_of_event(hypothesis: Hypothesis) -> Hypothesis:
    """The hypothesis without likelihoods, and without the parameters on which its region does not depend."""
    model = hypothesis.model
    roots = [] if hypothesis.region is None else [hypothesis.region]
    kept = model.ancestors(roots)
    prior = Model({name: entry for name, entry in model.definitions.items() if name in kept}, {})
    pins = {name: pinned for name, pinned in hypothesis.pins.items() if name in kept}
    return Hypothesis(hypothesis.name, hypothesis.text, hypothesis.at, prior, pins, hypothesis.region)


def _what_shapes_the_program(plan: Plan) -> object:
    model, touched = plan.hypothesis.model, plan.piece.uses | {name for name, _ in plan.piece.bounds}
    joint = [parameter for parameter in model.parameters.values() if parameter.family.multivariate]
    pins = tuple(tuple(plan.fixed.get(parameter.name, {}).items()) for parameter in joint)
    opened = tuple(
        any(name in touched for name in (p.name, *(element_name(p, i) for i in range(p.shape.size))))
        for p in joint
        if p.prior.family == "Dirichlet"
    )
    return tuple(model.definitions.values()), tuple(model.likelihoods.items()), pins, opened


def _coordinate(parameter: Parameter, value: Array | float, values: Mapping[str, Array]) -> Array:
    """What stands for a finite parameter's value in the program: for a Discrete prior, its position."""
    if parameter.prior.family != "Discrete":
        return np.asarray(value)
    states = possible_values(parameter, 0, values)
    order = np.argsort(states)
    return order[np.searchsorted(states, value, sorter=order)].astype(float)


def _plans(hypothesis: Hypothesis, values: Mapping[str, Array]) -> Iterator[tuple[Plan, Array | None]]:
    parameters, elements = hypothesis.model.parameters, finite_elements(hypothesis)
    pins = {
        name: {i: float(_coordinate(parameters[name], value, values)) for i, value in pinned.items()}
        for name, pinned in hypothesis.pins.items()
    }
    choices = [_weighted_values(parameter, i, hypothesis.model, values) for parameter, i in elements]
    table = np.array(list(product(*choices)))
    coordinates = table.copy()
    for column, (parameter, _) in enumerate(elements):
        coordinates[:, column] = _coordinate(parameter, table[:, column], values)
    if not has_continuous(hypothesis):
        inside = _states_inside(hypothesis, table, values)
        if inside.any():
            yield Plan(hypothesis, pins, Piece()), coordinates[inside]
        return
    for row, placed in zip(table.tolist(), coordinates.tolist(), strict=True):
        fixed = {name: dict(pinned) for name, pinned in pins.items()}
        for (parameter, i), coordinate in zip(elements, placed, strict=True):
            fixed.setdefault(parameter.name, {})[i] = coordinate
        state = {(parameter.name, i): value for (parameter, i), value in zip(elements, row, strict=True)}
        for piece in pieces_of(hypothesis, values, state):
            yield Plan(hypothesis, fixed, piece), None


def _weighted_values(parameter: Parameter, element: int, model: Model, values: Mapping[str, Array]) -> Array:
    """The possible values, less those to which the prior evidently gives no weight."""
    states = possible_values(parameter, element, values)
    if parameter.prior.family == "Discrete" and not model.ancestors(parameter.prior.args):
        return states[evaluate(parameter.prior.args[1], batch_of(values))[:, 0] > 0]
    return states


def _states_inside(hypothesis: Hypothesis, table: Array, values: Mapping[str, Array]) -> Array:
    if hypothesis.region is None:
        return np.ones(len(table), dtype=bool)
    batch, columns = batch_of(values), iter(table.T)
    for name, entry in hypothesis.model.definitions.items():
        if isinstance(entry, Deterministic):
            if name in hypothesis.model.ancestors([hypothesis.region]):
                batch[name] = evaluate(entry.expr, batch)
            continue
        pinned = hypothesis.pins.get(name, {})
        rows = [np.full(len(table), pinned[i]) if i in pinned else next(columns) for i in range(entry.shape.size)]
        batch[name] = np.array(rows).reshape(*entry.shape.dims, -1)
    return np.broadcast_to(evaluate(hypothesis.region, batch), len(table))
