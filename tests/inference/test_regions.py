"""The prior mass of a region, and the probabilities of hypotheses that lie inside others."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import crossbayes
from crossbayes.evidence.estimate import Estimate
from crossbayes.inference import prior_mass
from crossbayes.studies.load import load_study
from tests.helpers import FITNESS, FITNESS_LOG_BF, assert_evidence, run, study


def mass_of(priors, region, seed=0):
    checked = load_study(study(priors, {"y": "Normal(0, 1)"}, {"H": region}, {"y": 0})).checked
    return prior_mass.log_prior_mass(checked.hypotheses[0], checked.values, np.random.default_rng(seed))


def alike(prior, names="pq"):
    return dict.fromkeys(names, prior)


VAGUE = "Gamma(0.001, 0.001)"


@pytest.mark.parametrize(
    ("priors", "region", "want"),
    [
        (alike(VAGUE), "p > q", 1 / 2),
        (alike(VAGUE, "pqr"), "p < q < r", 1 / 6),
        (alike(VAGUE, "pqrst"), "p < q < r < s < t", 1 / 120),
        ({"p[3]": VAGUE}, "p[2] < p[0] < p[1]", 1 / 6),
        (alike(VAGUE), "p > 1000 * q", special.betainc(0.001, 0.001, 1 / 1001)),
        (alike(VAGUE), "q / p > 1000", special.betainc(0.001, 0.001, 1 / 1001)),
        ({"p": VAGUE, "q": "Gamma(0.003, 1)"}, "p < q", special.betainc(0.001, 0.003, 1 / 1001)),
        (alike("InverseGamma(0.001, 0.001)"), "p > q", 1 / 2),
        (alike("LogNormal(0, 1000)"), "p > q", 1 / 2),
        (alike("Beta(0.001, 0.001)", "pqr"), "p > q > r", 1 / 6),
        (alike("Beta(0.01, 0.01)"), "p + q < 1", 1 / 2),
        ({"t": VAGUE, "p": "Normal(0, 1 / sqrt(t))"}, "p > 0", 1 / 2),
        (alike("Cauchy(0, 1)"), "p - q > 1e5", stats.cauchy.sf(1e5, 0, 2)),
        (alike("Cauchy(0, 1)", "pqr"), "p - q + r > 1e5", stats.cauchy.sf(1e5, 0, 3)),
        (alike("Cauchy(0, 1)", "pqrstu"), "p + q + r + s + t + u > 1e7", stats.cauchy.sf(1e7, 0, 6)),
        (alike("Normal(0, 1)", "pqr"), "p + q + r > 20", stats.norm.sf(20, 0, 3**0.5)),
    ],
)
def test_a_mass_whose_draws_tie_or_that_lies_in_several_arms(priors, region, want):
    mass = mass_of(priors, region)
    assert mass.reliable
    assert abs(mass.value - np.log(want)) < 5 * mass.error + 1e-9 < 0.1


def test_a_mass_far_below_the_smallest_double():
    mass = mass_of({"p": "Normal(600, 1)", "q": "Normal(0, 1)"}, "p < q")
    assert (mass.reliable, mass.value) == (True, pytest.approx(stats.norm.logcdf(0, 600, 2**0.5), abs=1e-5))


def test_ties_that_cannot_be_resolved_are_flagged():
    assert mass_of(alike(VAGUE, "pqrs"), "(p - q) * (r - s) > 0").reason.code == "beyond_a_double"


def test_two_estimates_that_disagree_are_flagged_however_small_one_error_is(monkeypatch):
    monkeypatch.setattr(prior_mass, "_of_weights", lambda prior: Estimate(np.log(0.25), 1e-9))
    assert mass_of(alike("Normal(0, 1)"), "p > q").reason.code == "estimates_disagree"


def test_an_order_of_rates_under_vague_priors_passes_every_check():
    hypotheses = {"H1": "unconstrained", "more": "p > q", "less": "p < q"}
    record = run(study(alike(VAGUE), {"k": "Poisson([p, q])"}, hypotheses, {"k": [12, 5]}))
    share = special.betainc(5.001, 12.001, 0.5)
    assert_evidence(record, {"more": np.log(2 * share), "less": np.log(2 - 2 * share)}, key="log_bf")


def test_regions_take_their_share_of_the_model_that_holds_them():
    result = crossbayes.run(FITNESS, backends="reference", progress=False)
    rows, (_, whole, above) = result.record["hypotheses"], np.exp(list(FITNESS_LOG_BF.values()))
    assert [(row["within"], row["prior_probability"]) for row in rows.values()] == [
        (None, 0.5),
        (None, 0.5),
        ("H1", 0.25),
    ]
    want = np.array([1, whole, above / 2]) / (1 + whole)
    assert [row["posterior_probability"] for row in rows.values()] == pytest.approx(want, abs=1e-6)
    assert "The probability of H1 includes H+." in repr(result)


def one_mean(hypotheses, **sections):
    return run(study({"m": "Normal(0, 1)"}, {"y": "Normal(m, 1)"}, hypotheses, {"y": 1.2}, **sections))


def test_without_the_whole_model_or_with_stated_weights_regions_stand_alone():
    sides = {"H0": "m == 0", "H+": "m > 0", "H-": "m < 0"}
    stated = one_mean(sides | {"H1": "unconstrained"}, prior_probabilities=dict.fromkeys([*sides, "H1"], 1))
    for record in (one_mean(sides), stated):
        rows = record["hypotheses"].values()
        assert {(row["within"], row["prior_probability"]) for row in rows} == {(None, 1 / len(rows))}
        assert sum(row["posterior_probability"] for row in rows) == pytest.approx(1)


def test_families_count_no_part_of_a_model_twice():
    hypotheses = {"H0": "m == 0", "H1": "unconstrained", "H+": "m > 0", "H-": "m < 0"}
    families = {"effect": ["H1", "H+"], "whole": ["H1"], "positive": ["H+"]}
    rows = one_mean(hypotheses, families=families)["families"]
    null = stats.norm.pdf(1.2)
    below, above = (
        integrate.quad(lambda m: stats.norm.pdf(m) * stats.norm.pdf(1.2, m), *ends)[0] for ends in ((-9, 0), (0, 9))
    )
    want = [(below + above) / null] * 2 + [3 * above / (null + below)]
    assert np.exp([row["log_bf"] for row in rows.values()]) == pytest.approx(want, rel=1e-6)
    del hypotheses["H-"]
    assert "not listed" in one_mean(hypotheses, families=families)["families"]["positive"]["reason"]


@pytest.mark.parametrize("region", ["Phi(p + q) > Phi(p)", "expit(p) - expit(q) > 0", "0 < exp(p) - exp(q)"])
def test_links_that_saturate_do_not_tie(region):
    mass = mass_of(alike("Normal(0, 1000)"), region)
    assert mass.reliable
    assert mass.value == pytest.approx(np.log(0.5), abs=5 * mass.error + 1e-9)
    assert mass.error < 1e-3


def test_links_are_seen_through_deterministics_and_indices():
    priors, rates = {"a[2]": "Normal(0, 30)"}, {"rate": "Phi(a)", "gain": "rate[1] - rate[0]"}
    source = study(priors, {"k": "Binomial(20, rate)"}, {"P": "gain > 0"}, {"k": [5, 12]}, deterministics=rates)
    a = np.linspace(-6, 6, 4001)
    low, high = (stats.norm.pdf(a, 0, 30) * stats.binom.pmf(k, 20, stats.norm.cdf(a)) for k in (5, 12))
    below = integrate.cumulative_simpson(low, x=a, initial=0)
    assert_evidence(run(source), {"P": np.log(2 * integrate.simpson(high * below, x=a))})


@pytest.mark.parametrize(
    ("priors", "region"),
    [
        (alike("Normal(0, 10)"), "Phi(p) / Phi(q) > 1"),
        (alike(VAGUE) | {"a": "Exponential(p)", "b": "Exponential(q)"}, "a > 2 * b"),
        ({"v": "Gamma(0.01, 0.01)", "t[3]": "Normal(1, v)"}, "t[0] < t[1] < t[2]"),
    ],
)
def test_other_values_that_round_to_a_tie_are_flagged(priors, region):
    assert mass_of(priors, region).reason.code == "beyond_a_double"


def test_a_mass_near_the_least_area_of_a_double_is_right_or_flagged():
    flagged = mass_of({"q": "Gamma(0.00218, 63)", "p": "Gamma(92.1, 0.0309)"}, "2 * p < q")
    assert flagged.reason.code == "beyond_a_double"  # it is exp(-776), and a part of it underflows
    mass = mass_of({"q": "Gamma(0.00218, 63)", "p": "Gamma(70, 0.0309)"}, "2 * p < q")
    assert mass.reliable
    assert mass.value == pytest.approx(np.log(special.betainc(70, 0.00218, 0.0309 / 126.0309)), abs=5 * mass.error)
    far = mass_of({"p": "Normal(80, 1)", "q": "Normal(0, 1)"}, "p < q")
    assert far.reliable
    assert far.value == pytest.approx(special.log_ndtr(-80 / 2**0.5), abs=5 * far.error)


def test_a_vague_precision_does_not_move_the_mass_of_an_order():
    mass = mass_of({"tau": VAGUE, "t[3]": "Normal(0, 1 / sqrt(tau))"}, "t[0] < t[1] < t[2]")
    assert mass.reliable
    assert mass.value == pytest.approx(-np.log(6), abs=5 * mass.error + 1e-9)


def test_a_region_inside_one_value_of_an_indicator():
    hypotheses = {"H0": "z == 0", "H1": "z == 1", "H+": "z == 1 and b > 0"}
    priors, y = {"z": "Bernoulli(w)", "b": "Normal(0, 1)"}, 1.3
    source = study(priors, {"y": "Normal(z * b, 1)"}, hypotheses, {"y": y}, constants={"w": 0.5})
    rows = run(source, constants={"w": 0.2})["hypotheses"]
    assert [row["prior_probability"] for row in rows.values()] == pytest.approx([0.8, 0.2, 0.1])
    effect = 1 / (1 + 4 * stats.norm.pdf(y) / stats.norm.pdf(y, 0, 2**0.5))
    want = [1 - effect, effect, effect * stats.norm.cdf(y / 2**0.5)]
    assert [row["posterior_probability"] for row in rows.values()] == pytest.approx(want, abs=1e-6)
