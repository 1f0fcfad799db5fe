"""The protocol's methods, for any function from a point to its log density, its terms and its values."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from typing import Any

import jax
import numpy as np

from crossbayes.arrays import Array, Batch
from crossbayes.backends.protocol import (
    WORTH_A_FUNCTION,
    Chains,
    Settings,
    Start,
    batch_size,
    batches,
    phases,
    rejecting,
)

_MOST_DENSE = 12  # dimensions; the first windows of the warm-up hold too few draws for more
_BLOCK = 1000  # draws


class BatchedModel(ABC):
    """`nuts` names the module, beside this one, that has the sampler."""

    def __init__(self, cost: int, inputs: dict[str, Any], nuts: str = "tracing") -> None:
        self.cost, self.inputs, self.nuts = cost, inputs, nuts

    @abstractmethod
    def _compiled(self, job: object, build: Callable[[Any], Callable[..., Any]], *example: Any) -> Any:
        """What `build` makes of the scorer, for arguments like these and then the inputs."""

    def _batched(self, job: str, build: Callable[[Any], Callable[..., Any]], points: Array, keep: slice) -> Any:
        size = batch_size(self.cost, 2048)
        blank = np.zeros((size, points.shape[1]))
        function = self._compiled(job, lambda score: jax.vmap(build(score), (0, None)), blank)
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

        costly = self.cost > WORTH_A_FUNCTION
        values = self._batched("values", alone, points, slice(None))[0] if costly else self._scored(points, 2)
        return {name: np.moveaxis(value, 0, -1) for name, value in values.items()}

    def gradient(self, points: Array) -> tuple[Array, Array]:
        def with_gradient(score: Any) -> Callable[..., Any]:
            return jax.value_and_grad(lambda point, inputs: score(point, inputs)[0])

        log_density, gradient = self._batched("gradient", with_gradient, points, slice(None))
        return rejecting(log_density), gradient

    def sample(self, settings: Settings, start: Start) -> Chains:
        dimension, informed = start.points.shape[1], start.covariance is not None
        covariance = np.eye(dimension) if start.covariance is None else start.covariance
        dense = informed and 1 < dimension <= _MOST_DENSE
        metric = covariance if dense else np.diag(covariance)
        seeds = np.random.SeedSequence(settings.seed).generate_state(settings.chains)
        target, step_size = np.float64(settings.target_accept), np.float64(1)
        job, end = (dense, informed, settings.tune, _BLOCK), settings.tune + settings.draws
        example = (seeds[0], np.int64(0), np.int64(0), (start.points[0], metric, step_size), target)
        run = self._compiled(
            (self.nuts, job), lambda score: import_module(f"{__package__}.{self.nuts}").sampler(score, *job), *example
        )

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
