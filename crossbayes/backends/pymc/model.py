"""A compiled PyMC model, bound to a cell."""

import math
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.backends import printing
from crossbayes.backends.cache import code_in, name_for
from crossbayes.backends.protocol import COMPILING, WORTH_A_FUNCTION, Chains, Notify, Settings, Start, rejecting
from crossbayes.backends.pymc.kernel import Code, Kernel
from crossbayes.backends.pymc.machine_code import kept
from crossbayes.backends.versions import versions
from crossbayes.errors import BackendError
from crossbayes.models.ir.program import Cell

if TYPE_CHECKING:
    from crossbayes.backends.pymc.graphs import Purpose

type ChainsOf = Callable[[Kernel, Settings, Start], Chains]

sys.setrecursionlimit(50_000)  # PyTensor follows a graph to its full depth


@cache
def _toolchain() -> object:
    """All that shapes the graph, besides the model's source."""
    flags = re.sub(r"base_compiledir=('[^']*'|[^,]*)", "", os.environ["PYTENSOR_FLAGS"])
    ours = (Path(__file__).with_name(name) for name in ("graphs.py", "linking.py", "kernel.py"))
    return name_for((versions(("pymc", "pytensor")), flags, code_in(printing.__file__, *ours)))


class PyMCModel:
    """One function gives the gradient, the density and the values, since each takes seconds to compile."""

    def __init__(self, cell: Cell, source: str, notify: Notify, chains_of: ChainsOf) -> None:
        self.cell, self.source, self.notify, self.chains_of = cell, source, notify, chains_of
        # pm.Data keeps whole numbers in 32 bits, and a larger one would wrap around.
        if any(
            entry.kind == "whole" and cell.inputs[entry.name].max(initial=0) >= 2**31 for entry in cell.program.inputs
        ):
            raise BackendError("PyMC's integers end at 2,147,483,647, and a count is larger.", "Leave PyMC out.")
        starts = np.array([*(part.start for part in cell.layout.values()), cell.dimension])
        self.arguments = (starts, *cell.inputs.values())
        self.kernels: dict[Purpose, Kernel] = {}
        self.scoring: Purpose = "density" if cell.cost > WORTH_A_FUNCTION or cell.states is not None else "gradient"

    def _kernel(self, purpose: Purpose) -> Kernel:
        def compile_here() -> Code:
            self.notify(COMPILING)
            from crossbayes.backends.pymc.graphs import compiled

            return compiled(self.source, self.cell, purpose)

        if purpose not in self.kernels:
            kinds = [(name, value.dtype.name, value.ndim) for name, value in self.cell.inputs.items()]
            code = kept((self.source, purpose, kinds, _toolchain()), compile_here)
            self.kernels[purpose] = Kernel(code, self.arguments)
        return self.kernels[purpose]

    def evaluate(self, points: Array) -> Array:
        return self._kernel(self.scoring).rows(points)[0]

    def terms(self, points: Array) -> dict[str, Array]:
        names = [step.name for step in self.cell.program.scored_steps]
        return dict(zip(names, self._kernel("terms").rows(points, len(names))[2].T, strict=True))

    def density(self, points: Array) -> Array:
        return rejecting(self._kernel(self.scoring).rows(points, 1)[2][:, 0])

    def values(self, points: Array) -> Batch:
        shapes = {draw.name: self.cell.dims_of(draw) for draw in self.cell.program.draws}
        ends = np.cumsum([1, *map(math.prod, shapes.values())]).tolist()
        columns = self._kernel(self.scoring).rows(points, ends[-1])[2].T
        return {
            name: np.ascontiguousarray(columns[start:end]).reshape(*shape, len(points))
            for (name, shape), start, end in zip(shapes.items(), ends, ends[1:], strict=False)
        }

    def gradient(self, points: Array) -> tuple[Array, Array]:
        return self._kernel("gradient").gradient(points)

    def sample(self, settings: Settings, start: Start) -> Chains:
        return self.chains_of(self._kernel("gradient"), settings, start)
