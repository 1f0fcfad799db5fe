"""Stan, through cmdstanpy and CmdStan."""

from collections.abc import Mapping

from crossbayes.backends.protocol import Model, Notify
from crossbayes.backends.stan.source import stan_data, stan_source
from crossbayes.models.ir.program import Cell, Program


class Stan:
    packages: tuple[str, ...] = ("cmdstanpy",)
    suffix = ".stan"

    def environment(self) -> Mapping[str, str]:
        # glibc would hand each gradient's memory back to the system, which at 100,000 rows is nine tenths of the time.
        return {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**30)}

    def source(self, program: Program) -> str:
        return stan_source(program)

    def inputs(self, cell: Cell) -> Mapping[str, object]:
        return stan_data(cell)

    def load(self, notify: Notify) -> str:
        from crossbayes.backends.stan import model, toolchain  # noqa: F401  (loading cmdstanpy is the point)

        return toolchain.describe()

    def bind(self, cell: Cell, notify: Notify) -> Model:
        from crossbayes.backends.stan.model import StanModel

        return StanModel(cell, self.source(cell.program), notify)
