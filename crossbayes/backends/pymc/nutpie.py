"""nutpie's NUTS, which `pm.sample` chooses too, on a compiled density. No Python runs between two gradients."""

import importlib.machinery
import importlib.util
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from arro3.core import list_flatten

from crossbayes.arrays import Array
from crossbayes.backends.cache import code_in
from crossbayes.backends.protocol import Chains, Settings, Start, is_correlated, phases
from crossbayes.backends.pymc.kernel import Code, Kernel
from crossbayes.backends.pymc.machine_code import code_of, kept
from crossbayes.errors import BackendError

_REALS = numba.types.CPointer(numba.float64)


def _extension() -> Any:
    """Without its package, which would import ArviZ, xarray and pandas."""
    package: Any = importlib.util.find_spec("nutpie")
    found: Any = importlib.machinery.PathFinder.find_spec("nutpie._lib", package.submodule_search_locations)
    found.loader.exec_module(module := importlib.util.module_from_spec(found))
    return module


_lib = _extension()


def _record(dimension: int, width: int, point: Any, recorded: Any, unused: Any) -> int:
    for i in range(dimension):
        recorded[i] = point[i]
    return 0


@cache
def _recorder() -> Code:
    signature = numba.int64(numba.uint64, numba.uint64, _REALS, _REALS, numba.types.voidptr)
    return kept(code_in(__file__), lambda: code_of(numba.njit(_record), signature))


def chains_of(kernel: Kernel, settings: Settings, start: Start) -> Chains:
    """nutpie takes no first metric. It does not time its warm-up either, so the time is split as the gradients are."""
    _recorder()  # compiles, which is not sampling time
    began, seeds = time.perf_counter(), np.random.SeedSequence(settings.seed).generate_state(settings.chains).tolist()
    with ThreadPoolExecutor(settings.cores) as threads:
        one = partial(_chain, kernel, settings, is_correlated(start.covariance))
        chains = [np.stack(part) for part in zip(*threads.map(one, start.points, seeds), strict=True)]
    points, diverging, steps, energy = (part[:, settings.tune :] for part in chains)
    warm_up = (time.perf_counter() - began) * (1 - steps.sum() / max(chains[2].sum(), 1))
    return Chains(np.ascontiguousarray(points), diverging, steps.astype(np.int64), energy, phases(began, warm_up))


def _chain(kernel: Kernel, settings: Settings, correlated: bool, first: Array, seed: int) -> tuple[Any, ...]:
    """A sampler of its own for each chain, since one cannot be told which first point is whose."""
    options = (_lib.PyNutsSettings.LowRank if correlated else _lib.PyNutsSettings.Diag)(seed)
    lengths = {"num_tune": settings.tune, "num_draws": settings.draws, "num_chains": 1}
    options.update(lengths | {"target_accept": settings.target_accept})
    size, sizes = len(first), dict[str, int]()
    model = _lib.PyMcModel(
        _lib.LogpFunc(kernel.code.address, kernel.for_one_point.ctypes.data, kernel),
        _lib.ExpandFunc(size, size, _recorder().address, 0, _recorder()),
        _lib.PyVariable.new_variables(["point"], ["float64"], [[size]], sizes, {}),
        size,
        sizes,
        {},
        lambda seed: np.array(first, dtype=float),
        None,
    )
    try:
        sampler = _lib.PySampler.from_pymc(
            options, 1, model, _lib.ProgressType.none(), None, 100, _lib.PyStorage.arrow()
        )
        sampler.wait(None)
        (draws,), (statistics,) = sampler.take_results().get_arrow_trace()
    except RuntimeError as error:
        raise BackendError(f"PyMC could not sample: {error}") from None
    points = list_flatten(draws.column("point")).to_numpy().reshape(-1, size)
    return points, *(statistics.column(name).to_numpy() for name in ("diverging", "n_steps", "energy"))
