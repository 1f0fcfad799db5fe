"""Conditions, slices, names in backquotes, ordered priors and wrappers: what they mean, and what is refused."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import crossbayes
from crossbayes import StudyError
from crossbayes.errors import Place
from crossbayes.models.language.expressions import text_of
from crossbayes.models.language.parse import parse_distribution
from crossbayes.reports.mathematics import mathml
from crossbayes.studies.load import load_study
from tests.helpers import assert_evidence, run, study

Y = [0.4, -0.3, 1.1, 0.2]


def normal_evidence(y, design):
    """Of y ~ Normal(design * b, 1), with a standard normal b."""
    return stats.multivariate_normal.logpdf(y, cov=np.eye(len(y)) + np.outer(design, design))


@pytest.mark.parametrize(
    "text",
    [
        'Censored(Weibull(k, exp(b * (arm == "a b"))), right=`lost.to follow-up`, end=until)',
        "Mixture([w, 1 - w], [Hurdle(Poisson(r[1:]), p), ZeroInflated(Geometric(q[:, 0]), p)])",
        "Ordered(Truncated(Normal(where((a < b) < c and not d or e, x[::2], 0), 1), lower=0))",
    ],
)
def test_text_is_written_back_as_it_was_read(text):
    law = parse_distribution(text, Place("a test"))
    assert text_of(law) == text
    assert "`" not in mathml(law)


def test_a_label_as_a_condition_and_a_column_in_backquotes():
    table = pd.DataFrame({"reaction time": [*Y, np.nan], "resid.ds": [1, 2, 3, 4, 5], "arm": [*"abba", "b"]})
    model = study({"b": "Normal(0, 1)"}, {"reaction time": 'Normal(b * (arm == "b") * `resid.ds`, 1)'})
    assert_evidence(run(model, data=table), {"H1": normal_evidence(Y, [0, 2, 3, 0])})


def test_a_limit_of_detection_written_as_a_condition_on_the_values(tmp_path):
    model = study(
        {"m": "Normal(0, 1)"}, {"mg/dl": "Censored(Normal(m, 1), left=`mg/dl` <= 0)"}, data={"mg/dl": [0, 1.2]}
    )
    want = integrate.quad(lambda m: stats.norm.pdf(m) * stats.norm.cdf(-m) * stats.norm.pdf(1.2, m), -12, 12)[0]
    assert_evidence(run(model, out=tmp_path / "result"), {"H1": math.log(want)})
    assert_evidence(run(tmp_path / "result" / "study.yaml"), {"H1": math.log(want)})


def test_a_lag_and_a_branch_that_is_undefined_through_a_deterministic():
    model = study(
        {"b": "Normal(0, 1)"},
        {"later": "Normal(where(y[:-1] > 0, effect, 0), 1)"},
        data={"y": Y},
        prepared={"later": "y[1:]"},
        deterministics={"effect": "b * log(y[:-1])"},
    )
    assert_evidence(run(model), {"H1": normal_evidence(Y[1:], [math.log(0.4), 0, math.log(1.1)])})


def test_a_row_that_is_dropped_takes_its_place_and_its_probabilities_with_it():
    likelihoods = {
        "y": "MultivariateNormal(0, s * exp(-distances(x)) + identity(len(x)))",
        "k": "Categorical(softmax(s * X))",
    }
    data = {"y": [1, None, 2], "x": [0, 1, 3], "k": [None, 1], "X": [[1, 2], [3, 4]]}
    values = load_study(study({"s": "Exponential(1)"}, likelihoods, data=data)).checked.values
    assert (values["distances(x)"].tolist(), values["X"].tolist()) == ([[0, 3], [3, 0]], [[3, 4]])


def test_an_ordered_prior_with_a_region():
    """The first of two ordered normals has the density 2 phi(a) (1 - Phi(a)), and is positive with the chance 1/4."""
    hypotheses = {"H1": "unconstrained", "H+": "a[0] > 0"}
    model = study({"a[2]": "Ordered(Normal(0, 1))"}, {"y": "Normal(a[0], 1)"}, hypotheses, {"y": 0.7})

    def area(start):
        return integrate.quad(lambda a: 2 * stats.norm.pdf(a) * stats.norm.sf(a) * stats.norm.pdf(0.7, a), start, 12)[0]

    assert_evidence(run(model), {"H1": math.log(area(-12)), "H+": math.log(4 * area(0))})


@pytest.mark.parametrize(
    ("prior", "law", "ends"),
    [
        ("SkewNormal(0.5, 2, 3)", stats.skewnorm(3, 0.5, 2), (-12, 20)),
        ("VonMises(2, 1.5)", stats.vonmises(1.5, 2), (-math.pi, math.pi)),
        ("ExGaussian(0.5, 2, 1.5)", stats.exponnorm(0.75, 0.5, 2), (-20, 80)),
        ("Wald(2, 3)", stats.invgauss(2 / 3, 0, 3), (0, 200)),
        ("Pareto(0.5, 9)", stats.pareto(9, 0, 0.5), (0.5, 90)),
    ],
)
def test_a_further_family_as_a_prior_with_a_region(prior, law, ends):
    model = study({"m": prior}, {"y": "Normal(m, 1)"}, {"H1": "unconstrained", "H+": "m > 1"}, {"y": 0.7})

    def area(density, start):
        return math.log(integrate.quad(density, start, ends[1], points=[1.5, 3], epsabs=0, limit=200)[0])

    whole, part = (area(lambda m: law.pdf(m) * stats.norm.pdf(0.7, m), start) for start in (ends[0], 1))
    assert_evidence(run(model), {"H1": whole, "H+": part - area(law.pdf, 1)})


def test_the_cures_that_stand_in_for_a_mixture_prior_and_for_unlike_ordered_elements():
    priors = {"slab": "Bernoulli(0.5)", "m": "Normal(0, where(slab, 1, 0.01))"}
    want = np.log(stats.norm.pdf(0.7, 0, np.hypot(1, [1, 0.01])).mean())
    assert_evidence(run(study(priors, {"y": "Normal(m, 1)"}, data={"y": 0.7})), {"H1": want})
    # The outcome is 0 if c[0] exceeds a standard normal z, so this is a normal orthant over the region's mass.
    model = study({"c[2]": "Normal([0, 1], 1)"}, {"y": "OrderedProbit(0, c)"}, {"H": "c[:-1] < c[1:]"}, {"y": 0})
    both = integrate.quad(lambda c: stats.norm.pdf(c) * stats.norm.cdf(c) * stats.norm.sf(c, 1), -12, 12)[0]
    assert_evidence(run(model), {"H": math.log(both / stats.norm.cdf(0.5**0.5))})


def test_components_that_can_trade_places_are_added_up_or_flagged():
    y = [-3.1, -2.9, 3.0]
    model = study({"m[2]": "Normal(0, 3)"}, {"y": "Mixture([0.5, 0.5], [Normal(m[0], 0.2), Normal(m[1], 0.2)])"})
    row = run(model, data={"y": y})["hypotheses"]["H1"]
    together = stats.multivariate_normal.logpdf(
        y, cov=0.04 * np.eye(3) + 9 * np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    )
    assert not row["reliable"] or row["log_evidence"] == pytest.approx(together + math.log(2 / 8), abs=1e-4)


PRIORS = {"m": "Normal(0, 1)", "s": "HalfNormal(1)", "p": "Beta(1, 1)", "c[2]": "Normal(0, 1)"}
DATA = {"y": [0, 1, 2], "gap": [1, None, 2], "flag": [0, 1, 0], "arm": ["a", "b", "a"], "angle": [10, 90, 200]}


@pytest.mark.parametrize(
    ("likelihoods", "words"),
    [
        ({"y": "Normal(where(m > -1, log(m), 0), 1)"}, "must be a finite number"),
        ({"y": "Normal(where(flag < m, sum(log(c)), 0), 1)"}, "must be a finite number"),
        ({"y": "Normal(cholesky([[1, m], [m, 1]])[1, 1], 1)"}, "must be a finite number"),
        ({"y": 'Normal(m * (arm == "c"), 1)'}, "'c' is not a label of arm"),
        ({"y": 'Normal(m * (arm < "b"), 1)'}, "can only be equal or unequal"),
        ({"y": "Normal(m * sum(flag[1:5]), 1)"}, "does not fit 3 elements"),
        ({"y": "Normal(m * sum(gap[1:]), 1)"}, "reads its rows in order"),
        ({"y": "Normal(m * resid.ds, 1)"}, "in backquotes"),
        ({"y": "OrderedLogistic(m, c)"}, "Ordered\\(Normal"),
        ({"y": "OrderedProbit(m, [0])"}, "outcomes from 0 to 1"),
        ({"y": "Mixture([p, p], [Normal(m, 1), Normal(0, 1)])"}, "sum to 1"),
        ({"y": "Mixture([p, 1 - p], [Poisson(s), Normal(0, 1)])"}, "all be counts or all continuous"),
        ({"y": "Mixture([p, 1 - p], [Gamma(s, 1), Uniform(1, 3)])"}, "values that a component allows"),
        ({"y": "ZeroInflated(Gamma(s, 1), p)"}, "use Hurdle"),
        ({"y": "ZeroInflated(Poisson(s), s)"}, "chance of zero"),
        ({"y": "Censored(Normal(m, 1), right=2 * flag)"}, "flags of 0 or 1"),
        ({"y": "Censored(Normal(m, 1), left=flag, right=flag)"}, "at most one"),
        ({"y": "Censored(Normal(m, 1), right=m > 0)"}, "which is not data"),
        ({"y": "Truncated(Censored(Normal(m, 1), right=flag), lower=0)"}, "Put it outermost"),
        ({"y": "Hypergeometric(5, 6, 3)"}, "population less the successes"),
        ({"angle": "VonMises(m, s)"}, "in radians"),
    ],
)
def test_a_likelihood_without_a_right_answer(likelihoods, words):
    with pytest.raises(StudyError, match=words):
        load_study(study(PRIORS, likelihoods, data=DATA))


@pytest.mark.parametrize(
    ("priors", "likelihood", "other", "words"),
    [
        ({}, "Censored(Normal(m, 1), right=flag)", {"likelihoods": {"y": "Normal(m, 1)"}}, "not censored in the same"),
        ({}, "Hurdle(Exponential(s), p)", {"likelihoods": {"y": "Exponential(s)"}}, "only a density"),
        ({"m": "Flat()"}, "Mixture([p, 1 - p], [Normal(m, 1), Normal(0, 1)])", "p == 0.5", "explain the data without"),
        ({"c[2]": "Ordered(Normal(0, 1))"}, "OrderedProbit(m, c)", "c[0] == 0", "cannot be fixed in part"),
        ({"c[2]": "Ordered(Normal([0, 1], 1))"}, "OrderedProbit(m, c)", "m == 0", "needs them alike"),
    ],
)
def test_hypotheses_without_a_right_answer(priors, likelihood, other, words):
    with pytest.raises(StudyError, match=words):
        load_study(study(PRIORS | priors, {"y": likelihood}, {"H1": "unconstrained", "H0": other}, DATA))


def test_censored_data_are_neither_predicted_nor_simulated():
    hypotheses = {"H0": "m == 0", "H1": "unconstrained"}
    model = study({"m": "Normal(0, 1)"}, {"y": "Censored(Normal(m, 1), right=flag)"}, hypotheses, DATA)
    assert "y has no predictive check" in " ".join(run(model | {"analyses": {"predictive": {}}})["warnings"])
    with pytest.raises(StudyError, match="y is censored"):
        crossbayes.simulate(model, under="H1", backends="reference", progress=False)
