"""Mixtures, extra zeros and censoring in every backend, against sums of SciPy's densities, with their gradients.

All are likelihoods of one study, so each backend compiles once.
"""

import numpy as np
import pytest
from scipy import integrate, special, stats

from crossbayes.backends.processes.workers import workers_for
from crossbayes.backends.reference.interpreter import Interpreter
from crossbayes.backends.reference.outcomes import draw_outcomes
from crossbayes.backends.reference.written import log_terms
from crossbayes.models.ir.program import Term
from crossbayes.models.language.evaluate import batch_of
from crossbayes.models.passes.lower import lower
from crossbayes.studies.load import load_study
from crossbayes.testing import assert_agreement
from tests.helpers import SAMPLERS, study

GIVEN = {
    "t": [0.2, 0.5, 0.9],
    "below": [1, 0, 0, 0],
    "above": [0, 1, 0, 0],
    "until": [0, 0, 3, 0],
    "eta": [0.4, 0.4, 0.4, 30, -30, -30],
    "X": [[0, 1, 2], [1, 0, -1]],
}


def inflated(p, rate):
    return lambda k: p * (k == 0) + (1 - p) * stats.poisson.pmf(k, rate)


def two_normals(p, s):
    return lambda x: p * stats.norm.pdf(x, -1, s) + (1 - p) * stats.norm.pdf(x, 2, 1)


def censored(law):
    return [law.cdf(0.5), law.sf(30), law.cdf(3) - law.cdf(1), law.pdf(2)]


def rated(latent, cutpoints, outcomes):
    """Each from the tail in which it keeps its digits."""
    ends = np.array([-np.inf, *cutpoints, np.inf])
    low, high = (ends[outcomes + step] - GIVEN["eta"] for step in (0, 1))
    return np.where(low > 0, latent.sf(low) - latent.sf(high), latent.cdf(high) - latent.cdf(low))


RATINGS = [1, 0, 2, 1, 1, 2]
# With a chance p and a positive s: the text, the data, and the probability or density of each observation.
ROWS = {
    "supports": (
        "Mixture([p * t, 1 - p * t], [Exponential(s), Truncated(Normal(s, 1), upper=1)])",
        [-1, 0.5, 3],
        lambda p, s, y: (
            p * np.array(GIVEN["t"]) * stats.expon.pdf(y, 0, 1 / s)
            + (1 - p * np.array(GIVEN["t"])) * stats.truncnorm.pdf(y, -np.inf, 1 - s, s)
        ),
    ),
    "vectors": (
        "Mixture([p, 1 - p], [MultivariateNormal(s, identity(2)), MultivariateNormal(0, 2 * identity(2))])",
        [[0.3, 1], [-2, 0.5]],
        lambda p, s, y: p * stats.norm.pdf(y, s).prod(axis=1) + (1 - p) * stats.norm.pdf(y, 0, 2**0.5).prod(axis=1),
    ),
    "cut": (
        "Truncated(Mixture([p, 1 - p], [Normal(-1, s), Normal(2, 1)]), lower=0, upper=3)",
        [0.5, 2],
        lambda p, s, y: two_normals(p, s)(y) / integrate.quad(two_normals(p, s), 0, 3, epsabs=1e-14)[0],
    ),
    "inflated": ("ZeroInflated(Poisson(s), p)", [0, 3], lambda p, s, y: inflated(p, s)(y)),
    "hurdle": (
        "Hurdle(Geometric(p), p / 2)",
        [0, 1, 4],
        lambda p, s, y: np.where(y == 0, p / 2, (1 - p / 2) * stats.geom.pmf(y, p)),
    ),
    "rain": (
        "Hurdle(LogNormal(0, s), p)",
        [0, 2.5],
        lambda p, s, y: np.where(y == 0, p, (1 - p) * stats.lognorm.pdf(y, s)),
    ),
    "times": (
        "Censored(Exponential(p * s), left=below, right=above, end=until)",
        [0.5, 30, 1, 2],
        lambda p, s, y: censored(stats.expon(0, 1 / (p * s))),
    ),
    "counts": (
        "Censored(ZeroInflated(Poisson(s), p), left=below, right=above, end=until)",
        [1, 2, 1, 0],
        lambda p, s, y: [inflated(p, s)(np.array(ks)).sum() for ks in ([0, 1], range(3, 90), [2, 3], [0])],
    ),
    "probit": ("OrderedProbit(eta, [-1, s])", RATINGS, lambda p, s, y: rated(stats.norm, [-1, s], y)),
    "logit": ("OrderedLogistic(eta, [-1, s])", RATINGS, lambda p, s, y: rated(stats.logistic, [-1, s], y)),
    "choices": (
        "Categorical(softmax(s * X))",
        [2, 1],
        lambda p, s, y: special.softmax(s * np.array(GIVEN["X"]), axis=1)[[0, 1], [2, 1]],
    ),
    "tallies": (
        "Multinomial(4, softmax(s * X))",
        [[1, 0, 3], [2, 2, 0]],
        lambda p, s, y: stats.multinomial.pmf(y, 4, special.softmax(s * np.array(GIVEN["X"]), axis=1)),
    ),
}
POINTS = np.array([[-0.8, 0.3], [1.5, -0.7]])


def scores(p, s):
    return {name: np.log(oracle(p, s, np.array(y))).sum() for name, (_, y, oracle) in ROWS.items()}


def log_density(point):
    p, s = special.expit(point[0]), np.exp(point[1])
    return sum(scores(p, s).values()) + np.log(p * (1 - p)) + stats.norm.logpdf(point[1])


@pytest.fixture(scope="module")
def checked():
    likelihoods, data = ({name: row[i] for name, row in ROWS.items()} for i in (0, 1))
    return load_study(study({"p": "Uniform(0, 1)", "s": "LogNormal(0, 1)"}, likelihoods, data=data | GIVEN)).checked


@pytest.fixture(scope="module")
def cell(checked):
    return lower(checked.hypotheses, checked.values)["H1"][0]


@pytest.mark.usefixtures("pymc_without_numba")
@pytest.mark.parametrize("backend", SAMPLERS)
def test_values_and_gradients_in_a_backend(cell, backend):
    with workers_for([backend]) as workers:
        values, gradients = workers[backend].bind(cell).gradient(POINTS)
    assert values == pytest.approx([log_density(point) for point in POINTS], rel=1e-11)
    slopes = [[(log_density(point + h) - log_density(point - h)) / 2e-6 for h in 1e-6 * np.eye(2)] for point in POINTS]
    assert gradients == pytest.approx(np.array(slopes), rel=1e-6)


def test_the_interpreter(cell):
    assert Interpreter(cell).evaluate(POINTS) == pytest.approx([log_density(point) for point in POINTS], rel=1e-11)


def test_the_model_as_written(checked):
    terms = log_terms(checked.hypotheses[0], checked.values, {"p": np.array([0.3]), "s": np.array([1.7])})
    assert {name: terms[Term("likelihood", name)][0] for name in ROWS} == pytest.approx(scores(0.3, 1.7), rel=1e-11)


@pytest.mark.parametrize(
    ("name", "mean"),
    [
        ("inflated", 0.7 * 1.7),
        ("hurdle", 0.85 / 0.3),
        ("rain", 0.7 * np.exp(1.7**2 / 2)),
        ("vectors", 0.3 * 1.7),
        ("supports", 0.06 / 1.7 + 0.94 * stats.truncnorm.mean(-np.inf, -0.7, 1.7)),
        ("choices", special.softmax([0, 1.7, 3.4]) @ [0, 1, 2]),
        ("tallies", 4 * special.softmax([0, 1.7, 3.4])[0]),
    ],
)
def test_the_first_drawn_outcome_has_the_mean_of_its_law(checked, name, mean):
    law, batch = checked.base.likelihoods[name], batch_of(checked.values | {"p": 0.3, "s": 1.7})
    drawn = draw_outcomes(law, batch, checked.values[name].shape, 40_000, np.random.default_rng(1)).reshape(-1, 40_000)[
        0
    ]
    assert drawn.mean() == pytest.approx(mean, abs=4 * drawn.std() / 200)


@pytest.mark.usefixtures("pymc_without_numba")
def test_the_further_families_as_priors_agree_with_the_reference():
    priors = {"a[2]": "SkewNormal(0, 1, 2)", "b[2]": "ExGaussian(0, 1, 2)", "c[2]": "VonMises(1, 2)"}
    priors |= {"d[2]": "Wald(1, 2)", "e[2]": "Pareto(d, 2)", "f[2]": "Ordered(Gamma(2, 1))"}
    source = study(priors, {"y": "Normal(a + b + c + f, e)"}, data={"y": [1, 2]})
    assert_agreement(source, level="density", backends=",".join(SAMPLERS))
