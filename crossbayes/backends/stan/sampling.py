"""Runs CmdStan's sampler through cmdstanpy, and reads its draws."""

import logging
import math
import tempfile
import time
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np
import pyarrow.csv

from crossbayes.arrays import Array
from crossbayes.backends.protocol import Chains, Settings, Start, is_correlated, phases
from crossbayes.backends.stan.building import SAMPLER
from crossbayes.backends.stan.library import Library
from crossbayes.errors import BackendError

_SMALLEST_ADAPTED_VARIANCE = 1e-4  # Stan adds about 1e-5 to every variance that it estimates
_STATISTICS = ("divergent__", "n_leapfrog__", "energy__")


@cache
def _model_at(path: Path) -> cmdstanpy.CmdStanModel:
    cmdstanpy.utils.get_logger().setLevel(logging.CRITICAL)  # only workers sample
    return cmdstanpy.CmdStanModel(exe_file=path)


class Sampler:
    def __init__(self, library: Library, data: Mapping[str, Any], parameters: list[str]) -> None:
        self.library, self.data, self.parameters = library, data, parameters
        self.folder = tempfile.TemporaryDirectory()

    @cached_property
    def data_file(self) -> str:
        cmdstanpy.write_stan_json(path := str(Path(self.folder.name, "data.json")), self.data)
        return path

    def sample(self, settings: Settings, start: Start) -> Chains:
        first, data = self.library.constrain(start.points, self.parameters), self.data_file
        model, began = _model_at(self.library.entry.folder / SAMPLER), time.perf_counter()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                fit = model.sample(
                    data=data,
                    chains=settings.chains,
                    parallel_chains=settings.cores,
                    seed=settings.seed,
                    inits=[{name: value[..., i] for name, value in first.items()} for i in range(settings.chains)],
                    iter_warmup=settings.tune,
                    iter_sampling=settings.draws,
                    adapt_delta=settings.target_accept,
                    output_dir=scratch,
                    sig_figs=17,
                    show_progress=False,
                    **_metric(start.covariance, settings.tune),
                )
            except RuntimeError as error:
                raise BackendError(f"Stan could not sample: {str(error)[:600]}") from None
            count = sum(math.prod(self.library.shapes[name]) for name in self.parameters)
            rows = np.stack([_read_chain(Path(file), count) for file in fit.csv_files])
            warm_up = sum(map(_warm_up_seconds, fit.csv_files)) / min(settings.cores, settings.chains)
        diverging, steps, energy = np.moveaxis(rows[..., : len(_STATISTICS)], -1, 0)
        points = self.library.unconstrain(np.concatenate(rows[..., len(_STATISTICS) :]))
        points = points.reshape(settings.chains, settings.draws, -1)
        return Chains(points, diverging > 0, steps.astype(np.int64), energy, phases(began, warm_up))


def _read_chain(file: Path, count: int) -> Array:
    """The statistics and the first `count` values. Arrow parses exactly, and faster than NumPy or pandas."""
    lines = [line for line in file.read_bytes().splitlines(keepends=True) if not line.startswith(b"#")]
    names = [name for name in lines[0].decode().strip().split(",") if not name.endswith("__")]
    types = dict.fromkeys([*_STATISTICS, *names[:count]], "float64")
    table = pyarrow.csv.read_csv(
        pyarrow.py_buffer(b"".join(lines)),
        read_options=pyarrow.csv.ReadOptions(use_threads=False, block_size=2**24),
        convert_options=pyarrow.csv.ConvertOptions(column_types=types, include_columns=[*types], null_values=["-nan"]),
    )
    return np.column_stack([column.to_numpy() for column in table.columns])


def _warm_up_seconds(file: str) -> float:
    """From the comment that ends a chain's file."""
    return float(Path(file).read_bytes().rpartition(b"Elapsed Time:")[2].split()[0])


def _metric(covariance: Array | None, tune: int) -> dict[str, Any]:
    if covariance is None:
        return {}
    dense = is_correlated(covariance)
    options: dict[str, Any] = {"metric": "dense_e" if dense else "diag_e"}
    options["inv_metric"] = (covariance + covariance.T) / 2 if dense else np.diag(covariance)
    if (1 / np.diag(np.linalg.inv(covariance))).min() < _SMALLEST_ADAPTED_VARIANCE:
        options |= {"adapt_init_phase": 0, "adapt_metric_window": 0, "adapt_step_size": tune}
    return options
