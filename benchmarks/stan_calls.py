"""Points a second at which Stan gives a density with its gradient: in this process, and through CmdStan's files.

python -m benchmarks.stan_calls
"""

import subprocess
import tempfile
import time
from pathlib import Path

import cmdstanpy
import numpy as np
import orjson
import pyarrow.csv

from crossbayes.backends.stan.building import SAMPLER, built
from crossbayes.backends.stan.library import Library

PROGRAM = """
data { int N; int K; matrix[N, K] x; vector[N] y; }
parameters { vector[K] b; real<lower=0> sigma; }
model { target += normal_lpdf(b | 0, 1) + normal_lpdf(sigma | 0, 1) + normal_lpdf(y | x * b, sigma); }
"""


def through_files(entry, data, points, folder):
    cmdstanpy.write_stan_json(str(folder / "data.json"), data)
    began = time.perf_counter()
    (folder / "points.json").write_bytes(orjson.dumps({"params_r": points}, option=orjson.OPT_SERIALIZE_NUMPY))
    command = f"log_prob unconstrained_params={folder}/points.json data file={folder}/data.json output"
    command += f" file={folder}/out.csv sig_figs=17"
    subprocess.run([entry.folder / SAMPLER, *command.split()], check=True, capture_output=True)
    lines = [line for line in (folder / "out.csv").read_bytes().splitlines(keepends=True) if not line.startswith(b"#")]
    table = pyarrow.csv.read_csv(pyarrow.py_buffer(b"".join(lines)))
    return time.perf_counter() - began, table.column(0).to_numpy()


def timed(function, points):
    began = time.perf_counter()
    function(points)
    return time.perf_counter() - began


def main():
    entry, rng = built(PROGRAM, print), np.random.default_rng(0)
    for rows, predictors in ((30, 2), (30, 9), (100, 49), (1000, 9)):
        data = {"N": rows, "K": predictors, "x": rng.normal(size=(rows, predictors)), "y": rng.normal(size=rows)}
        library, points = Library(entry, data), rng.normal(size=(16384, predictors + 1))
        with tempfile.TemporaryDirectory() as folder:
            runs = [
                (
                    *through_files(entry, data, points, Path(folder)),
                    timed(library.gradient, points),
                    timed(library.evaluate, points),
                )
                for _ in range(5)
            ]
        assert np.allclose(runs[0][1], library.evaluate(points), rtol=1e-12)
        files, gradient, density = (np.median([run[i] for run in runs]) for i in (0, 2, 3))
        print(
            f"{rows} rows, {predictors + 1} parameters: {len(points) / files:,.0f} a second through files; "
            f"{files / gradient:.1f} times that with the gradient, and {files / density:.1f} times without"
        )


if __name__ == "__main__":
    main()
