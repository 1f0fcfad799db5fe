"""How often the cross-check catches faulty draws, how often it cries wolf, and whether stated errors hold.

python -m benchmarks.check_power power|false-alarms|savage-dickey [--seeds N] [--backends a,b] [--models a,b]
"""

import argparse
from functools import partial

import numpy as np

import tests.conftest  # noqa: F401  (it makes the planted backend visible)
from crossbayes.studies.model_files import library_file
from tests.helpers import FITNESS, FITNESS_LOG_BF, run

SOUND = (
    *("binomial", "two_proportions", "multinomial", "poisson_rates", "jzs_paired", "jzs_two_sample", "correlation"),
    *("two_sample_robust", "logistic_regression", "meta_analysis", "anova_ordered", "random_intercepts"),
)


def failed_checks(record):
    return [check for check in record["agreement"]["checks"] if not check["passed"]]


def power(seeds, backends):
    import planted

    for fault in ("too wide", "shifted"):
        with planted.planting(fault):
            blamed = [
                {
                    name
                    for check in failed_checks(run(FITNESS, f"planted,{backends}", seed=seed))
                    for name in check["blamed"]
                }
                for seed in seeds
            ]
        print(
            f"{fault}: caught {sum(map(bool, blamed))}, blamed rightly {blamed.count({'planted'})}, of {len(seeds)}",
            flush=True,
        )


def misses(record):
    """Each sampler's distance from the quadrature, in stated errors, where the quadrature's own error is negligible."""
    rows = [row for row in record["estimates"] if row["reliable"]]
    exact = {row["hypothesis"]: row for row in rows if row["method"] == "quadrature"}
    for row in (row for row in rows if row["method"] == "bridge" and row["hypothesis"] in exact):
        truth, error = exact[row["hypothesis"]], row["log_evidence_error"]
        if truth["log_evidence_error"] < error / 10:
            yield row["backend"], abs(row["log_evidence"] - truth["log_evidence"]) / error


def false_alarms(seeds, backends, models):
    distances = {}
    for name in models:
        records = [run(library_file(name), backends, seed=seed) for seed in seeds]
        repeated = sum(bool(record["agreement"]["repeated"]) for record in records)
        failed = [record for record in records if record["exit_code"]]
        print(f"{name}: {len(failed)} false alarms in {len(seeds)} runs; {repeated} drew afresh", flush=True)
        for record in failed:
            print(failed_checks(record), record["warnings"], flush=True)
        for backend, distance in (pair for record in records for pair in misses(record)):
            distances.setdefault(backend, []).append(distance)
    for backend, own in distances.items():
        print(f"{backend}: {np.mean(np.less(own, 2.1)):.1%} of {len(own)} within 2.1 errors; the worst {max(own):.1f}")


def savage_dickey(seeds, backends):
    rows = [
        row
        for seed in seeds
        for row in run(FITNESS, backends, seed=seed)["estimates"]
        if row["method"] == "savage_dickey"
    ]
    for backend in dict.fromkeys(row["backend"] for row in rows):
        own = [row for row in rows if (row["backend"], row["hypothesis"]) == (backend, "H1")]
        rmse = np.sqrt(np.mean([(row["log_bf"] - FITNESS_LOG_BF["H1"]) ** 2 for row in own]))
        print(
            f"{backend}: RMSE {rmse:.3f}, stated {np.mean([row['error'] for row in own]):.3f}, reliable "
            f"{sum(row['reliable'] for row in own)} of {len(own)}"
        )


if __name__ == "__main__":
    jobs = {"power": power, "false-alarms": false_alarms, "savage-dickey": savage_dickey}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--backends", default="pymc,numpyro,stan,reference")
    parser.add_argument("--models", default=",".join(SOUND), help="for false-alarms")
    options = parser.parse_args()
    jobs["false-alarms"] = partial(false_alarms, models=options.models.split(","))
    jobs[options.job](range(1, options.seeds + 1), options.backends)
