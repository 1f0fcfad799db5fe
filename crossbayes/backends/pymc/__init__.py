"""PyMC, with its own NUTS."""

from collections.abc import Mapping

from crossbayes.backends.cache import cache_root
from crossbayes.backends.protocol import Model, Notify
from crossbayes.backends.pymc.source import pymc_source
from crossbayes.models.program import Cell, Program


class PyMC:
    packages: tuple[str, ...] = ("pymc", "pytensor", "numba")

    def environment(self) -> Mapping[str, str]:
        folder = cache_root() / "pytensor"
        flags = f"floatX=float64,linker=numba,cxx=,base_compiledir='{folder}'"
        return {"PYTENSOR_FLAGS": flags, "NUMBA_CACHE_DIR": str(folder / "numba-library")}

    def source(self, program: Program) -> str:
        return pymc_source(program)

    def load(self, notify: Notify) -> str:
        from crossbayes.backends.pymc import model  # noqa: F401  (loading PyMC is the point)

        return "compiles with Numba"

    def bind(self, cell: Cell, notify: Notify) -> Model:
        from crossbayes.backends.pymc.model import PyMCModel

        return PyMCModel(cell, self.source(cell.program), notify)
