"""`bench`'s warm-up and sampling, against each library's own call on the source that `show` prints, on one core.

    python -m benchmarks.library_calls [REPEATS]

Neither side's time has any compilation in it.
"""

import logging
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import blackjax
import cmdstanpy
import jax
import numpy as np
import numpyro
import pymc as pm
from numpyro.infer.util import initialize_model

import crossbayes
from benchmarks import backends, problems
from crossbayes.backends.stan import toolchain
from crossbayes.runners.bench.machine import one_core

TUNE, DRAWS, CHAINS = 1000, 2000, 4


def clocked(call):
    def seconds(seed):
        began = time.perf_counter()
        jax.block_until_ready(call(seed))
        return time.perf_counter() - began

    return seconds


def by_pymc(live, sampler):
    def seconds(seed):
        settings = {"tune": TUNE, "chains": CHAINS, "cores": 1, "random_seed": seed, "progressbar": False}
        fit = pm.sample(DRAWS, model=live.model, nuts_sampler=sampler, compute_convergence_checks=False, **settings)
        return fit.posterior.attrs["sampling_time"]

    return seconds


def by_numpyro(live):
    kernel = numpyro.infer.NUTS(lambda: live.model(**live.data))
    chain = numpyro.infer.MCMC(kernel, num_warmup=TUNE, num_samples=DRAWS, progress_bar=False)

    @jax.jit  # or else every call compiles
    def draws(key):
        chain.run(key)
        return chain.get_samples()

    return clocked(lambda seed: [draws(key) for key in jax.random.split(jax.random.key(seed), CHAINS)])


def by_blackjax(live):
    found = initialize_model(jax.random.key(0), live.model, model_kwargs=live.data)

    def log_density(point):
        return -found.potential_fn(point)

    @jax.jit
    def draws(key):
        first, second = jax.random.split(key)
        (state, tuned), _ = blackjax.window_adaptation(blackjax.nuts, log_density).run(first, found.param_info.z, TUNE)
        nuts = blackjax.nuts(log_density, **tuned)
        return blackjax.util.run_inference_algorithm(second, nuts, DRAWS, state, transform=lambda x, _: x.position)[1]

    return clocked(lambda seed: [draws(key) for key in jax.random.split(jax.random.key(seed), CHAINS)])


def by_stan(live, folder):
    (file := Path(tempfile.mkdtemp(dir=folder), "model.stan")).write_text(live.model.code())
    model, settings = (
        cmdstanpy.CmdStanModel(stan_file=file),
        {"chains": CHAINS, "parallel_chains": 1, "show_progress": False},
    )
    return clocked(lambda seed: model.sample(live.data, seed=seed, iter_sampling=DRAWS, **settings).draws())


def studies():
    rng, alone = np.random.default_rng(2), {"hypotheses": {"H1": "unconstrained"}}
    two = {"x1": rng.normal(0.5, 1, 30), "x2": rng.normal(0, 1, 30)}
    yield "t-test", {"model": {"extends": "two_sample", **alone}, "data": two}
    yield "regression", backends.studies()[1] | {"model": {"extends": "linear_regression", **alone}}
    yield "hierarchy", problems.random_intercepts(30, rng)[0]


def compare(study, repeats, folder):
    live = {library: crossbayes.live_model(study, library) for library in ("pymc", "numpyro", "stan")}
    calls = {
        "pymc": by_pymc(live["pymc"], "nutpie"),
        "pymc:nuts": by_pymc(live["pymc"], "pymc"),
        "numpyro": by_numpyro(live["numpyro"]),
        "numpyro:blackjax": by_blackjax(live["numpyro"]),
        "stan": by_stan(live["stan"], folder),
    }
    for backend, call in calls.items():
        (case,) = crossbayes.bench(study, backends=backend, repeats=repeats, cold_repeats=0, progress=False).record[
            "cases"
        ]
        ours = statistics.median(each["warm_up"] + each["sampling"] for each in case["trials"])
        with one_core():
            for _ in range("numpyro" in backend):  # which compiles
                call(0)
            theirs = statistics.median(call(seed) for seed in range(1, repeats + 1))
        yield f"{backend}: {ours:.2f} s against {theirs:.2f} s, {ours / theirs:.2f} {case['remedies'] or ''}"


if __name__ == "__main__":
    numpyro.enable_x64()
    os.environ |= toolchain.ready(print).variables
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        for name, each in studies():
            for line in compare(each, int(next(iter(sys.argv[1:]), 3)), scratch):
                print(name, line, flush=True)
