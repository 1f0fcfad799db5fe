"""BlackJAX's NUTS on NumPyro's density, with the stretches of `tracing.sampler`."""

from collections.abc import Callable
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
from blackjax.adaptation.base import get_filter_adapt_info_fn

from crossbayes.backends.numpyro.tracing import PointScorer, kept_draws


def sampler(score: PointScorer, dense: bool, informed: bool, tune: int, block: int) -> Callable[..., Any]:
    def run(seed: Any, first: Any, last: Any, chain: Any, target_accept: Any, inputs: Any) -> Any:
        key = jax.random.key(seed)

        def log_density(point: Any) -> Any:
            return score(point, inputs)[0]

        def warmed(point: Any, metric: Any, step_size: Any) -> Any:
            # In units of the first metric, since BlackJAX pulls every variance towards 0.001.
            sd = jnp.sqrt(jnp.diag(metric) if dense else metric)
            units = jnp.outer(sd, sd) if dense else sd * sd
            (state, found), _ = blackjax.window_adaptation(
                blackjax.nuts,
                lambda scaled: log_density(scaled * sd),
                is_mass_matrix_diagonal=not dense,
                initial_inverse_mass_matrix=metric / units,
                target_acceptance_rate=target_accept,
                adaptation_info_fn=get_filter_adapt_info_fn(),
            ).run(jax.random.fold_in(key, 0), point / sd, tune)
            return state.position * sd, found["inverse_mass_matrix"] * units, found["step_size"]

        point, metric, step_size = jax.lax.cond(first < tune, warmed, lambda *same: same, *chain) if tune else chain
        nuts = blackjax.nuts(log_density, step_size, metric)

        def step(i: Any, state: Any) -> Any:
            state, about = nuts.step(jax.random.fold_in(key, i + 1), state)
            return state, (state.position, about.is_divergent, about.num_integration_steps, about.energy)

        state, kept = kept_draws(step, nuts.init(point), jnp.maximum(first, tune), last, block, len(point))
        return (state.position, metric, step_size), kept

    return run
