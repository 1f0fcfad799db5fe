"""The study at each prefix of its rows, with everything under `prepared` computed afresh."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from crossbayes.backends.protocol import Model
from crossbayes.errors import StudyError
from crossbayes.inference.estimators.bridge import Sampler
from crossbayes.inference.problem import Form, Plan
from crossbayes.models import limits
from crossbayes.models.checker.check import check_model
from crossbayes.models.ir.model import Array
from crossbayes.models.ir.program import Cell
from crossbayes.models.language.labels import Labels, factorise
from crossbayes.runners.analyses.curves import Point
from crossbayes.studies.load import Study
from crossbayes.studies.resize import length_of, row_groups, rows_of

_USUAL_POINTS = 100
_FEWEST_ROWS = 3  # in each group; with fewer, many posteriors are barely proper
_COLLAPSED_FROM_ROWS = 2000  # below this one program serves every prefix


def arrivals(study: Study) -> dict[str, NDArray[np.intp]]:
    """For each variable, the row at which each value arrives: the table's order, or else the groups in step."""
    groups, stated = row_groups(study), study.analyses.sequential.arrival if study.analyses.sequential else {}
    if not groups:
        raise StudyError(
            "A sequential analysis needs rows of observations, and this study has only totals.", "Give the raw data."
        )
    if unknown := sorted(stated.keys() - {name for group in groups for name in group}):
        raise StudyError(f"{unknown[0]} has an arrival, but it is not a variable with rows.", "Check its name.")
    lengths = [length_of(study.data.values[group[0]]) for group in groups]
    times: list[Array] = []
    for group, length in zip(groups, lengths, strict=True):
        own = next((np.array(stated[name]) for name in group if name in stated), None)
        if own is not None and len(own) != length:
            raise StudyError(
                f"The arrival of {group[0]} has {len(own)} rows, not {length}.", "Give one for each value."
            )
        from_table = [study.data.positions[name] for name in group if name in study.data.positions]
        in_step = (np.arange(length) + 1) / length + 1e-9 * len(times)
        times.append(own if own is not None else np.max(from_table, axis=0) if from_table else in_step)
    ranks = np.unique(np.concatenate(times), return_inverse=True)[1] + 1
    return {
        name: own for group, own in zip(groups, np.split(ranks, np.cumsum(lengths)[:-1]), strict=True) for name in group
    }


def sequential_points(study: Study, skipped: list[str]) -> Iterator[Point]:
    """A prefix that has no answer, as with too few rows, is left out and its reason added to `skipped`."""
    assert study.analyses.sequential is not None
    arrival, data = arrivals(study), dict(study.data.values)
    columns = {
        p.shape.column for h in study.checked.hypotheses for p in h.model.parameters.values()
    } - study.data.numeric
    # A group that has not yet arrived keeps its label, so that hypotheses can name it.
    data |= {
        name: factorise(value) for name, value in data.items() if name in columns and not isinstance(value, Labels)
    }
    last, asked = max(int(rows.max()) for rows in arrival.values()), study.analyses.sequential
    step = max(asked.step or math.ceil(last / _USUAL_POINTS), math.ceil(last / limits.ANALYSIS_POINTS))
    enough = max(int(np.sort(own)[:_FEWEST_ROWS][-1]) for own in arrival.values())
    for rows in [*range(asked.start or math.ceil(enough / step) * step, last, step), last]:
        prefix = data | {name: rows_of(data[name], own <= rows) for name, own in arrival.items()}
        try:
            if empty := [name for name in arrival if not length_of(prefix[name])]:
                raise StudyError(f"{empty[0]} has no rows yet.")
            yield {"rows": rows}, replace(study, checked=check_model(study.source.written, prefix))
        except StudyError as error:
            skipped.append(f"at {rows} rows: {error.cause}")


def growing(study: Study, sampler: Sampler | None) -> tuple[Form, Sampler | None]:
    """A form, and a sampler that tells its backend how long each input will become."""
    rows = max(len(own) for own in arrivals(study).values())
    form = Form() if rows >= _COLLAPSED_FROM_ROWS else Form(collapse_from=None)
    if sampler is None:
        return form, None
    whole = Plan(study, form)
    forms = (form, Form(True, form.collapse_from))
    final = {
        cell.program: cell for each in forms for hypothesis in whole.listed for cell in whole.cells(hypothesis, each)
    }
    lengths = {len(own) for own in arrivals(study).values()}

    def bind(cell: Cell) -> Model:
        inputs = final[cell.program].inputs if cell.program in final else {}
        rowwise = {name: len(value) for name, value in inputs.items() if value.ndim and len(value) in lengths}
        return sampler.bind(
            replace(cell, capacity={name: rows for name, rows in rowwise.items() if 0 < len(cell.inputs[name]) <= rows})
        )

    return form, replace(sampler, bind=bind)
