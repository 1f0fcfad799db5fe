"""A NumPyro model, compiled by XLA for one set of shapes and bound to a cell."""

import os
import pickle
import time
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable

from crossbayes.arrays import Array, Batch
from crossbayes.backends import printing
from crossbayes.backends.cache import cached, code_in, processor
from crossbayes.backends.numpyro.padding import padded
from crossbayes.backends.protocol import (
    COMPILING,
    Chains,
    Notify,
    Settings,
    Start,
    batch_size,
    batches,
    phases,
    rejecting,
)
from crossbayes.models.ir.program import Cell
from crossbayes.models.language.expressions import Name

_MOST_DENSE = 12  # dimensions; the first windows of the warm-up hold too few draws for more
_BLOCK = 1000  # draws
_WORTH_A_FUNCTION = 10_000  # the cost above which it pays to compile the values without the density
_loaded: dict[str, Any] = {}


def describe() -> str:
    return f"{jax.devices()[0].device_kind}, {jax.numpy.zeros(()).dtype}"


@cache
def _toolchain() -> object:
    """Machine code is valid only for these versions and settings, this way of tracing and this kind of processor."""
    ours = code_in(
        __file__, printing.__file__, *(Path(__file__).with_name(name) for name in ("tracing.py", "padding.py"))
    )
    settings = sorted((name, value) for name, value in os.environ.items() if name.startswith(("XLA_", "JAX_")))
    return [version(package) for package in ("numpyro", "jax", "jaxlib")], settings, ours, processor(), describe()


class NumPyroModel:
    def __init__(self, cell: Cell, source: str, notify: Notify) -> None:
        self.cell, self.source, self.notify = cell, source, notify
        self.sizes = {draw.size.id: cell.size_of(draw) for draw in cell.program.draws if isinstance(draw.size, Name)}
        self.inputs = jax.device_put({name: value for name, value in padded(cell).items() if name not in self.sizes})
        self.layout = {name: (part.start, part.stop) for name, part in cell.layout.items()}

    def _compiled(self, job: object, build: Callable[[Any, Any], Callable[..., Any]], *example: Any) -> Any:
        """JAX's own persistent cache would still import NumPyro and trace the model in every run."""
        shapes = jax.tree.map(lambda x: (np.shape(x), str(x.dtype)), (example, self.inputs))
        key = repr((job, self.source, self.sizes, self.layout, shapes))

        def compile_into(folder: Path) -> None:
            from crossbayes.backends.numpyro import tracing

            self.notify(COMPILING)
            function = build(tracing, tracing.scorer(self.source, self.layout, self.sizes))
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

    def _batched(self, job: str, build: Callable[[Any], Callable[..., Any]], points: Array, keep: slice) -> Any:
        size = batch_size(self.cell, 2048)
        blank = np.zeros((size, points.shape[1]))
        function = self._compiled(job, lambda _, score: jax.vmap(build(score), (0, None)), blank)
        parts = []
        for batch in batches(points, size):
            padded = batch if len(batch) == size else np.concatenate([batch, blank[len(batch) :]])
            parts.append(jax.device_get(function(padded, self.inputs)[keep]))
        return jax.tree.map(lambda *each: np.concatenate(each)[: len(points)], *parts)

    def _scored(self, points: Array, output: int) -> Any:
        return self._batched("score", lambda score: score, points, slice(output, output + 1))[0]

    def evaluate(self, points: Array) -> Array:
        return rejecting(self._scored(points, 0))

    def terms(self, points: Array) -> dict[str, Array]:
        return self._scored(points, 1)

    def density(self, points: Array) -> Array:
        return rejecting(np.sum(list(self.terms(points).values()), axis=0))

    def values(self, points: Array) -> Batch:
        def alone(score: Any) -> Callable[..., Any]:
            return lambda point, inputs: score(point, inputs)[2:]

        costly = self.cell.cost > _WORTH_A_FUNCTION
        values = self._batched("values", alone, points, slice(None))[0] if costly else self._scored(points, 2)
        return {name: np.moveaxis(value, 0, -1) for name, value in values.items()}

    def gradient(self, points: Array) -> tuple[Array, Array]:
        def with_gradient(score: Any) -> Callable[..., Any]:
            return jax.value_and_grad(lambda point, inputs: score(point, inputs)[0])

        log_density, gradient = self._batched("gradient", with_gradient, points, slice(None))
        return rejecting(log_density), gradient

    def sample(self, settings: Settings, start: Start) -> Chains:
        dimension, informed = self.cell.dimension, start.covariance is not None
        covariance = np.eye(dimension) if start.covariance is None else start.covariance
        dense = informed and 1 < dimension <= _MOST_DENSE
        metric = covariance if dense else np.diag(covariance)
        seeds = np.random.SeedSequence(settings.seed).generate_state(settings.chains)
        target, step_size = np.float64(settings.target_accept), np.float64(1)
        job, end = (dense, informed, settings.tune, _BLOCK), settings.tune + settings.draws
        example = (seeds[0], np.int64(0), np.int64(0), (start.points[0], metric, step_size), target)
        run = self._compiled(job, lambda tracing, score: tracing.sampler(score, *job), *example)

        def stretch(seed: Any, first: int, last: int, chain: Any) -> Any:
            """device_get waits for the work, which JAX only queues."""
            return jax.device_get(run(seed, np.int64(first), np.int64(last), chain, target, self.inputs))

        began = time.perf_counter()
        warmed = [
            stretch(seed, 0, settings.tune, (point, metric, step_size))[0]
            for seed, point in zip(seeds, start.points, strict=True)
        ]
        warm_up, chains = time.perf_counter() - began, []
        for seed, chain in zip(seeds, warmed, strict=True):
            blocks = []
            for first in range(settings.tune, end, _BLOCK):
                chain, block = stretch(seed, first, min(first + _BLOCK, end), chain)
                blocks.append(block)
            chains.append([np.concatenate(part)[: settings.draws] for part in zip(*blocks, strict=True)])
        points, diverging, steps, energy = (np.stack(part) for part in zip(*chains, strict=True))
        return Chains(points, diverging, steps, energy, phases(began, warm_up))


def _register_lapack() -> None:
    """Tracing does this as a side effect. Without it, loaded code that calls LAPACK crashes the process."""
    from jaxlib.cpu import _lapack

    _lapack.initialize()
