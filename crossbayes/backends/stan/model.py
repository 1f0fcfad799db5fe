"""A compiled Stan program, bound to a cell."""

import logging
import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np
import orjson
import pyarrow.csv

from crossbayes.arrays import Array, Batch, chunk_length
from crossbayes.backends.cache import Entry, cached
from crossbayes.backends.protocol import (
    COMPILING,
    Chains,
    Notify,
    Settings,
    Start,
    batches,
    is_correlated,
    phases,
    rejecting,
)
from crossbayes.backends.stan import toolchain
from crossbayes.backends.stan.source import scored_steps, stan_data, stan_source
from crossbayes.errors import BackendError
from crossbayes.models.ir.coordinates import constrain, unconstrain
from crossbayes.models.ir.program import Cell

_CPP_OPTIONS = {"O": 1}  # compiles a third faster than O3, and samples as fast
_EXECUTABLE = "model"
_SMALLEST_ADAPTED_VARIANCE = 1e-4  # Stan adds about 1e-5 to every variance that it estimates


class Executable:
    """A compiled program, which stays in the cache while this object lives."""

    def __init__(self, entry: Entry) -> None:
        self.entry, self.path = entry, str(entry.folder / _EXECUTABLE)

    @property
    def model(self) -> cmdstanpy.CmdStanModel:
        return _model_at(self.path)


@cache
def _model_at(path: str) -> cmdstanpy.CmdStanModel:
    return cmdstanpy.CmdStanModel(exe_file=path)


def compiled(source: str, notify: Notify) -> Executable:
    cmdstanpy.utils.get_logger().setLevel(logging.CRITICAL)  # not on import, which `log_evidence` does in the caller
    tools = toolchain.ready(notify)

    def build(folder: Path) -> None:
        notify(COMPILING)
        with tempfile.TemporaryDirectory() as scratch:  # make cannot take every character that a user's path may have
            (file := Path(scratch, f"{_EXECUTABLE}.stan")).write_text(source, encoding="utf-8")
            try:
                shutil.move(cmdstanpy.compile_stan_file(file, cpp_options=dict(_CPP_OPTIONS)), folder / _EXECUTABLE)
            except ValueError as error:
                cure = "Run `crossbayes doctor`, and check that make and a C++ compiler work."
                raise BackendError(f"Stan could not compile the program:\n{str(error)[-1500:]}", cure) from None

    return Executable(cached("stan", (source, tools.identity, _CPP_OPTIONS), build))


def read_table(file: Path) -> tuple[list[str], Array]:
    """A CmdStan output file. Arrow parses numbers exactly, and several times faster than NumPy or pandas."""
    lines = [line for line in file.read_bytes().splitlines(keepends=True) if not line.startswith(b"#")]
    names = lines[0].decode().strip().split(",")
    table = pyarrow.csv.read_csv(
        pyarrow.py_buffer(b"".join(lines)),
        read_options=pyarrow.csv.ReadOptions(use_threads=False, block_size=2**24),
        convert_options=pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, "float64"), null_values=["-nan"]),
    )
    return names, np.column_stack([column.to_numpy() for column in table.columns])


def log_prob(executable: str, data: Path, points: Array, jacobian: bool = True) -> Array:
    """For each point, the log density and then its gradient. cmdstanpy's own call takes one constrained point."""
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        given, written = Path(scratch, "points.json"), Path(scratch, "scores.csv")
        command = [executable, "log_prob", f"unconstrained_params={given}", f"jacobian={int(jacobian)}"]
        command += ["data", f"file={data}", "output", f"file={written}", "sig_figs=17"]
        for whole_batch in batches(np.clip(np.nan_to_num(points), -1e300, 1e300), chunk_length(points.shape[1])):
            size, done = len(whole_batch), 0
            while done < len(whole_batch):
                batch = np.ascontiguousarray(whole_batch[done : done + size])
                given.write_bytes(orjson.dumps({"params_r": batch}, option=orjson.OPT_SERIALIZE_NUMPY))
                process = subprocess.run(command, capture_output=True, text=True, check=False)
                if process.returncode and "Error during log_prob calculation" not in process.stderr:
                    raise BackendError(f"Stan could not evaluate its density: {process.stderr.strip()[-600:]}")
                rows = read_table(written)[1]
                if len(rows) < len(batch):  # Stan stops at the first point that it rejects
                    rows = np.vstack([rows, [-np.inf, *np.zeros(points.shape[1])]])
                results.append(rows)
                done, size = done + len(rows), 4 * len(rows) + 64
    scores = np.vstack(results)
    scores[:, 0] = rejecting(scores[:, 0])
    return scores


class StanModel:
    def __init__(self, cell: Cell, source: str, notify: Notify) -> None:
        self.cell, self.notify = cell, notify
        self.executable = compiled(source, notify)
        self.folder = tempfile.TemporaryDirectory()
        self.data = self._write_data("data.json")

    def _write_data(self, name: str, **more: Any) -> Path:
        path = Path(self.folder.name, name)
        cmdstanpy.write_stan_json(str(path), stan_data(self.cell) | more)
        return path

    def _scores(self, points: Array, jacobian: bool) -> Array:
        padded = points if self.cell.dimension else np.zeros((len(points), 1))
        return log_prob(self.executable.path, self.data, padded, jacobian)

    def evaluate(self, points: Array) -> Array:
        return self._scores(points, jacobian=True)[:, 0]

    def gradient(self, points: Array) -> tuple[Array, Array]:
        scores = self._scores(points, jacobian=True)
        return scores[:, 0], scores[:, 1 : 1 + self.cell.dimension]

    def density(self, points: Array) -> Array:
        return self._scores(points, jacobian=False)[:, 0]

    def values(self, points: Array) -> Batch:
        """CmdStan does not return these. The density check proves that our transforms are the ones that it applies."""
        batch = constrain(self.cell, points)[0]
        return {draw.name: batch[draw.name] for draw in self.cell.program.draws}

    def terms(self, points: Array) -> dict[str, Array]:
        weighted = compiled(stan_source(self.cell.program, weighted=True), self.notify)
        steps, padded = scored_steps(self.cell.program), points if self.cell.dimension else np.zeros((len(points), 1))
        return {
            step.name: log_prob(weighted.path, self._write_data("term.json", Weight=weights), padded, jacobian=False)[
                :, 0
            ]
            for step, weights in zip(steps, np.eye(len(steps), dtype=int), strict=True)
        }

    def sample(self, settings: Settings, start: Start) -> Chains:
        first = self.values(start.points)
        began = time.perf_counter()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                fit = self.executable.model.sample(
                    data=str(self.data),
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
            tables = [read_table(Path(file)) for file in fit.csv_files]
            warm_up = sum(map(_warm_up_seconds, fit.csv_files)) / min(settings.cores, settings.chains)
        names, rows = tables[0][0], np.stack([table for _, table in tables])
        draws = {}
        for draw in self.cell.program.draws:
            columns = [i for i, name in enumerate(names) if name.split(".")[0] == draw.name]
            value = rows[..., columns].reshape(settings.chains * settings.draws, len(columns)).T
            draws[draw.name] = value if draw.size is not None else value[0]
        diverging, steps, energy = (
            rows[..., names.index(name)] for name in ("divergent__", "n_leapfrog__", "energy__")
        )
        points = unconstrain(self.cell, draws).reshape(settings.chains, settings.draws, -1)
        return Chains(points, diverging > 0, steps.astype(np.int64), energy, phases(began, warm_up))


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
