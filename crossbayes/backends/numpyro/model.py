"""A NumPyro model, compiled by XLA for one set of shapes and bound to a cell."""

import os
import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable

from crossbayes.backends import printing
from crossbayes.backends.cache import cached, code_in, processor
from crossbayes.backends.numpyro.batched import BatchedModel
from crossbayes.backends.numpyro.padding import padded
from crossbayes.backends.protocol import (
    COMPILING,
    Notify,
)
from crossbayes.backends.versions import versions
from crossbayes.models.ir.program import Cell, Classes
from crossbayes.models.language.expressions import names_in

_loaded: dict[str, Any] = {}


def describe() -> str:
    return f"{jax.devices()[0].device_kind}, {jax.numpy.zeros(()).dtype}"


@cache
def _toolchain() -> object:
    """Machine code is valid only for these versions and settings, this way of tracing and this kind of processor."""
    ours = code_in(
        __file__,
        printing.__file__,
        *(Path(__file__).with_name(name) for name in ("batched.py", "tracing.py", "blackjax.py", "padding.py")),
    )
    settings = sorted((name, value) for name, value in os.environ.items() if name.startswith(("XLA_", "JAX_")))
    return versions(("numpyro", "jax", "jaxlib", "blackjax")), settings, ours, processor(), describe()


class NumPyroModel(BatchedModel):
    def __init__(self, cell: Cell, source: str, notify: Notify, nuts: str) -> None:
        self.cell, self.source, self.notify = cell, source, notify
        summed = (step.size for step in cell.program.steps if isinstance(step, Classes))
        sizes = names_in(*summed, *(size for draw in cell.program.draws for size in draw.sizes))
        self.sizes = {name: int(cell.inputs[name]) for name in sizes}
        inputs = {name: value for name, value in padded(cell).items() if name not in self.sizes}
        super().__init__(cell.cost, jax.device_put(inputs), nuts)
        self.layout = {name: (part.start, part.stop) for name, part in cell.layout.items()}

    def _compiled(self, job: object, build: Callable[[Any], Callable[..., Any]], *example: Any) -> Any:
        """JAX's own persistent cache would still import NumPyro and trace the model in every run."""
        shapes = jax.tree.map(lambda x: (np.shape(x), str(x.dtype)), (example, self.inputs))
        key = repr((job, self.source, self.sizes, self.layout, shapes))

        def compile_into(folder: Path) -> None:
            from crossbayes.backends.numpyro import tracing

            self.notify(COMPILING)
            function = build(tracing.scorer(self.source, self.layout, self.sizes))
            _loaded[key] = jax.jit(function).lower(*example, self.inputs).compile()
            (folder / "executable").write_bytes(pickle.dumps(serialize_executable.serialize(_loaded[key])))

        if key not in _loaded:
            entry = cached("numpyro", (key, _toolchain()), compile_into)
        if key not in _loaded:
            _register_lapack()
            _loaded[key] = serialize_executable.deserialize_and_load(
                *pickle.loads((entry.folder / "executable").read_bytes())
            )
        return _loaded[key]


def _register_lapack() -> None:
    """Tracing does this as a side effect. Without it, loaded code that calls LAPACK crashes the process."""
    from jaxlib.cpu import _lapack

    _lapack.initialize()
