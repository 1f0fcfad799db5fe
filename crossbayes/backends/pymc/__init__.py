"""PyMC, with nutpie's sampler or its own."""

import os
import re
import shlex
import sys
from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING

from crossbayes.backends.cache import PIECES, name_for, programs_root
from crossbayes.backends.protocol import Model, Notify
from crossbayes.backends.pymc.source import pymc_source
from crossbayes.models.ir.program import Cell, Program

if TYPE_CHECKING:
    from crossbayes.backends.pymc.model import ChainsOf


def _pytensor_version() -> str | None:
    return version("pytensor") if find_spec("pytensor") else None


class PyMC:
    packages: tuple[str, ...] = ("pymc", "pytensor", "numba", "nutpie")
    suffix, sampler = ".py", "nutpie's NUTS"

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

    def chains_of(self) -> ChainsOf:
        from crossbayes.backends.pymc.nutpie import chains_of

        return chains_of

    def load(self, notify: Notify) -> str:
        from crossbayes.backends.pymc import model  # noqa: F401  (loading Numba is the point)

        self.chains_of()
        linker = re.findall(r"\blinker\s*=\s*([^,]*)", os.environ["PYTENSOR_FLAGS"])[-1]
        return f"{self.sampler}; PyTensor's linker is {linker}"

    def bind(self, cell: Cell, notify: Notify) -> Model:
        from crossbayes.backends.pymc.model import PyMCModel

        return PyMCModel(cell, self.source(cell.program), notify, self.chains_of())


class PyMCWithItsOwnNUTS(PyMC):
    packages = ("pymc", "pytensor", "numba")
    sampler = "PyMC's own NUTS"

    def chains_of(self) -> ChainsOf:
        from crossbayes.backends.pymc.nuts import chains_of

        return chains_of
