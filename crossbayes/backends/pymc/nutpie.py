"""PyMC's density under nutpie's sampler. It is added through the entry point, as another package's backend would be."""

import time
from typing import Any

import numpy as np
from nutpie import sample
from nutpie.compiled_pyfunc import from_pyfunc

from crossbayes.arrays import Array
from crossbayes.backends.protocol import Chains, Settings, Start, is_correlated, phases
from crossbayes.backends.pymc.model import PyMCModel


class NutpieModel(PyMCModel):
    def sample(self, settings: Settings, start: Start) -> Chains:
        self.gradient(start.points)  # compiles, which is not sampling time
        began = time.perf_counter()
        seeds = np.random.SeedSequence(settings.seed).generate_state(settings.chains).tolist()
        chains = [self._run(settings, start, first, seed) for first, seed in zip(start.points, seeds, strict=True)]
        points, diverging, steps, energy, warm_up = (np.concatenate(part) for part in zip(*chains, strict=True))
        return Chains(points, diverging, steps.astype(np.int64), energy, phases(began, warm_up.sum()))

    def _run(self, settings: Settings, start: Start, first: Array, seed: int) -> tuple[Any, ...]:
        """One chain at a time, since nutpie cannot be given a first point for each."""
        began, recorded = time.perf_counter(), list[float]()

        def density(point: Array) -> tuple[float, Array]:
            value, gradient = self.with_gradient(point)
            return float(value), gradient

        def record(point: Array) -> dict[str, Array]:
            recorded.append(time.perf_counter())
            return {"point": point}

        model = from_pyfunc(
            len(first),
            lambda: density,
            lambda *seeds: record,
            [np.dtype(float)],
            [first.shape],
            ["point"],
            make_initial_point_fn=lambda _: first.copy(),
        )
        trace = sample(
            model,
            draws=settings.draws,
            tune=settings.tune,
            chains=1,
            seed=seed,
            target_accept=settings.target_accept,
            adaptation="low_rank" if is_correlated(start.covariance) else "diag",
            save_warmup=False,
            progress_bar=False,
        )
        statistics = [trace["sample_stats"][name].values for name in ("diverging", "n_steps", "energy")]
        return trace["posterior"]["point"].values, *statistics, [recorded[-settings.draws - 1] - began]
