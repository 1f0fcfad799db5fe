"""Turns a NumPyro model into pure functions of a flat point. Loaded only when something must be compiled."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer.hmc import hmc

from crossbayes.backends.numpyro.padding import MASK
from crossbayes.backends.printing import model_function

type PointScorer = Callable[[Any, dict[str, Any]], tuple[Any, dict[str, Any], dict[str, Any]]]


def scorer(source: str, layout: dict[str, tuple[int, int]], sizes: dict[str, int]) -> PointScorer:
    """A function from a point and the inputs to the log density, the terms by step, and the draws' values."""
    model = model_function(source)

    @numpyro.validation_enabled(False)  # it would reject a rate of zero, and the checker has seen to the arguments
    def score(point: Any, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        jacobians = []
        masks = {name.removesuffix(MASK): value for name, value in inputs.items() if name.endswith(MASK)}
        inputs = {name: value for name, value in inputs.items() if not name.endswith(MASK)}

        def constrained(site: dict[str, Any]) -> Any:
            if site["type"] != "sample" or site["is_observed"]:
                return None
            transform, free = biject_to(site["fn"].support), point[slice(*layout[site["name"].split("__")[0]])]
            if not free.size:  # NumPyro's transforms cannot reshape nothing
                return free
            free = free.reshape(transform.inverse_shape(site["fn"].shape()))
            value = transform(free)
            jacobians.append(jnp.sum(transform.log_abs_det_jacobian(free, value)))
            return value

        trace = handlers.trace(handlers.substitute(model, substitute_fn=constrained)).get_trace(**inputs, **sizes)
        terms: dict[str, Any] = {}
        for name, site in trace.items():
            if site["type"] == "sample":
                step, _, part = name.partition("__")
                is_empty = 0 in site["fn"].shape() and not site["infer"].get("is_auxiliary")  # as a factor's value is
                value = (
                    jnp.zeros(()) if is_empty else jnp.sum(site["fn"].log_prob(site["value"]), where=masks.get(name))
                )
                if part == "jacobian":
                    jacobians.append(value)
                else:
                    terms[step] = terms.get(step, 0.0) + value
        return sum(terms.values()) + sum(jacobians), terms, {name: trace[name]["value"] for name in layout}

    return score


def sampler(score: PointScorer, dense: bool, informed: bool, tune: int, block: int) -> Callable[..., Any]:
    """A stretch of one chain of NumPyro's NUTS. MCMC.run would compile again at every call.

    It goes from iteration `first` up to `last`, counting the warm-up, which must be one stretch. It takes and gives
    the chain's point, metric and step size, and gives the last `block` draws. So one program serves any length.
    """

    def run(seed: Any, first: Any, last: Any, chain: Any, target_accept: Any, inputs: Any) -> Any:
        init, step = hmc(lambda point: -score(point, inputs)[0], algo="NUTS")
        point, metric, step_size = chain
        state = init(
            point,
            tune,
            step_size=step_size,
            inverse_mass_matrix=metric,
            dense_mass=dense,
            target_accept_prob=target_accept,
            trajectory_length=None,
            regularize_mass_matrix=not informed,  # regularising would undo what is known of tiny scales
            rng_key=jax.random.fold_in(jax.random.key(seed), first),
        )._replace(i=first)

        def advance(i: Any, state: Any) -> Any:
            state = step(state)
            return state, (state.z, state.diverging, state.num_steps, state.energy)

        state, kept = kept_draws(advance, state, first, last, block, len(point))
        return (state.z, state.adapt_state.inverse_mass_matrix, state.adapt_state.step_size), kept

    return run


def kept_draws(step: Callable[[Any, Any], Any], state: Any, first: Any, last: Any, block: int, dimension: int) -> Any:
    """`step` gives the next state, and a draw's point, divergence, gradients and energy."""

    def advance(i: Any, carried: Any) -> Any:
        state, draw = step(i, carried[0])
        row = (i - first) % block
        return state, tuple(kept.at[row].set(x.astype(kept.dtype)) for kept, x in zip(carried[1], draw, strict=True))

    blank = jnp.zeros((block, dimension)), *(jnp.zeros(block, kind) for kind in (bool, int, float))
    return jax.lax.fori_loop(first, last, advance, (state, blank))
