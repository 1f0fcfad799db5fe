"""Writes the simulated data. They are drawn again from their seeds, so that no worker has to send them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.arrays import chunk_length
from crossbayes.errors import StudyError
from crossbayes.models import limits
from crossbayes.runners.simulation.design import Experiment


def _numbers_in_one(experiment: Experiment, n: int | None) -> int:
    source = experiment.source(n)
    return sum(source.values[name].size for name in source.simulated)


def check_size(experiment: Experiment) -> None:
    if (
        sum(_numbers_in_one(experiment, n) for n in experiment.sizes) * experiment.design.datasets
        > limits.VALUE_ELEMENTS
    ):
        cause = f"The simulated data would have more than {limits.VALUE_ELEMENTS:,} values."
        raise StudyError(cause, "Save fewer data sets. The first ones are the same whatever their number.")


def write_data(experiment: Experiment, stopped_at: Sequence[int | None], path: Path) -> None:
    """A row for each value, under the number of its data set. A sequential one has the data on which it stopped."""
    import pyarrow.csv

    types = {"dataset": "int64", "variable": "string", "row": "int64", "value": "float64"}
    schema = pyarrow.schema(types.items())
    with pyarrow.csv.CSVWriter(path, schema) as writer:
        for columns in _parts(experiment, np.array(stopped_at)):
            writer.write_table(pyarrow.table(columns, schema=schema))


def _parts(experiment: Experiment, stopped_at: Any) -> Iterator[list[Any]]:
    import pyarrow

    count = experiment.design.datasets
    for run, last in enumerate(experiment.sizes):
        step = chunk_length(_numbers_in_one(experiment, last))
        for start in range(0, count, step):
            sets = range(start, min(start + step, count))
            for n, data in experiment.stages(last, sets):
                own = np.flatnonzero(stopped_at[sets] == n) if experiment.design.sequential else np.arange(len(sets))
                for name, value in data.items():
                    rows = value.reshape(-1, len(sets)).T[own]
                    numbers, places = np.indices(rows.shape).reshape(2, -1)
                    yield [
                        run * count + start + own[numbers] + 1,
                        pyarrow.repeat(name, rows.size),
                        places + 1,
                        rows.ravel(),
                    ]
