"""Sound models that strain a double raise no alarm, and a fault in them is still caught."""

import numpy as np
import pytest

import crossbayes
from crossbayes.backends.reference.interpreter import interpreter
from crossbayes.crosscheck.density import check_density, describe_gap
from crossbayes.crosscheck.derivatives import check_gradient, check_jacobian
from crossbayes.inference.inquiry import Inquiry
from crossbayes.studies.load import load_study
from tests.helpers import run, study

NOISE, X = np.random.default_rng(0).normal(size=30), np.arange(-10.0, 11, 2)
TIMESTAMPS = study(
    {"mu": "Normal(1700000000, 10)"},
    {"y": "Normal(mu, 1)"},
    {"H0": "mu == 1700000000", "H1": "unconstrained"},
    {"y": 1.7e9 + NOISE},
)
DRIFT = study(
    {"a": "Normal(0, 1)", "b": "Normal(0, 1)"},
    {"y": "Normal(a + b * (t - 1700000000), 1)"},
    data={"y": NOISE, "t": 1.7e9 + np.arange(30)},
)
PROCESS = study(
    {"length": "Gamma(25, 4)", "f[11]": "MultivariateNormal(0, exp(-squares / (2 * length**2)) + 1e-8 * unit)"},
    {"y": "Normal(f, 0.3)"},
    data={"y": np.sin(X / 5), "squares": np.subtract.outer(X, X) ** 2, "unit": np.eye(11)},
)
NEAR_A_BOUND = study(
    {"share": "Uniform(0, 1)", "b": "Normal(0, 1)"},
    {"k": "Bernoulli(Phi(sqrt(share / (1 - share)) * b * x))"},
    data={"k": NOISE > 0, "x": NOISE + 0.3 * NOISE[::-1]},
)


@pytest.mark.parametrize("source", [TIMESTAMPS, DRIFT, PROCESS, NEAR_A_BOUND])
def test_no_alarm_over_seeds(source):
    for seed in range(6):
        agreement = crossbayes.check(source, level="density", backends="numpyro", seed=seed, progress=False)
        assert agreement.passed, agreement


class Altered:
    def __init__(self, model, **methods):
        self.model = model
        vars(self).update(methods)

    def __getattr__(self, name):
        return getattr(self.model, name)


def first_cell(source):
    problem = Inquiry.of(load_study(source)).listed_problems[-1]
    part = problem.parts()[0]
    return problem, problem.hypothesis, part.cell, part.survey.near_posterior(8, np.random.default_rng(0))


@pytest.mark.parametrize("source", [TIMESTAMPS, DRIFT, NEAR_A_BOUND])
def test_a_small_constant_is_still_caught(source):
    problem, hypothesis, cell, points = first_cell(source)
    model = interpreter(cell)
    faulty = Altered(model, density=lambda points: model.density(points) + 0.01)
    check, _ = check_density("faulty", faulty, cell, hypothesis, problem.values, points)
    assert "by a constant 0.01" in check.message


def test_a_gap_at_one_point_is_not_called_a_constant():
    how, _ = describe_gap(np.array([4e-11, 4e-11, 3e-9]), np.array([1e-9, 1e-5, 2e-9]), np.full(3, 100))
    assert "constant" not in how


def test_a_derivative_that_cannot_be_checked_does_not_pass():
    _, _, cell, points = first_cell(DRIFT)

    def nowhere(points):
        return np.full(len(points), -np.inf)

    broken = Altered(interpreter(cell), evaluate=nowhere, density=nowhere, gradient=lambda x: (nowhere(x), 0 * x))
    for check in (check_jacobian("b", broken, cell, "H", points), check_gradient("b", broken, "H", points, 0)):
        assert (check.passed, "could not be checked" in check.message) == (False, True)


def test_an_overflow_in_the_reference_does_not_count_against_a_right_program(tmp_path):
    (tmp_path / "counts.py").write_text(
        "import numpyro, numpyro.distributions as dist\nfrom jax.scipy.special import gammaln\n"
        "import jax.numpy as jnp\n\n"
        "def model(x, y):\n"
        "    b = numpyro.sample('b', dist.Cauchy(0, 1000))\n"
        "    logs = gammaln(y + 2.0) - gammaln(y + 1.0) + 2 * jnp.log(2.0) + y * b * x\n"
        "    numpyro.factor('y', (logs - (y + 2) * jnp.logaddexp(b * x, jnp.log(2.0))).sum())\n"
    )
    source = study(
        {"b": "Cauchy(0, 1000)"}, {"y": "NegativeBinomial(exp(b * x), 2)"}, data={"x": [1, -1, 0.5], "y": [3, 1, 2]}
    )
    assert crossbayes.check(source, against=tmp_path / "counts.py", progress=False).passed


def test_a_share_next_to_one_raises_no_alarm():
    source = study({"p[3]": "Dirichlet([1, 1, 1])"}, {"k": "Multinomial(10000000, p)"}, data={"k": [9999000, 1000, 0]})
    assert crossbayes.check(source, backends="reference", level="density", progress=False).record["exit_code"] == 0


def test_stans_shortcut_for_a_very_unlikely_outcome_raises_no_alarm():
    source = study({"a": "Normal(-21, 0.1)"}, {"y": "Bernoulli(expit(a * x))"}, data={"y": [1] * 9, "x": [1] * 9})
    assert crossbayes.check(source, backends="stan,reference", level="density", progress=False).record["exit_code"] == 0


def test_a_gradient_inside_a_spike_raises_no_alarm():
    source = study({"d": "Cauchy(0, 1e-12)"}, {"y": "Normal(d, 1)"}, data={"y": [7.5]})
    assert crossbayes.check(source, backends="numpyro", level="density", progress=False).record["exit_code"] == 0


def test_a_count_past_32_bits_is_refused_by_the_backends_that_cannot_hold_it():
    record = run(
        study({"p": "Beta(1, 1)"}, {"k": "Binomial(n, p)"}, data={"k": 2**31, "n": 2**32}), "pymc,stan,reference"
    )
    assert ["integers end" in record["failures"][name] for name in ("pymc", "stan")] == [True, True]
    assert record["agreement"]["passed"]
