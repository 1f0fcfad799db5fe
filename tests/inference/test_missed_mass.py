"""A prior far from the data makes a mode on each side. Whoever finds the heavier one, it must count."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import crossbayes
from crossbayes.inference import problem
from tests.awkward_models import KINDS, Positive, Real, Rows, awkward_model
from tests.brute_force import POSITIVE, REAL, each
from tests.helpers import assert_close, assert_evidence, run, study

WARM = np.random.default_rng(0).normal(37, 0.3, 200)
PRIORS = {"mu": "Normal(0, 1)", "s": "HalfCauchy(5)"}
TEMPERATURES = study(PRIORS, {"y": "Normal(mu, s)"}, data={"y": WARM})


def regression_evidence(y, design):
    """With standard normal coefficients in closed form, and the HalfCauchy(5) scale on a grid."""
    axes, singular, _ = np.linalg.svd(design, full_matrices=False)
    along, u = axes.T @ y, np.linspace(-12, 12, 100_001)
    rest, variances = np.square(y - axes @ along).sum(), np.exp(2 * u)[:, None] + singular**2
    logs = -0.5 * (rest * np.exp(-2 * u) + (along**2 / variances + np.log(variances)).sum(axis=1))
    logs += stats.halfcauchy.logpdf(np.exp(u), 0, 5) + u * (1 - len(y) + len(singular)) - len(y) * np.log(2 * np.pi) / 2
    return special.logsumexp(logs) + np.log(u[1] - u[0])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rows", [200, 150, 143, 120])
def test_the_heavier_of_the_priors_and_the_datas_mode_wins_or_both_count(seed, rows):
    record = run(TEMPERATURES, data={"y": WARM[:rows]}, seed=seed)
    assert_evidence(record, {"H1": regression_evidence(WARM[:rows], np.ones((rows, 1)))})


def test_one_group_on_the_datas_side_and_one_on_the_priors():
    priors = {"a": "Normal(0, 1)", "b": "Normal(0, 1)", "s": "HalfCauchy(5)", "t": "HalfCauchy(5)"}
    source = study(priors, {"y": "Normal(a, s)", "z": "Normal(b, t)"}, data={"y": WARM, "z": WARM[:100]})
    want = sum(regression_evidence(WARM[:rows], np.ones((rows, 1))) for rows in (200, 100))
    assert_evidence(run(source), {"H1": want})


def test_a_backend_finds_what_the_shared_search_missed_and_the_reference_is_told(monkeypatch):
    survey = problem.survey

    def blind(terrain, rng, leads=()):
        found = survey(terrain, rng, leads)
        at_the_prior = replace(found.modes[0], point=np.array([3.6, 5.0]), factor=np.diag([0.05, 1]), log_density=-1e3)
        return found if len(leads) else replace(found, modes=[at_the_prior])

    monkeypatch.setattr(problem, "survey", blind)
    want = regression_evidence(WARM, np.ones((200, 1)))
    assert abs(run(TEMPERATURES)["hypotheses"]["H1"]["log_evidence"] - want) > 100
    record = run(TEMPERATURES, "numpyro,reference")
    assert_evidence(record, {"H1": want}, ["numpyro", "reference"])
    assert "its own search" in record["estimates"][0]["remedies"][0]


@pytest.mark.parametrize("seed", [1, 2])
def test_the_datas_mode_among_more_parameters_than_the_shared_search_takes(seed):
    rng = np.random.default_rng(0)
    predictors = rng.normal(size=(260, 45))
    y = 37 + predictors @ rng.normal(0, 0.3, 45) + rng.normal(0, 0.3, 260)
    source = study(PRIORS | {"b[45]": "Normal(0, 1)"}, {"y": "Normal(mu + X @ b, s)"}, data={"y": y, "X": predictors})
    want = regression_evidence(y, np.column_stack([np.ones(260), predictors]))
    assert_evidence(run(source, "numpyro", seed=seed), {"H1": want}, ["numpyro"])


def test_every_point_of_a_curve_finds_the_mode_that_takes_over():
    y = np.random.default_rng(1).normal(np.repeat([0, 15], [12, 20]))
    hypotheses = {"H0": "mu == 0", "H1": "unconstrained"}
    source = study({"mu": "Normal(0, 10)"}, {"y": "StudentT(3, mu, 1)"}, hypotheses, {"y": y})
    for point in run(source, sequential={"start": 20})["sequential"]:
        rows = Rows("StudentT(3, ", y[: point["at"]["rows"]])
        want = rows.over_location(Real("Normal(", 0, 10), 1) - rows.at(np.zeros(1), 1)[0]
        assert_close(point["hypotheses"]["H1"], "log_bf", want)


def test_simulated_data_sets_on_either_side_of_the_switch(tmp_path):
    source = study(PRIORS, {"y": "Normal(mu, s)"}, {"H0": "mu == 0", "H1": "unconstrained"}, {"y": WARM[:140]})
    options = {"at": {"mu": "Uniform(33, 41)", "s": 0.3}, "datasets": 24, "backends": "reference", "progress": False}
    record = crossbayes.simulate(source, under="H1", out=tmp_path / "out", save_data=True, **options).record
    sets = np.loadtxt(tmp_path / "out" / "data.csv", delimiter=",", skiprows=1, usecols=3).reshape(24, -1)
    null = [Positive("HalfCauchy", 5).integral(lambda u, y=y: Rows("Normal(", y).at(0, np.exp(u)), [3.6]) for y in sets]
    want = each(lambda y: regression_evidence(y, np.ones((140, 1))))(sets) - null
    assert want.min() < 20 < 60 < want.max()
    assert (np.abs(record["log_bf"]["H1"] - want) < 5 * np.array(record["error"]["H1"]) + 1e-7).all()


@pytest.mark.parametrize("seed", [*range(3 * len(KINDS)), 54, 128])
def test_awkward_random_models_against_brute_force(seed):
    _, source, answer = awkward_model(seed)
    assert_evidence(run(source, seed=seed), {"H": answer()}, slack=1e-7)


def test_the_brute_force_has_scipys_densities():
    x = np.array([0.2, 1.7])
    real = stats.norm, stats.cauchy, stats.t(3), stats.t(10), stats.laplace, stats.logistic
    assert [own(x) for own in REAL.values()] == pytest.approx(np.array([each.logpdf(x) for each in real]))
    positive = [stats.halfnorm.pdf(x), stats.halfcauchy.pdf(x), 2 * stats.t.pdf(x, 4), stats.expon.pdf(x)]
    positive += [stats.gamma.pdf(x, 0.5), stats.invgamma.pdf(x, 2), stats.lognorm.pdf(x, 1)]
    assert [np.exp(own(np.log(x))) / x for own, _ in POSITIVE.values()] == pytest.approx(np.array(positive))


def test_each_of_many_groups_takes_a_side_of_its_own():
    rows = np.random.default_rng(1).normal(size=(22, 20))
    rows[-2:] = 12 + np.array([[0.05], [0.7]]) * rows[-2:]
    data = {"y": rows.ravel(), "g": np.repeat([f"g{j:02}" for j in range(22)], 20).tolist()}
    source = study({"mu[g]": "Normal(0, 1)", "s[g]": "HalfCauchy(5)"}, {"y": "Normal(mu[g], s[g])"}, data=data)
    want = sum(regression_evidence(y, np.ones((20, 1))) for y in rows)
    assert_close(run(source, "numpyro")["hypotheses"]["H1"], "log_evidence", want)


@pytest.mark.parametrize("seed", [390, 585])
def test_a_peak_at_each_observation_and_a_posterior_pressed_to_an_edge(seed):
    _, source, answer = awkward_model(seed)
    assert_evidence(run(source, seed=seed), {"H": answer()}, slack=1e-7)


def test_mass_in_a_funnel_beside_a_mode():
    """Either the effect is huge, or the datum is an outlier and the effect is nil. Centred, that is no mode."""

    def given(log_tau, log_effect):
        tau, effect = np.exp([log_tau, log_effect])
        both_signs = stats.t.pdf(9000, 3, effect, 30) + stats.t.pdf(9000, 3, -effect, 30)
        return stats.gamma.pdf(tau, 0.5, scale=60) * tau * stats.t.pdf(effect, 3, 0, tau) * effect * both_signs

    log_tau = np.linspace(-40, 9, 981)
    log_effect = np.union1d(np.linspace(-60, 16, 3041), np.log(np.linspace(7000, 11000, 4001)))
    inner = [np.trapezoid(given(np.full(len(log_effect), each), log_effect), log_effect) for each in log_tau]
    source = study(
        {"tau": "Gamma(0.5, 1 / 60)", "m": "StudentT(3, 0, tau)"}, {"y": "StudentT(3, m, 30)"}, data={"y": [9000]}
    )
    assert_evidence(
        run(source, "numpyro,reference"), {"H1": np.log(np.trapezoid(inner, log_tau))}, ["reference"], slack=1e-4
    )
