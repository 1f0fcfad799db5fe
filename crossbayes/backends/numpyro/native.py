"""The draws of a NumPyro model that someone has sampled, and a file's density at given values."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.util import log_density

from crossbayes.arrays import Array
from crossbayes.backends.native import NativePosterior, NativeScores, Probes
from crossbayes.backends.numpyro.port import NumPyroPort, latent_sites
from crossbayes.backends.ports import Port
from crossbayes.backends.protocol import rejecting
from crossbayes.backends.python_files import model_function, users_code
from crossbayes.errors import StudyError, listing


def _widened(value: Any) -> Any:
    kind = getattr(getattr(value, "dtype", None), "kind", "")
    return jnp.asarray(np.asarray(value), {"f": "float64", "i": "int64"}[kind]) if kind in ("f", "i") else value


@contextmanager
def double_precision() -> Iterator[None]:
    """JAX remembers the precision in which it last saw a NumPy array, so its caches must not cross the change."""
    if jax.config.jax_enable_x64:
        yield
        return
    jax.clear_caches()
    try:
        with jax.enable_x64(True):
            yield
    finally:
        jax.clear_caches()


def native_posterior(
    model: Any, mcmc: Any, args: tuple[Any, ...], kwargs: dict[str, Any], observed: tuple[str, ...] | None
) -> NativePosterior:
    """Call it, and use its result, inside `double_precision`."""
    args, kwargs = jax.tree.map(_widened, (args, kwargs) if args or kwargs else (mcmc._args, mcmc._kwargs))
    port, samples = NumPyroPort(lambda: model(*args, **kwargs), observed), mcmc.get_samples()
    if missing := [name for name in port.layout if name not in samples]:
        raise StudyError(f"The draws lack {listing(missing)}.", "Pass the MCMC of this model.")
    values = {name: np.moveaxis(np.asarray(samples[name], dtype=float), 0, -1) for name in port.layout}
    points, divergences = port.unconstrain(values), np.sum(mcmc.get_extra_fields().get("diverging", 0))
    return NativePosterior.of(port, points.reshape(mcmc.num_chains, -1, points.shape[1]), int(divergences))


def native_scores(port: Port, probes: Probes) -> NativeScores:
    with users_code(port.file):
        model = partial(model_function(port), port.data)
        sites = latent_sites(model, {})
        sizes = {name: int(np.size(site["value"])) for name, site in sites.items()}
        if (values := probes.matching(sizes)) is None:
            return NativeScores(sizes, None)

        def score(point: dict[str, Any]) -> Any:
            value, trace = log_density(model, (), {}, point)
            inside = [jnp.all(trace[name]["fn"].support(point[name])) for name in point]
            return jnp.where(jnp.all(jnp.array([True, *inside])), value, -jnp.inf)

        def typed(name: str) -> Array:
            value = np.moveaxis(values[name], -1, 0).reshape(probes.count, *np.shape(sites[name]["value"]))
            return value.astype(int) if sites[name]["fn"].support.is_discrete else value

        scores = jax.jit(jax.vmap(score, axis_size=probes.count))({name: typed(name) for name in sizes})
        return NativeScores(sizes, rejecting(np.asarray(scores)))
