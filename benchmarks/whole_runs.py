"""`crossbayes run` on the fitness study as whole processes, in turn with its peers.

    python -m benchmarks.whole_runs [--repeats 3] [--baseline SCRIPT] [JOB ...]

The jobs are warm, cold, large and small. Another baseline must take the arguments of by_hand.py.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from crossbayes.backends.stan import toolchain
from crossbayes.runners.bench.machine import MemoryWatch

STUDY = Path(__file__).parent.parent / "configs" / "fitness.yaml"
OURS = [sys.executable, "-m", "crossbayes"]
IN_R = f"""suppressMessages(library(BayesFactor)); d <- read.csv("{STUDY.parent / "data" / "fitness.csv"}")
print(ttestBF(d$score[d$group == "club"], d$score[d$group == "none"]))"""


def table(folder, rows):
    rng, path = np.random.default_rng(rows), folder / f"{rows}.csv"
    lines = (
        f"{('club', 'none')[i % 2]},{900 + 40 * (z - i % 2 * 8 / rows**0.5):.2f}"
        for i, z in enumerate(rng.normal(size=rows))
    )
    path.write_text("\n".join(["group,score", *lines]))
    return path


def timed(command, cold, environment=None):
    """Seconds to the end and to the first answer, and the peak memory. A cold run has no compile cache of any kind."""
    with tempfile.TemporaryDirectory() as empty, MemoryWatch() as memory:
        fresh = {"CROSSBAYES_PROGRAMS": empty, "NUMBA_CACHE_DIR": empty} if cold else {}
        if cold and "--cache" in command:
            command, fresh = [*command, "--cache", empty], fresh | {"PYTENSOR_FLAGS": f"base_compiledir={empty}"}
        began, variables = time.perf_counter(), os.environ | fresh | (environment or {})
        process = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, cwd=empty)
        memory.pid = process.pid
        answers = [time.perf_counter() - began for line in process.stderr if line.startswith(b"Not yet cross-checked")]
        assert process.wait() == 0, command
        return time.perf_counter() - began, min(answers, default=np.nan), memory.peak


def commands_of(job, baseline, scratch):
    run, by_hand = [*OURS, "run", STUDY], [sys.executable, baseline, "pymc", "numpyro", "stan", "--cache", scratch]
    match job:
        case "warm":
            return {"warm": run, "warm, by hand": by_hand}
        case "cold":
            return {"cold": run, "cold, by hand": by_hand, "reference alone": [*run, "--backends", "reference"]}
        case "large":
            return {
                "100,000 rows": [*run, "--table", table(scratch, 100_000)],
                "100,000 rows, by hand": [*by_hand, "--rows", "100000"],
                "a million rows": [*run, "--table", table(scratch, 1_000_000)],
            }
    in_r = ["Rscript", "-e", IN_R.replace("\n", "; ")]
    return {"reference alone": [*run, "--backends", "reference"], "R's ttestBF": in_r, "--help": [*OURS, "--help"]}


def main(jobs, baseline, repeats):
    os.environ |= toolchain.ready(print).variables
    with tempfile.TemporaryDirectory() as scratch:
        commands = {name: each for job in jobs for name, each in commands_of(job, baseline, Path(scratch)).items()}
        for name in commands.keys() & {"warm", "warm, by hand", "100,000 rows"}:  # to fill the caches
            timed(commands[name], cold=False)
        rounds = [[timed(command, "cold" in name) for name, command in commands.items()] for _ in range(repeats)]
    for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, answers, peaks = zip(*results, strict=True)
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        first = f", first answer after {np.median(answers):.2f} s" if np.isfinite(answers).all() else ""
        print(f"{name}: {statistics.median(seconds):.2f} s ({spread}){first}, {max(peaks) / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", default=["warm", "cold", "large", "small"])
    parser.add_argument("--baseline", type=Path, default=Path(__file__).with_name("by_hand.py"))
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    main(given.jobs, given.baseline.absolute(), given.repeats)
