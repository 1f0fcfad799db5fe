import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from crossbayes.backends.reference.interpreter import Interpreter
from crossbayes.evidence.modes import climb
from crossbayes.evidence.quadrature.many_integrands import integrate_together
from crossbayes.models.passes.draft import Form
from crossbayes.models.passes.lower import lower
from crossbayes.runners.simulation.rates import quantiles, rate
from crossbayes.studies.load import Overrides, load_study
from tests.helpers import study


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 3))
def test_many_skewed_and_sheared_integrands_are_within_their_errors(seed, dimension):
    rng, count = np.random.default_rng(seed), 12
    shapes = np.exp(rng.uniform(0, 5, (count, dimension)))
    maps = np.tril(rng.normal(size=(count, dimension, dimension)), -1) + np.eye(dimension)
    maps *= 10 ** rng.uniform(-2, 2, (count, 1, dimension))

    def densities(points, which):
        with np.errstate(all="ignore"):
            logs = np.einsum("nij,nj->ni", maps[which], points)
            return (shapes[which] * logs - np.exp(logs)).sum(axis=1)

    everyone = np.arange(count)
    peaks = climb(densities, everyone, np.zeros((count, dimension)), np.tile(np.eye(dimension), (count, 1, 1)))
    values, errors = integrate_together(densities, peaks, everyone[peaks.settled], 7e-4)
    exact = special.gammaln(shapes).sum(axis=1) - np.linalg.slogdet(maps)[1]
    assert np.isnan(values).sum() <= 2
    assert not (np.abs(values - exact) > errors).any()


@settings(max_examples=10)
@given(st.integers(0, 10**6))
@pytest.mark.parametrize(
    "likelihood",
    ["Normal(a[g], exp(b))", "Normal(a[g] + b * x, 2)", "Poisson(x * exp(a[g] + b))", "Binomial(9, expit(a[g] * b))"],
)
def test_one_lowering_for_many_data_sets_gives_each_its_uncollapsed_density(likelihood, seed):
    rng = np.random.default_rng(seed)
    sets, design = rng.integers(0, 10, (40, 5)) * 1.0, {"g": np.arange(40) % 3, "x": rng.uniform(1, 2, 40)}
    source = study({"a[g]": "Normal(0, 1)", "b": "Normal(0, 1)"}, {"y": likelihood})
    each = [load_study(source, Overrides(data=design | {"y": y})).checked for y in sets.T]
    (together,) = lower(each[0].hypotheses, each[0].values, Form(collapse_from=6), sets={"y": sets})["H1"]
    points = rng.normal(size=(5, 4))
    alone = [
        Interpreter(lower(one.hypotheses, one.values, Form(collapse_from=None))["H1"][0]).evaluate(point[None])[0]
        for one, point in zip(each, points, strict=True)
    ]
    assert max(value.size for value in together.inputs.values()) < 40
    assert Interpreter(together).by_set(points, np.arange(5)) == pytest.approx(alone, rel=1e-12)


def test_monte_carlo_errors_cover():
    rng = np.random.default_rng(0)
    intervals = [rate(count, 200) for count in rng.binomial(200, 0.05, 1000)]
    assert 0.93 < np.mean([each["lower"] <= 0.05 <= each["upper"] for each in intervals]) < 0.98
    medians = [quantiles(rng.normal(size=400))[2] for _ in range(300)]
    assert np.mean([each["error"] for each in medians]) == pytest.approx(np.sqrt(np.pi / 2 / 400), rel=0.1)
    assert rate(0, 100)["error"] > 0
