"""Every library model, on its own example data, against an independent value."""

import numpy as np
import pytest
from ruamel.yaml import YAML
from scipy import integrate, special, stats

from crossbayes.studies.model_files import library_file, library_names, library_summary
from tests.helpers import ROOT, assert_evidence, log_integral, run

norm, R = stats.norm.logpdf, 0.707
# Log Bayes factors of H1, H+ and H- from R's BayesFactor 0.9.12-4.4: ttestBF, ttest.tstat, correlationBF and
# contingencyTableBF(sampleType = "indepMulti"), at their default priors.
FROM_R = {
    "jzs_two_sample": (1.628335201, 2.305438124, -1.818933323),
    "jzs_one_sample": (0.862529946, 1.526786755, -2.002980172),
    "jzs_paired": (2.025304718, 2.710373065, -2.104092576),
    "jzs_one_sample_from_t": (0.820773769, 1.498253523, -2.650073944),
    "jzs_two_sample_from_t": (1.030368564, 1.705246735, -2.288153994),
    "correlation": (2.206637382,),  # R approximates the one-sided tests
    "two_proportions": (1.161170991,),
}


def example(name):
    return {key: np.array(value) for key, value in YAML(typ="safe").load(library_file(name))["data"].items()}


def log_quad(function, low, high):
    return np.log(integrate.quad(function, low, high, epsabs=0, epsrel=1e-10)[0])


def half_normal_of_log(u):
    return stats.halfnorm.logpdf(np.exp(u)) + u


def against_zero(joint, others, tested=1, prior=lambda d: stats.cauchy.logpdf(d, 0, R)):
    """`joint` takes the tested coordinates and the others, and leaves out the tested ones' prior."""
    whole = log_integral(
        lambda p: joint(p[:tested], p[tested:]) + prior(p[:tested]).sum(axis=0), [0.1] * tested + others
    )
    return {"H1": whole - log_integral(lambda p: joint(np.zeros((tested, 1)), p), others)}


def two_groups(score, scales):
    def oracle(x1, x2):
        z1, z2 = np.split(stats.zscore(np.concatenate([x1, x2]))[:, None], [len(x1)])

        def joint(delta, p):
            sds = np.exp(p[1:])
            half = delta[0] * np.sqrt(np.mean(sds**2, axis=0)) / 2
            data = score(z1, p[0] + half, sds[0]).sum(axis=0) + score(z2, p[0] - half, sds[-1]).sum(axis=0)
            return data + norm(p[0]) + half_normal_of_log(p[1:]).sum(axis=0)

        return against_zero(joint, [0.0] * (1 + scales))

    return oracle


def one_group(x):
    z = x[:, None] / np.sqrt(np.mean(x**2))
    return against_zero(
        lambda d, p: norm(z, d[0] * np.exp(p[0]), np.exp(p[0])).sum(axis=0) + half_normal_of_log(p[0]), [0.0]
    )


def linear(y, design):
    """With coefficients N(0, sigma^2), a flat intercept and Jeffreys' sigma: the log Bayes factor against no design."""
    y, design = y - y.mean(), design - design.mean(axis=0)
    covariance = np.eye(len(y)) + design @ design.T
    return -np.linalg.slogdet(covariance)[1] / 2 - (len(y) - 1) / 2 * np.log(
        y @ np.linalg.solve(covariance, y) / (y @ y)
    )


def indicators(group):
    return (group[:, None] == np.unique(group)) * 1.0


def ordered(x1, x2, x3):
    y, group = np.concatenate([x1, x2, x3])[:, None], np.repeat([0, 1, 2], 5)

    def joint(p):
        return norm(y, p[3] + np.exp(p[4]) * p[:3][group], np.exp(p[4])).sum(axis=0) + norm(p[:3], 0, 0.5).sum(axis=0)

    start, whole = [0, 0, 0, 5, 0], linear(y[:, 0], 0.5 * indicators(group))
    share = log_integral(joint, start, lambda p: (p[0] < p[1]) & (p[1] < p[2])) - log_integral(joint, start)
    return {"H1": whole, "Hrising": whole + share + np.log(6)}


def generalised(score, scale, intercept):
    def oracle(y, X, exposure=1):
        def joint(beta, p):
            return score(y[:, None], p[0] + stats.zscore(X, ddof=1) @ beta, np.reshape(exposure, (-1, 1))).sum(
                axis=0
            ) + intercept(p[0])

        return against_zero(joint, [0.0], 2, lambda beta: norm(beta, 0, scale))

    return oracle


def rates(k1, t1, k2, t2):
    def given(log_ratio):
        return stats.binom.pmf(k1, k1 + k2, special.expit(log_ratio + np.log(t1 / t2)))

    return {"H1": log_quad(lambda x: given(x) * stats.norm.pdf(x), -8, 8) - np.log(given(0))}


def meta(effect, se, unit):
    def given(mu, tau):
        return norm(effect[:, None], mu, np.hypot(se[:, None], tau)).sum(axis=0)

    def spread(u):
        return stats.invgamma.logpdf(np.exp(u), 1, scale=0.15) + u

    mean, null = stats.cauchy(0, 0.5**0.5).logpdf, given(0, 0)[0]
    return {
        "fixed_effect": log_integral(lambda p: given(p[0], 0) + mean(p[0]), [0.3]) - null,
        "random_null": log_integral(lambda p: given(0, np.exp(p[0])) + spread(p[0]), [-1]) - null,
        "random_effect": log_integral(lambda p: given(p[0], np.exp(p[1])) + mean(p[0]) + spread(p[1]), [0.3, -2])
        - null,
    }


def grid(successes, trials):
    chances = stats.binom.pmf(successes, trials, np.arange(11) / 10)
    return {"H1": np.log(chances[6:].mean() / chances[:6].mean())}


ORACLES = {
    "two_sample": two_groups(norm, 1),
    "two_sample_unequal_variance": two_groups(norm, 2),
    "two_sample_robust": two_groups(lambda x, loc, scale: stats.t.logpdf(x, 4, loc, scale), 1),
    "one_sample": one_group,
    "paired": lambda before, after: one_group(after - before),
    "binomial": lambda successes, trials: {"H1": -np.log(trials + 1) - stats.binom.logpmf(successes, trials, 0.5)},
    "binomial_grid": grid,
    "diagnostic_test": lambda positive: {"present": np.log(0.95 / 0.05)},
    "multinomial": lambda counts, expected: {
        "H1": stats.dirichlet_multinomial.logpmf(counts, np.ones(4), counts.sum())
        - stats.multinomial.logpmf(counts, counts.sum(), expected / 16)
    },
    "poisson_rates": rates,
    "anova": lambda y, group: {"H1": linear(y, 0.5 * indicators(group))},
    "anova_ordered": ordered,
    "linear_regression": lambda y, X: {"H1": linear(y, 0.5 * stats.zscore(X, ddof=1))},
    "logistic_regression": generalised(
        lambda y, eta, _: special.log_expit((2 * y - 1) * eta), 1, lambda a: norm(a, 0, 2.5)
    ),
    "poisson_regression": generalised(
        lambda y, eta, time: stats.poisson.logpmf(y, time * np.exp(eta)), 0.5, np.zeros_like
    ),
    "random_intercepts": lambda y, group: {
        "H1": log_quad(lambda tau: np.exp(linear(y * 1.0, tau * indicators(group))) * stats.halfnorm.pdf(tau), 0, 10)
    },
    "meta_analysis": meta,
}
# How to restate each model's data in other units: a factor and a shift.
UNITS = {
    "x1": (1e6, 5e7),
    "x2": (1e6, 5e7),
    "x3": (1e6, 5e7),
    "before": (1e-6, 1),
    "after": (1e-6, 1),
    "x": (1e6, 0),
    "X": (1e4, -3e4),
}
UNITS |= dict.fromkeys(("t1", "t2", "exposure", "effect", "se", "unit", "expected"), (1e5, 0))


def test_every_model_has_an_oracle_and_says_what_it_is():
    assert {*FROM_R, *ORACLES} == set(library_names())
    assert all(
        about.keys() == {"tests", "data", "priors", "source"} and all(about.values())
        for about in library_summary().values()
    )


@pytest.mark.parametrize("name", library_names())
def test_a_model_against_an_independent_value_in_any_units(name):
    data = example(name)
    want, slack = (
        (dict(zip(("H1", "H+", "H-"), FROM_R[name], strict=False)), 1e-7)
        if name in FROM_R
        else (ORACLES[name](**data), 1e-3)
    )
    units = UNITS | ({"y": (1e6, 5e7)} if name not in ("logistic_regression", "poisson_regression") else {})
    restated = {key: value * units[key][0] + units[key][1] if key in units else value for key, value in data.items()}
    backends = "numpyro" if name in ("random_intercepts", "anova_ordered") else "reference"
    assert_evidence(run(library_file(name), backends), want, key="log_bf", slack=slack)
    assert_evidence(run({"model": name}, backends, data=restated), want, key="log_bf", slack=slack)


def test_the_one_sided_correlation_against_its_reduced_likelihood():
    """Ly, Verhagen and Wagenmakers (2016) give the likelihood of the correlation alone."""
    data = example("correlation")
    r, n = stats.pearsonr(**data).statistic, 10

    def ratio(rho):
        odd = (
            2
            * r
            * rho
            * (special.gamma(n / 2) / special.gamma((n - 1) / 2)) ** 2
            * special.hyp2f1(n / 2, n / 2, 1.5, (r * rho) ** 2)
        )
        return (
            (1 - rho**2) ** ((n - 1) / 2)
            * (special.hyp2f1((n - 1) / 2, (n - 1) / 2, 0.5, (r * rho) ** 2) + odd)
            * stats.beta.pdf((rho + 1) / 2, 3, 3)
        )

    assert_evidence(
        run(library_file("correlation")),
        {"H+": log_quad(ratio, 0, 1), "H-": log_quad(ratio, -1, 0)},
        key="log_bf",
        slack=1e-7,
    )


@pytest.mark.parametrize(
    ("name", "key", "classical"),
    [
        ("two_sample", "t", lambda x1, x2: stats.ttest_ind(x1, x2).statistic),
        ("two_sample_unequal_variance", "welch_t", lambda x1, x2: stats.ttest_ind(x1, x2, equal_var=False).statistic),
        ("paired", "t", lambda before, after: stats.ttest_rel(after, before).statistic),
        ("binomial_grid", "z", lambda successes, trials: 0.2 / 0.021**0.5),
        ("multinomial", "chi_square", lambda counts, expected: stats.chisquare(counts, 10 * expected).statistic),
        ("correlation", "r", lambda x, y: stats.pearsonr(x, y).statistic),
        ("anova_ordered", "F", lambda x1, x2, x3: stats.f_oneway(x1, x2, x3).statistic),
    ],
)
def test_the_classical_counterpart(name, key, classical):
    assert run(library_file(name))["prepared"][key] == pytest.approx(classical(**example(name)))


def test_a_classical_counterpart_that_is_undefined_does_not_stop_the_test():
    record = run({"model": "binomial", "data": {"successes": 6, "trials": 6}})
    assert record["prepared"]["z"] == "inf"
    assert_evidence(record, {"H1": np.log(64 / 7)}, key="log_bf")


@pytest.mark.parametrize("file", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda file: file.stem)
def test_an_example_study_runs(file):
    assert run(file)["exit_code"] == 0
