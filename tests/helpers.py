import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import optimize, special, stats

import crossbayes
from crossbayes.backends.processes.engines import samplers_for, silent
from crossbayes.inference.inquiry import Inquiry
from crossbayes.runners.run.job import Job, Options

ROOT = Path(__file__).parent.parent
FITNESS = ROOT / "configs" / "fitness.yaml"
SAMPLERS = ("pymc", "numpyro", "stan")
# With the grand mean integrated out by hand and SciPy's dblquad over the rest; tests/runners/test_fitness.py redoes it.
FITNESS_LOG_BF = {"H0": 0.0, "H1": 5.795971752, "H+": 6.489031436}


def study(priors, likelihoods, hypotheses=None, data=None, **sections):
    model = {"priors": priors, "likelihoods": likelihoods, **sections}
    return {"model": model | ({"hypotheses": hypotheses} if hypotheses else {}), "data": data or {}}


def run(source, backends="reference", **options):
    return crossbayes.run(source, backends=backends, progress=False, **options).record


def outcome_of(loaded, progress=silent):
    """The main job alone, on a study that is already loaded."""
    with samplers_for(loaded.backends, progress) as samplers:
        return Job(Inquiry.of(loaded), samplers, Options()).run()


def command(*arguments, **options):
    call = [sys.executable, "-m", "crossbayes", *map(str, arguments)]
    return subprocess.run(call, capture_output=True, text=True, check=False, **options)


def command_json(*arguments, **options):
    done = command(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_close(row, key, want, slack=1e-8):
    """Within five of its own errors, which must be small enough for that to mean something."""
    got, error = float(row[key]), row["error" if key == "log_bf" else f"{key}_error"]
    assert row["reliable"], row
    assert error < (0.06 if row["method"] == "savage_dickey" else 0.01), row
    assert got == want or abs(got - want) <= 5 * error + slack, (row, want)


def assert_evidence(record, want, backends=(), key="log_evidence", slack=1e-8):
    """The headline, every reliable estimate, and one from each of the backends."""
    assert record["exit_code"] == 0, (
        record["warnings"],
        record["failures"],
        [c for c in record["agreement"]["checks"] if not c["passed"]],
    )
    for name, value in want.items():
        rows = [
            row for row in record["estimates"] if row["hypothesis"] == name and row["reliable"] and row[key] is not None
        ]
        for row in (record["hypotheses"][name], *rows):
            assert_close(row, key, value, slack)
        assert {row["backend"] for row in rows} >= set(backends)


def log_integral(log_density, start, inside=lambda points: True):
    """Importance sampling from a wide Student t at the mode: an oracle that shares no code with the product."""
    mode = optimize.minimize(lambda x: -log_density(x[:, None])[0], np.array(start, dtype=float))
    centre, covariance, size = mode.x, mode.hess_inv, len(start)
    uniform = stats.qmc.Sobol(size + 1, rng=1).random_base2(17)
    standard = stats.norm.ppf(uniform[:, 1:]) / np.sqrt(stats.chi2.ppf(uniform[:, :1], 5) / 5)
    for _ in range(2):  # the second pass has the posterior's own moments
        root = np.linalg.cholesky(covariance)
        points = centre + standard @ root.T
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(log_density(points.T), nan=-np.inf) - stats.multivariate_t(
                centre, covariance, df=5
            ).logpdf(points)
        weights = special.softmax(logs)
        centre, covariance = weights @ points, np.atleast_2d(np.cov(points.T, aweights=weights))
    return special.logsumexp(logs, b=np.broadcast_to(inside(points.T), logs.shape) / len(logs))
