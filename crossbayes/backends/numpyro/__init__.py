"""NumPyro, in double precision."""

import os
from collections.abc import Mapping
from importlib.util import find_spec

from crossbayes.backends.numpyro.source import numpyro_source
from crossbayes.backends.protocol import Model, Notify
from crossbayes.errors import BackendError
from crossbayes.models.ir.program import Cell, Program


class NumPyro:
    packages: tuple[str, ...] = ("numpyro", "jax", "jaxlib")
    suffix, nuts = ".py", "tracing"

    def environment(self) -> Mapping[str, str]:
        # On one core, YNNPACK's fused loops keep their scratch memory until a chain ends: 2 GB at 100,000 rows.
        ours = "--xla_cpu_multi_thread_eigen=false --xla_cpu_experimental_ynn_fusion_type="
        flags = f"{os.environ.get('XLA_FLAGS', '')} {ours}"
        return {"JAX_ENABLE_X64": "1", "JAX_PLATFORMS": "cpu", "XLA_FLAGS": flags.strip()}

    def source(self, program: Program) -> str:
        return numpyro_source(program)

    def inputs(self, cell: Cell) -> Mapping[str, object]:
        return cell.inputs

    def load(self, notify: Notify) -> str:
        from crossbayes.backends.numpyro.model import describe

        return describe()

    def bind(self, cell: Cell, notify: Notify) -> Model:
        from crossbayes.backends.numpyro.model import NumPyroModel

        return NumPyroModel(cell, self.source(cell.program), notify, self.nuts)


class BlackJAX(NumPyro):
    packages, nuts = (*NumPyro.packages, "blackjax"), "blackjax"

    def load(self, notify: Notify) -> str:
        if find_spec("blackjax") is None:
            cure = 'In a clone of crossbayes, run: pip install ".[blackjax]"'
            raise BackendError("BlackJAX is not installed.", cure)
        return f"BlackJAX's NUTS; {super().load(notify)}"


class NumPyroOnGPU(NumPyro):
    def environment(self) -> Mapping[str, str]:
        # JAX would otherwise claim three quarters of the card's memory at once.
        return {**super().environment(), "JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

    def load(self, notify: Notify) -> str:
        try:
            return super().load(notify)
        except RuntimeError, AssertionError:  # the second is JAX's answer where there is no card at all
            cure = 'It needs an NVIDIA card and pip install "jax[cuda13]". The backend numpyro runs on the CPU.'
            raise BackendError("JAX finds no GPU.", cure) from None
