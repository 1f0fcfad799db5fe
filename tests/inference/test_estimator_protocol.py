"""An estimator that the product knows nothing of: the one that docs/architecture.md shows."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from scipy import stats

import crossbayes
from crossbayes.backends.processes.engines import samplers_for, silent
from crossbayes.evidence.estimate import Estimate
from crossbayes.inference.estimators.quadrature import REFERENCE_ENGINE
from crossbayes.inference.estimators.registry import estimators_for
from crossbayes.inference.inquiry import Inquiry
from crossbayes.inference.methods import METHODS, Method
from crossbayes.runners.run import job
from crossbayes.studies.load import load_study
from tests.helpers import FITNESS, FITNESS_LOG_BF, SAMPLERS, assert_evidence, run
from tests.test_docs import blocks


@pytest.fixture
def add(monkeypatch):
    shown = {}
    exec(next(block for block in blocks("architecture.md", "python") if "class ImportanceSampling" in block), shown)
    monkeypatch.setitem(METHODS, "importance", Method("importance sampling", "by importance sampling"))

    def adding(shift):
        class Shifted(shown["ImportanceSampling"]):
            def estimate(self, *arguments):
                return [
                    replace(each, integral=each.integral + Estimate(shift)) for each in super().estimate(*arguments)
                ]

        monkeypatch.setattr(job, "estimators_for", lambda *a, **k: [*estimators_for(*a, **k), Shifted()])

    return adding


def test_it_is_run_compared_and_reported(add):
    add(0.0)
    result = crossbayes.run(FITNESS, backends="numpyro,reference", progress=False)
    assert_evidence(result.record, FITNESS_LOG_BF, ["numpyro", "reference"], "log_bf", 1e-6)
    keys = [(row["hypothesis"], row["backend"], row["method"]) for row in result.record["estimates"]]
    assert len(keys) == len(set(keys))
    assert {("H+", "numpyro", "bridge"), ("H+", "numpyro", "importance"), ("H+", "reference", "importance")} <= set(
        keys
    )
    assert "by importance sampling" in result.html()


def test_its_bias_fails_the_cross_check(add):
    add(0.1)
    checks = run(FITNESS, "numpyro,reference")["agreement"]["checks"]
    assert any("bridge sampling against importance sampling" in check["message"] for check in checks)


def test_a_problem_cannot_be_changed():
    with pytest.raises(FrozenInstanceError):
        Inquiry.of(load_study(FITNESS)).listed_problems[0].evidence_only = True


@pytest.mark.parametrize("backend", [*SAMPLERS, "reference"])
def test_the_prior_and_the_likelihood_come_apart(backend):
    (part,), points = Inquiry.of(load_study(FITNESS)).problems["H1"].parts(), np.array([[0.2, 1.0, -0.1], [-1, -3, 2]])
    with samplers_for((backend,), silent) as samplers:
        model = samplers.engines.get(backend, REFERENCE_ENGINE).bind(part.cell)
        prior, likelihood = part.prior_and_likelihood(model, points)
    (log_sigma, delta, mu), values = points.T, part.problem.values
    sigma = np.exp(log_sigma)
    assert prior == pytest.approx(
        stats.halfnorm.logpdf(sigma) + log_sigma + stats.cauchy.logpdf(delta, 0, 0.707) + stats.norm.logpdf(mu)
    )
    groups = [
        stats.norm.logpdf(values[name][:, None], mu + sign * delta * sigma / 2, sigma)
        for name, sign in (("z1", 1), ("z2", -1))
    ]
    assert likelihood == pytest.approx(np.sum(groups, axis=(0, 1)))
