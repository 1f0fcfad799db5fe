"""Models that cannot collapse, on many rows: the time spent sampling, the time of all the rest, and the peak memory.

python -m benchmarks.many_rows logistic|student BACKEND [ROWS]

Everything runs on one core, so that nothing hides behind the sampling, which is timed by its own use of the processor.
The rest is the whole run's time less that: imports, the evidence, the reference's quadrature and every check.
"""

import os
import sys
import time

import numpy as np
import psutil
from scipy.special import expit

from crossbayes.backends.processes.workers import Worker
from crossbayes.backends.protocol import Chains
from crossbayes.results.run_record import record_of
from crossbayes.runners.bench.machine import MemoryWatch, one_core
from crossbayes.studies.load import load_study
from tests.helpers import outcome_of


def logistic(rows, rng):
    X = rng.normal(size=(rows, 3))
    y = rng.uniform(size=rows) < expit(0.3 + X @ [0.02, 0, -0.01])
    return {"model": "logistic_regression", "data": {"y": y * 1.0, "X": X}}


def student(rows, rng):
    model = {"extends": "two_sample_robust", "hypotheses": {"H0": "delta == 0", "H1": "unconstrained"}}
    return {"model": model, "data": {"x1": rng.standard_t(4, rows // 2) + 0.03, "x2": rng.standard_t(4, rows // 2)}}


def watch_sampling():
    spent, reply = [], Worker._reply

    def timed(worker):
        def used():
            return sum(psutil.Process(worker.process.pid).cpu_times()[:4])  # with CmdStan, its child

        before, answer = used(), reply(worker)
        if isinstance(answer, Chains):
            spent.append(min(used() - before, sum(answer.seconds.values())))
        return answer

    Worker._reply = timed
    return spent


def main(name, backend, rows="100000"):
    source = {"logistic": logistic, "student": student}[name](int(rows), np.random.default_rng(1))
    spent = watch_sampling()
    with MemoryWatch(os.getpid()) as memory, one_core():
        began = time.perf_counter()
        findings = outcome_of(load_study(source | {"backends": [backend, "reference"]}))
        record = record_of(findings)
        seconds = time.perf_counter() - began
    sampling = sum(spent)
    print(
        f"{name}, {backend}: sampling {sampling:.0f} s, the rest {seconds - sampling:.0f} s, {memory.peak / 1e9:.2f} GB"
    )
    print("exit code", record["exit_code"], *record["warnings"])
    for row in record["estimates"]:
        print(" ", row["backend"], row["method"], row["hypothesis"], row["log_bf"], row["error"])


if __name__ == "__main__":
    main(*sys.argv[1:])
