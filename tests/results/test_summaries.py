"""Means and sds are given only where they exist; medians and intervals always."""

import numpy as np
import pytest
from scipy import stats

import crossbayes
from crossbayes.evidence.modes import find_modes
from crossbayes.evidence.quadrature.integrate import Integrand, integrate
from tests.helpers import assert_evidence, run, study


def rows_of(record, backend="reference"):
    return {row["name"]: row for row in record["posterior"] if row["backend"] == backend}


def moments(row):
    return (row["mean"] is not None) + (row["sd"] is not None)


@pytest.mark.parametrize("backend", ["reference", "numpyro"])
def test_ratios_and_exponentials(backend):
    derived = {
        "ratio": "p / q",
        "back": "q / p",
        "root": "p / q**0.6",
        "log_ratio": "log(p / q)",
        "odds": "q / (1 - q)",
    }
    derived |= {"inverse": "1 / m", "inverse_square": "1 / square(m)", "squashed": "expit(1 / m)", "e": "exp(m / 4)"}
    priors = {"p": "Beta(1, 1)", "q": "Beta(1, 1)", "m": "Normal(0, 10)"}
    source = study(
        priors, {"k": "Binomial(20, [p, q])", "y": "Normal(m, 1)"}, None, {"k": [5, 0], "y": 8}, deterministics=derived
    )
    result = crossbayes.run(source, backends=backend, progress=False)
    rows = rows_of(result.record, backend)
    assert [moments(rows[name]) for name in derived if name != "root"] == [0, 2, 2, 2, 0, 0, 2, 2]
    assert rows["root"]["sd"] is None
    assert ("do not exist" in rows["ratio"]["reason"], "reason" in rows["back"]) == (True, False)
    assert rows["back"]["mean"] == pytest.approx(21 / 5 / 22, abs=5 * rows["back"]["mcse"])
    assert rows["inverse"]["median"] == pytest.approx(1.01 / 8, rel=0.01)
    assert "do not exist" in repr(result)
    assert "ratio" in result.html()


@pytest.mark.parametrize(("count", "existing"), [(2, 0), (3, 1), (5, 2)])
def test_a_mean_with_a_students_t_posterior(count, existing):
    y = np.array([1.0, 3.0, 2.2, 0.4, 1.7])[:count]
    rows = rows_of(run(study({"m": "Flat()", "s": "Jeffreys()"}, {"y": "Normal(m, s)"}, data={"y": y})))
    exact = stats.t(count - 1, y.mean(), stats.sem(y))
    assert moments(rows["m"]) == moments(rows["s"]) == existing
    assert rows["m"]["median"] == pytest.approx(y.mean(), abs=0.02 * stats.sem(y))
    if existing:
        assert rows["s"]["mean"] == pytest.approx(
            stats.chi(count - 1).expect(lambda x: y.std() * count**0.5 / x), abs=5 * rows["s"]["mcse"]
        )
    if existing == 2:
        assert rows["m"]["sd"] == pytest.approx(exact.std(), rel=0.005)


def test_the_interval_of_a_costly_density():
    # Gamma rows do not collapse. With so small a shape they say little, and the posterior stays skewed.
    y = np.random.default_rng(0).uniform(0.5, 1.5, 20_000)
    row = rows_of(run(study({"a": "Gamma(2, 1)"}, {"y": "Gamma(1e-4, a * 1e-4)"}, data={"y": y})))["a"]
    exact = stats.gamma(4, scale=1 / (1 + 1e-4 * y.sum()))
    assert [row["lower"], row["median"], row["upper"]] == pytest.approx(exact.ppf([0.025, 0.5, 0.975]), abs=0.002)


@pytest.mark.parametrize("dimension", [2, 3, 4])
@pytest.mark.parametrize("shape", [1.5, 4, 50])
def test_quantiles_from_a_grid_that_had_to_stay_coarse(dimension, shape):
    shear = np.eye(dimension) + 0.5 * np.eye(dimension, k=1)

    def log_density(points):
        with np.errstate(over="ignore"):
            return (shape * (points @ shear) - np.exp(points @ shear)).sum(axis=1)

    spread = integrate(Integrand(log_density, 10**5), find_modes(log_density, np.zeros((1, dimension))), 1e-3).spread()
    shares = [0.025, 0.5, 0.975]
    for x in np.exp(spread.points @ shear).T:
        found = np.quantile(x, shares, weights=spread.weights, method="inverted_cdf")
        assert found == pytest.approx(
            stats.gamma.ppf(shares, shape), abs=(0.02 if dimension < 4 else 0.05) * shape**0.5
        )


def test_hyperpriors_that_nothing_uses_drop_out():
    priors = {"g": "InverseGamma(0.5, 0.125)", "w": "Bernoulli(0.5)", "a": "Normal(w, sqrt(g))", "new": "Normal(0, g)"}
    hypotheses = {"H0": "a == 0.5", "H1": "unconstrained"}
    source = study(
        priors, {"y": "Normal(a, 1)"}, hypotheses, {"y": 2}, deterministics={"sd": "sqrt(g)", "twice": "2 * a"}
    )
    result = crossbayes.run(source, backends="reference", progress=False)
    assert_evidence(result.record, {"H0": stats.norm.logpdf(2, 0.5)})
    assert result.record["hypotheses"]["H0"]["method"] == "direct"
    assert set(result.posterior.query("hypothesis == 'H0'")["name"]) == {"a", "twice"}
    assert set(result.draws(hypothesis="H0")["posterior"].data_vars) == {"a", "twice"}
    assert {row["hypothesis"] for row in result.record["finite"]} == {"H1"}


def test_every_element_of_a_long_vector_is_followed_into_its_tail():
    counts = np.where(np.arange(16) == 14, 1, 20)
    source = study(
        {"rate[16]": "Gamma(1, 0.1)"}, {"k": "Poisson(rate)"}, data={"k": counts}, deterministics={"wait": "1 / rate"}
    )
    rows = {row["name"]: row for row in run(source, "numpyro")["posterior"]}
    assert [name for name, row in rows.items() if row["sd"] is None] == ["wait[14]"]  # InverseGamma(2)
