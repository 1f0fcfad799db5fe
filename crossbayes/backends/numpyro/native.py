"""NumPyro models that people wrote themselves. They are scored in double precision, however they were sampled."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer import init_to_value
from numpyro.infer.util import initialize_model, log_density

from crossbayes.arrays import Array
from crossbayes.backends.native import (
    Given,
    NativePosterior,
    NativeScores,
    Probes,
    python_model,
    users_code,
)
from crossbayes.backends.numpyro.priors import priors_of
from crossbayes.backends.protocol import batches, rejecting
from crossbayes.errors import StudyError, listing

_ONLY_MOVES_DATA = (
    "broadcast_in_dim",
    "convert_element_type",
    "reshape",
    "slice",
    "squeeze",
    "transpose",
    "gather",
    "jit",
    "pjit",
)


def _latent_sites(model: Any, values: dict[str, Any]) -> dict[str, Any]:
    def value_or_any(site: dict[str, Any]) -> Any:
        if site["type"] == "sample" and not site["is_observed"]:
            return (
                values[site["name"]]
                if site["name"] in values
                else site["fn"].support.feasible_like(jnp.zeros(site["fn"].shape()))
            )
        return None

    trace = handlers.trace(handlers.substitute(handlers.seed(model, 0), substitute_fn=value_or_any)).get_trace()
    return {name: site for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"]}


def _continuous_sites(model: Any) -> dict[str, Any]:
    sites = _latent_sites(model, {})
    discrete = {name: site for name, site in sites.items() if site["fn"].support.is_discrete}
    if endless := [name for name, site in discrete.items() if not site["fn"].has_enumerate_support]:
        raise StudyError(f"{listing(endless)} is discrete, and cannot be enumerated.", "Sum it out in the model.")
    if discrete and not find_spec("funsor"):
        raise StudyError(f"NumPyro needs funsor to sum over {listing(discrete)}.", "Run: pip install funsor")
    return {name: site for name, site in sites.items() if name not in discrete}


def _widened(value: Any) -> Any:
    kind = getattr(getattr(value, "dtype", None), "kind", "")
    return jnp.asarray(np.asarray(value), {"f": "float64", "i": "int64"}[kind]) if kind in ("f", "i") else value


def _single_precision_steps(jaxpr: Any) -> Iterator[str]:
    for equation in jaxpr.eqns:
        if equation.primitive.name not in _ONLY_MOVES_DATA and any(
            out.aval.dtype == np.float32 for out in equation.outvars
        ):
            yield equation.primitive.name
        for inner in jax.tree.leaves(equation.params):
            yield from _single_precision_steps(inner) if hasattr(inner, "eqns") else ()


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


def native_posterior(model: Any, mcmc: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NativePosterior:
    """Call it, and use its result, inside `double_precision`."""
    args, kwargs = jax.tree.map(_widened, (args, kwargs) if args or kwargs else (mcmc._args, mcmc._kwargs))

    def bound() -> Any:
        return model(*args, **kwargs)

    sites, samples = _continuous_sites(bound), mcmc.get_samples(group_by_chain=True)
    if missing := [name for name in sites if name not in samples]:
        raise StudyError(f"The draws lack {listing(missing)}.", "Pass the MCMC of this model.")

    def unconstrained(values: dict[str, Any]) -> dict[str, Any]:
        return {
            name: biject_to(site["fn"].support).inv(site["value"])
            for name, site in _latent_sites(bound, values).items()
            if name in sites
        }

    draws = {name: _widened(samples[name]) for name in sites}
    first = unconstrained(jax.tree.map(lambda x: x[0, 0], draws))
    flat, unravel = ravel_pytree(first)
    points = np.asarray(jax.jit(jax.vmap(jax.vmap(lambda values: ravel_pytree(unconstrained(values))[0])))(draws))

    # NumPyro's own preparation, which sums over the discrete sites.
    start = init_to_value(values=jax.tree.map(lambda x: x[0, 0], draws))
    potential = initialize_model(jax.random.key(0), bound, init_strategy=start, validate_grad=False).potential_fn

    def score(point: Any) -> Any:
        return -potential(unravel(point))

    if steps := sorted(set(_single_precision_steps(jax.make_jaxpr(score)(flat)))):
        cause = f"The model computes in single precision ({listing(steps, 4)}), which loses digits of the evidence."
        raise StudyError(cause, "Call numpyro.enable_x64() before making any array, or pass the data as arguments.")
    is_scale = {
        name: jnp.full(x.shape, x.size <= 6 and "Real" not in repr(sites[name]["fn"].support))
        for name, x in first.items()
    }
    scales = tuple(np.flatnonzero(ravel_pytree(is_scale)[0]).tolist())
    both = jax.jit(lambda batch: jax.lax.map(jax.value_and_grad(score), batch, batch_size=64))

    def gradient(at: Array) -> tuple[Array, Array]:
        parts = [both(np.resize(batch, (1024, at.shape[1]))) for batch in batches(at, 1024)]
        value, slope = (np.concatenate(each)[: len(at)] for each in zip(*parts, strict=True))
        return rejecting(value), slope

    divergences = int(np.sum(mcmc.get_extra_fields().get("diverging", 0)))
    terms, improper = priors_of(bound, _latent_sites(bound, {}), unravel, points.shape[2])
    return NativePosterior(points, lambda at: gradient(at)[0], gradient, scales, divergences, (), improper, terms)


def native_scores(file: Path, given: Given, probes: Probes) -> NativeScores:
    with users_code(file):
        model = python_model(file, given)
        sites = _latent_sites(model, {})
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
