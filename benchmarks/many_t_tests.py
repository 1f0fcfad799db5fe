"""10,000 simulated JZS t-tests against a loop over ttestBF in R's BayesFactor, as whole processes on the same cores.

python -m benchmarks.many_t_tests [DATASETS] [REPEATS]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

from crossbayes.backends.processes.workers import cores

LOOP = """
suppressMessages(library(BayesFactor))
count <- {count}
{data}
one <- function(i) ttestBF(x1[, i], x2[, i])@bayesFactor$bf
found <- unlist(parallel::mclapply(seq_len(count), one, mc.cores = {cores}))
writeLines(format(found, digits = 17))
"""
SIMULATED = "x1 <- matrix(rnorm(30 * count, 0.5), 30); x2 <- matrix(rnorm(30 * count), 30)"
OURS = """saved <- read.csv("{file}")
x1 <- matrix(saved$value[saved$variable == "x1"], 30); x2 <- matrix(saved$value[saved$variable == "x2"], 30)"""


def timed(command):
    began = time.perf_counter()
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - began, printed


def exact_values(file):
    """The integral over g of Rouder et al. (2009), on a fine grid in its log."""
    saved = pd.read_csv(file)
    x1, x2 = (saved.value[saved.variable == name].to_numpy().reshape(-1, 30) for name in ("x1", "x2"))
    squared = stats.ttest_ind(x1, x2, axis=1).statistic ** 2 / 58
    g = np.exp(np.arange(-12, 40, 0.05))[:, None]
    ratio = -0.5 * np.log1p(15 * g) - 59 / 2 * (np.log1p(squared / (1 + 15 * g)) - np.log1p(squared))
    return special.logsumexp(ratio + stats.invgamma.logpdf(g, 0.5, scale=0.25) + np.log(0.05 * g), axis=0)


def main(count="10000", repeats="3"):
    folder = Path(tempfile.mkdtemp())
    hypotheses = "hypotheses: {H0: delta == 0, H1: unconstrained}"
    (folder / "four.yaml").write_text("model: jzs_two_sample")
    (folder / "two.yaml").write_text(f"model: {{extends: jzs_two_sample, {hypotheses}}}")
    options = f"--under H1 --at delta=0.5,sigma=1,mu=0 --n 30 --datasets {count} --backends reference --json".split()

    def ours(study):
        return [sys.executable, "-m", "crossbayes", "simulate", str(folder / study), *options]

    def in_r(data, processes):
        return ["Rscript", "-e", LOOP.format(count=count, data=data, cores=processes).strip().replace("\n", "; ")]

    commands = {
        "ours, H0 and H1": ours("two.yaml"),
        "ours, with H+ and H- too": ours("four.yaml"),
        "R, a plain loop": in_r(SIMULATED, 1),
        f"R, mclapply on {cores()} cores": in_r(SIMULATED, cores()),
    }
    rounds = [[timed(command)[0] for command in commands.values()] for _ in range(int(repeats))]
    for name, seconds in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})")
    record = json.loads(timed([*ours("four.yaml"), "--out", str(folder / "out"), "--save-data"])[1])
    theirs = np.array(timed(in_r(OURS.format(file=folder / "out" / "data.csv"), cores()))[1].split(), dtype=float)
    found, exact = np.array(record["log_bf"]["H1"]), exact_values(folder / "out" / "data.csv")
    for name, gaps in {"ours - R": found - theirs, "ours - exact": found - exact, "R - exact": theirs - exact}.items():
        print(f"{name}: at most {np.abs(gaps).max():.1e}, and above 1e-4 in {(np.abs(gaps) > 1e-4).sum()}")
    print(f"largest stated error {max(record['error']['H1']):.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
