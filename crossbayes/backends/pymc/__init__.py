"""PyMC, with its own NUTS."""

import os
import shlex
import sys
from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec

from crossbayes.backends.cache import PIECES, name_for, programs_root
from crossbayes.backends.protocol import Model, Notify
from crossbayes.backends.pymc.source import pymc_source
from crossbayes.errors import BackendError
from crossbayes.models.ir.program import Cell, Program


def _pytensor_version() -> str | None:
    return version("pytensor") if find_spec("pytensor") else None


class PyMC:
    packages: tuple[str, ...] = ("pymc", "pytensor", "numba")
    suffix = ".py"

    def environment(self) -> Mapping[str, str]:
        # PyTensor's keys for its machine code leave out its own version.
        folder = programs_root() / PIECES / name_for((_pytensor_version(), sys.version))
        ours = f"linker=numba,cxx=,base_compiledir={shlex.quote(str(folder))}"
        # The last setting of a flag wins, so a user may choose another linker but not another precision.
        flags = f"{ours},{os.environ.get('PYTENSOR_FLAGS', '')},floatX=float64"
        return {"PYTENSOR_FLAGS": flags, "NUMBA_CACHE_DIR": str(folder / "numba-library")}

    def source(self, program: Program) -> str:
        return pymc_source(program)

    def inputs(self, cell: Cell) -> Mapping[str, object]:
        return cell.inputs

    def load(self, notify: Notify) -> str:
        from crossbayes.backends.pymc.model import LINKER

        return f"PyTensor's linker is {LINKER}"

    def bind(self, cell: Cell, notify: Notify) -> Model:
        from crossbayes.backends.pymc.model import PyMCModel

        return PyMCModel(cell, self.source(cell.program), notify)


class Nutpie(PyMC):
    packages = (*PyMC.packages, "nutpie")

    def load(self, notify: Notify) -> str:
        if find_spec("nutpie") is None:
            raise BackendError("nutpie is not installed.", 'In a clone of crossbayes, run: pip install ".[nutpie]"')
        from crossbayes.backends.pymc import nutpie  # noqa: F401  (loading nutpie is the point)

        return "PyMC's density, nutpie's sampler"

    def bind(self, cell: Cell, notify: Notify) -> Model:
        from crossbayes.backends.pymc.nutpie import NutpieModel

        return NutpieModel(cell, self.source(cell.program), notify)
