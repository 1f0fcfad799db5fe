"""The main job, on all backends."""

import json
import math
import re

import arviz
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import crossbayes
from tests.helpers import FITNESS, FITNESS_LOG_BF, SAMPLERS, assert_evidence, command, run, study


@pytest.fixture(scope="module")
def result():
    return crossbayes.run(FITNESS, kernel_density=True, progress=False)


def test_the_expected_values_by_an_independent_integral():
    table = pd.read_csv(FITNESS.parent / "data" / "fitness.csv")
    z, side = stats.zscore(table["score"]), np.where(table["group"] == "club", 0.5, -0.5)

    def joint(sigma, delta):
        """Both z and side sum to zero, so the grand mean leaves a factor that depends on sigma alone."""
        log_likelihood = -np.square(z - delta * sigma * side).sum() / (2 * sigma**2) - 60 * math.log(sigma) + 30
        return math.exp(log_likelihood - sigma**2 / 2) / math.sqrt(1 + 60 / sigma**2)

    def between(low, high):
        return integrate.dblquad(
            lambda s, d: joint(s, d) / (math.pi * 0.707 * (1 + (d / 0.707) ** 2)), low, high, 0.3, 2.5, epsrel=1e-10
        )[0]

    null, above, below = integrate.quad(joint, 0.3, 2.5, args=(0,), epsrel=1e-11)[0], between(0, 4), between(-2, 0)
    assert math.log((above + below) / null) == pytest.approx(FITNESS_LOG_BF["H1"], abs=1e-8)
    assert math.log(2 * above / null) == pytest.approx(FITNESS_LOG_BF["H+"], abs=1e-8)


def test_every_backend_and_method_finds_the_bayes_factors(result):
    assert_evidence(result.record, FITNESS_LOG_BF, [*SAMPLERS, "reference"], key="log_bf")
    rows = (
        result.estimates.query("hypothesis == 'H1'").set_index(["method", "backend"])["log_bf"] - FITNESS_LOG_BF["H1"]
    )
    for backend in SAMPLERS:
        assert abs(math.expm1(rows["bridge", backend])) < 0.001
        assert abs(math.expm1(rows["savage_dickey", backend])) < 0.08
    assert abs(rows["quadrature", "reference"]) < 1e-6


def test_the_densities_agree_and_every_level_is_checked(result):
    values = result.checks.query("test == 'value'")
    assert set(values["backends"]) == {"reference", *(f"{backend}, reference" for backend in SAMPLERS)}
    assert values["statistic"].max() < 1e-9
    assert set(result.checks["level"]) == {"density", "sampler", "posterior", "evidence"}


def test_probabilities_and_the_posterior(result):
    assert result.hypotheses.loc["H1", "probability_vs_reference"] == pytest.approx(328.972 / 329.972, abs=1e-7)
    assert result.hypotheses.loc["H+", "posterior_mass"] == pytest.approx(657.886 / 2 / 328.972, abs=1e-5)
    for row in result.posterior.query("hypothesis == 'H1' and name == 'delta'").itertuples():
        assert row.mean == pytest.approx(1.01733, abs=5 * row.mcse + 1e-5)
        assert (row.lower, row.upper) == pytest.approx((0.49, 1.55), abs=0.06)


def test_the_kernel_density_is_labelled_and_never_counts(result):
    smoothed = result.estimates.query("method == 'savage_dickey_kde'")
    assert len(smoothed) == 3
    assert not smoothed["reliable"].any()
    assert "kernel density" in repr(result)


def test_draws_open_in_arviz(result):
    summary = arviz.summary(result.draws("stan", "H1"), var_names="delta", round_to="none").loc["delta"]
    row = result.posterior.query("backend == 'stan' and hypothesis == 'H1' and name == 'delta'").iloc[0]
    assert (row["mean"], row["ess_bulk"], row["mcse"]) == pytest.approx(
        (summary["mean"], summary["ess_bulk"], summary["mcse_mean"]), rel=0.01
    )


@pytest.mark.parametrize("backend", SAMPLERS)
def test_show_prints_the_one_program_that_ran(result, backend):
    (source,) = [source for name, source in result.programs.items() if name.startswith(backend)]
    assert command("show", FITNESS, "--backend", backend).stdout == source
    assert "0.707" not in source


def test_a_seed_gives_the_same_numbers_whichever_backends_run_beside(result):
    def numbers(record):
        return [row for row in record["estimates"] if row["backend"] == "stan" and row["method"] == "bridge"]

    assert numbers(run(FITNESS, "stan")) == numbers(json.loads(result.to_json()))
    assert numbers(run(FITNESS, "stan", seed=7)) != numbers(result.record)


@pytest.mark.parametrize("backend", ["pymc:nutpie", "pymc:nuts", "numpyro:blackjax"])
def test_another_sampler_is_a_backend_like_any_other(backend):
    assert_evidence(run(FITNESS, f"{backend},reference"), FITNESS_LOG_BF, [backend], key="log_bf")


@pytest.mark.parametrize("backends", ["numpyro,reference", "numpyro,stan"])
def test_the_first_answer_comes_marked_and_beside_the_json(backends):
    done = command("run", FITNESS, "--backends", backends, "--json")
    early = [line for line in done.stderr.splitlines() if line.startswith("Not yet cross-checked: ")]
    said = [float(re.search(r"are ([\d.]+)", line)[1]) for line in early]
    assert np.log(said) == pytest.approx([FITNESS_LOG_BF["H1"], FITNESS_LOG_BF["H+"]], abs=0.003)
    assert json.loads(done.stdout)["agreement"]["passed"]


def test_there_is_no_first_answer_if_it_is_the_last_or_unreliable(capsys):
    crossbayes.run(FITNESS, backends="reference")
    improper = study({"a": "Flat()", "b": "Flat()"}, {"y": "Normal(a + b, 1)"}, data={"y": [1, 2, 4]})
    assert not crossbayes.run(improper | {"sampling": {"draws": 100, "tune": 100}}, backends="stan,reference").sound
    assert "Not yet" not in capsys.readouterr().err
