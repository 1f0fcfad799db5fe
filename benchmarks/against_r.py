"""Our bridge estimator at its base budget, and both methods of R's bridgesampling, on the same draws.

    python -m benchmarks.against_r [--repeat 20] [STUDY ...]

It needs Rscript and Debian's r-cran-bridgesampling. Without studies it takes those of problems.py; a study's exact
value is read from NAME.expected.json beside it, as {"log_evidence": {"H1": value}}. The draws are NumPyro's. Each
side's CPU time includes its densities: ours are NumPyro's, with the gradients at the draws, and R's are plain R.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.problems import problems
from crossbayes.backends.processes.workers import workers_for
from crossbayes.backends.protocol import Settings
from crossbayes.evidence.bridge.estimator import Posterior, bridge
from crossbayes.inference.inquiry import Inquiry
from crossbayes.inference.search.starts import Terrain
from crossbayes.models.ir.program import Define, Draw
from crossbayes.models.language.expressions import Apply, Name, Number
from crossbayes.models.language.families import REAL_LINE
from crossbayes.models.language.laws import family_of
from crossbayes.models.passes.draft import Form
from crossbayes.studies.load import load_study

DENSITIES = {
    "Normal": "dnorm({x}, {0}, {1}, TRUE)",
    "Cauchy": "dcauchy({x}, {0}, {1}, TRUE)",
    "HalfNormal": "dnorm({x}, 0, {0}, TRUE) + log(2)",
    "HalfCauchy": "dcauchy({x}, 0, {0}, TRUE) + log(2)",
    "Gamma": "dgamma({x}, {0}, {1}, log = TRUE)",
    "InverseGamma": "dgamma(1 / {x}, {0}, {1}, log = TRUE) - 2 * log({x})",
    "Poisson": "dpois({x}, {0}, TRUE)",
    "BernoulliLogit": "plogis((2 * {x} - 1) * {0}, log.p = TRUE)",
    "BinomialLogit": "dbinom({x}, {0}, plogis({1}), TRUE)",
}
DRIVER = """
suppressMessages(library(bridgesampling))
draws <- array(readBin("draws", "double", {size}), c({d}, 2000, 4, {repeat}))
names <- paste0("u", 1:{d}); far <- setNames(rep(Inf, {d}), names)
stopifnot(abs(log_posterior(draws[, 1, 1, 1]) - {first}) < 1e-8)
for (i in 1:{repeat}) for (method in c("normal", "warp3")) {{
  set.seed(i)
  chains <- coda::mcmc.list(lapply(1:4, function(c) coda::mcmc(`colnames<-`(t(draws[, , c, i]), names))))
  used <- system.time(fit <- bridge_sampler(chains, log_posterior, data = NULL, lb = -far,
                                            ub = far, method = method, silent = TRUE))
  cat(sprintf("%.12f %f\\n", fit$logml, used[[1]] + used[[2]]))
}}
"""


def in_r(expr):
    match expr:
        case Number(value):
            return f"({value!r})"
        case Name(name):
            return name
        case Apply("whole" | "position", (inner,)):
            return in_r(inner)
        case Apply("index", (base, position)):
            return f"{in_r(base)}[{in_r(position)} + 1]"
        case Apply("+" | "-" | "*" | "/" | "@" as op, (left, right)):
            return f"({in_r(left)} {op.replace('@', '%*%')} {in_r(right)})"
        case Apply(op, (inner,)):
            return f"{op.replace('neg', '-')}({in_r(inner)})"


def r_program(cell):
    lines = []
    for step in cell.program.steps:
        if isinstance(step, Define):
            lines.append(f"{step.name} <- {in_r(step.expr)}")
            continue
        dist, value = (step.prior, step.name) if isinstance(step, Draw) else (step.dist, in_r(step.value))
        if isinstance(step, Draw):
            own = f"u[{cell.layout[step.name].start + 1}:{cell.layout[step.name].stop}]"
            lines.append(
                f"{value} <- " + (own if family_of(dist).support == REAL_LINE else f"exp({own}); lp <- lp + sum({own})")
            )
        lines.append(f"lp <- lp + sum({DENSITIES[dist.family].format(*map(in_r, dist.args), x=value)})")
    data = [
        f"{name} <- c({', '.join(map(repr, x.T.ravel().tolist()))})" + f"; dim({name}) <- c{x.shape}" * (x.ndim == 2)
        for name, x in cell.inputs.items()
    ]
    return "\n".join(
        [
            *(line.replace(", ", ",\n") for line in data),
            "log_posterior <- function(u, data) {",
            "u <- unname(u); lp <- 0",
            *lines,
            "lp }",
        ]
    )


def compare(source, exact, worker, repeat):
    inquiry, rng = Inquiry.of(load_study(source), Form(collapse_from=None)), np.random.default_rng(0)
    found = inquiry.listed_problems[0].parts()[0].survey
    cell, model, process = found.cell, worker.bind(found.cell), psutil.Process(worker.process.pid)
    draws = np.array(
        [model.sample(Settings(2000, 1000, 4, seed, 0.9), found.start(4, rng)).points for seed in range(repeat)]
    )
    ours = []
    for points in (draws[0], *draws):  # the first time compiles and imports
        began = time.process_time() + sum(process.cpu_times()[:2])
        log_density, gradient = model.gradient(points.reshape(8000, -1))
        posterior = Posterior(points, log_density.reshape(4, -1), gradient.reshape(points.shape))
        estimate = bridge(model.evaluate, posterior, rng, scales=Terrain(cell).scales).estimate
        ours.append((estimate.value, time.process_time() + sum(process.cpu_times()[:2]) - began, estimate.error))
    with tempfile.TemporaryDirectory() as folder:
        draws.tofile(Path(folder, "draws"))
        driver = DRIVER.format(
            size=draws.size, d=cell.dimension, repeat=repeat, first=float(model.evaluate(draws[0, 0, :1])[0])
        )
        Path(folder, "run.R").write_text(r_program(cell) + driver)
        theirs = subprocess.run(["Rscript", "run.R"], cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    ours, (normal, warp) = (
        np.array(ours[1:]),
        np.array(theirs.split(), dtype=float).reshape(repeat, 2, 2).transpose(1, 0, 2),
    )
    rmse = [np.sqrt(np.mean((each[:, 0] - exact) ** 2)) for each in (normal, warp, ours)]
    seconds = [each[:, 1].mean() for each in (normal, warp, ours)]
    return cell.dimension, rmse, seconds, np.mean(np.abs(ours[:, 0] - exact) <= 2.1 * ours[:, 2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", type=Path)
    parser.add_argument("--repeat", type=int, default=20)
    options = parser.parse_args()
    given = {
        file.stem: (file, json.loads(file.with_suffix(".expected.json").read_text())["log_evidence"]["H1"])
        for file in options.studies
    }
    print(
        "| Problem | Parameters | RMSE x 1,000: R normal, R Warp-III, ours | Gain | CPU seconds: the "
        "same | Coverage |\n|---|---|---|---|---|---|"
    )
    with workers_for(["numpyro"]) as workers, threadpool_limits(1):
        for name, (source, exact) in (given or problems()).items():
            size, rmse, seconds, coverage = compare(source, exact, workers["numpyro"], options.repeat)
            errors, times = (
                ", ".join(f"{float(f'{1000 * x:.2g}'):g}" for x in rmse),
                ", ".join(f"{x:.2f}" for x in seconds),
            )
            print(
                f"| {name} | {size} | {errors} | {min(rmse[:2]) / rmse[2]:.0f} | {times} | {coverage:.0%} |", flush=True
            )


if __name__ == "__main__":
    main()
