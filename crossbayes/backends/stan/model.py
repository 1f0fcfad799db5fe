"""A compiled Stan program, bound to a cell."""

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.backends.protocol import Notify
from crossbayes.backends.stan.building import built
from crossbayes.backends.stan.library import Library
from crossbayes.backends.stan.sampling import Sampler
from crossbayes.backends.stan.source import parameter_name, stan_data, stan_source
from crossbayes.models.ir.program import Cell


class StanModel:
    def __init__(self, cell: Cell, source: str, notify: Notify) -> None:
        self.cell, self.notify, self.data = cell, notify, stan_data(cell)
        self.library = library = Library(built(source, notify), self.data)
        self.evaluate, self.gradient, self.density = library.evaluate, library.gradient, library.density
        self.parameters = [parameter_name(draw) for draw in cell.program.draws]
        self.sample = Sampler(library, self.data, self.parameters).sample

    def values(self, points: Array) -> Batch:
        return dict(zip(self.cell.layout, self.library.constrain(points, self.parameters).values(), strict=True))

    def terms(self, points: Array) -> dict[str, Array]:
        weighted, steps = (
            built(stan_source(self.cell.program, weighted=True), self.notify),
            self.cell.program.scored_steps,
        )
        return {
            step.name: Library(weighted, self.data | {"Weight": weights}).density(points)
            for step, weights in zip(steps, np.eye(len(steps), dtype=int), strict=True)
        }
