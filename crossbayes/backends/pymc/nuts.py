"""PyMC's own NUTS, which steps in Python, on a compiled density."""

import time
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import DictToArrayBijection
from pymc.step_methods.hmc import quadpotential

from crossbayes.arrays import Array
from crossbayes.backends.protocol import Chains, Settings, Start, is_correlated, phases
from crossbayes.backends.pymc.kernel import Kernel
from crossbayes.errors import BackendError

type WithGradient = Callable[[Array], tuple[Any, Array]]


def chains_of(kernel: Kernel, settings: Settings, start: Start) -> Chains:
    density = _at_one_point(kernel, start.points.shape[1])
    began = time.perf_counter()
    generators = np.random.default_rng(settings.seed).spawn(settings.chains)
    try:
        chains = [
            _chain(density, settings, first, start, rng) for first, rng in zip(start.points, generators, strict=True)
        ]
    except (pm.exceptions.SamplingError, ValueError) as error:
        raise BackendError(f"PyMC could not sample: {error}") from None
    points, diverging, steps, energy, warm_up = (np.array(part) for part in zip(*chains, strict=True))
    return Chains(points, diverging, steps.astype(np.int64), energy, phases(began, warm_up.sum()))


def _at_one_point(kernel: Kernel, dimension: int) -> WithGradient:
    """The addresses are looked up once, since that takes longer than a small density."""
    point, gradient, log_density = np.empty(dimension), np.empty(dimension), np.empty(1)
    addresses = [each.ctypes.data for each in (point, gradient, log_density, kernel.for_one_point)]

    def density(at: Array) -> tuple[Any, Array]:
        point[:], log_density[0] = at, -np.inf
        kernel.function(dimension, *addresses)
        return log_density[0], gradient.copy()

    return density


def _chain(
    density: WithGradient, settings: Settings, first: Array, start: Start, rng: np.random.Generator
) -> tuple[Any, ...]:
    """Steps pm.NUTS by hand. pm.sample would compile again for each call, and record what we do not need."""
    point, began = {"point": first}, time.perf_counter()
    with pm.Model() as holder:
        pm.Flat("point", shape=len(first))
    function = SimpleNamespace(_pytensor_function=density, _raveled_inputs=True, _extra_vars_shared={}, dtype="float64")
    nuts = pm.NUTS(
        model=holder,
        logp_dlogp_func=function,
        initial_point=point,
        potential=_potential(start, rng),
        target_accept=settings.target_accept,
        rng=rng,
    )
    position, kept = DictToArrayBijection.map(point), []
    for iteration in range(-settings.tune, settings.draws):
        if iteration == 0:
            nuts.stop_tuning()
            warm_up = time.perf_counter() - began
        position, (stats,) = nuts.astep(position)
        if iteration >= 0:
            kept.append((position.data, stats["diverging"], stats["tree_size"], float(stats["energy"])))
    return *zip(*kept, strict=True), warm_up


def _potential(start: Start, rng: np.random.Generator) -> Any:
    mean, generator = start.points.mean(axis=0), rng.spawn(1)[0]
    if is_correlated(start.covariance):
        with warnings.catch_warnings(action="ignore"):  # that the class is experimental
            return quadpotential.QuadPotentialFullAdapt(
                len(mean), mean, start.covariance, 10, update_window=20, rng=generator
            )
    variance = np.ones(len(mean)) if start.covariance is None else np.diag(start.covariance)
    return quadpotential.QuadPotentialDiagAdapt(len(mean), mean, variance, 10, rng=generator)
