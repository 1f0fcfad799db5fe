"""Hand-written models in each library. All state one model, with a simplex, a bounded and a positive parameter."""

import logging

import arviz
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pymc as pm
import pytest
from numpyro.infer import MCMC, NUTS
from scipy import special, stats

import crossbayes
from crossbayes.backends.stan import toolchain

COUNTS, ALPHA = np.array([7, 3, 1]), np.array([2.0, 2.0, 1.0])
BOUNDED = np.log(stats.norm.cdf(3, 2.5) - stats.norm.cdf(-1, 2.5)) - np.log(4)
RATE = stats.nbinom.logpmf(4, 3, 2 / 3)
EXACT = stats.dirichlet_multinomial.logpmf(COUNTS, ALPHA, 11) + BOUNDED + RATE
STAN = """
data { array[3] int counts; }
parameters { simplex[3] p; real<lower=-1, upper=3> m; real<lower=0> rate; real<lower=0> b_flower; }
model {
  p ~ dirichlet([2, 2, 1]');
  counts ~ multinomial(p);
  target += normal_lpdf(2.5 | m, 1) + gamma_lpdf(rate | 3, 2) + poisson_lpmf(4 | rate);
  target += std_normal_lpdf(b_flower);
}
"""


def assert_finds(evidence, want):
    assert evidence.reliable
    assert abs(evidence.log_evidence - want) < 5 * evidence.error < 0.006


def test_pymc():
    with pm.Model() as model:
        pm.Multinomial("counts", 11, pm.Dirichlet("p", ALPHA), observed=COUNTS)
        pm.Normal("y", pm.Uniform("m", -1, 3), 1, observed=2.5)
        pm.Poisson("k", pm.Gamma("rate", 3, 2), observed=4)
        draws = pm.sample(chains=2, cores=1, random_seed=1, nuts_sampler="pymc", progressbar=False)
    assert_finds(crossbayes.log_evidence(model, draws), EXACT)


def test_a_pymc_prior_is_normalised_where_the_library_drops_a_constant():
    pair, y = 1 - np.eye(2), np.array([0.3, -1.0])
    with pm.Model() as model:
        pm.Normal("y", pm.CAR("field", np.zeros(2), W=pair, alpha=0.8, tau=1.5), 0.5, observed=y)
    covariance = np.linalg.inv(1.5 * (np.eye(2) - 0.8 * pair)) + 0.25 * np.eye(2)
    weight = np.eye(2) - 0.25 * np.linalg.inv(covariance)
    field = np.random.default_rng(0).multivariate_normal(weight @ y, 0.25 * weight, (4, 500))
    evidence = crossbayes.log_evidence(model, arviz.from_dict({"posterior": {"field": field}}))
    assert_finds(evidence, stats.multivariate_normal.logpdf(y, cov=covariance))
    assert evidence.log_prior_mass == pytest.approx(np.log(2 * np.pi), abs=1e-4)


def test_a_pymc_angle_counts_one_turn():
    with pm.Model() as model:
        pm.VonMises("angle", 0, 1)
    angles = np.random.default_rng(0).vonmises(0, 1, (4, 1000))
    assert_finds(crossbayes.log_evidence(model, arviz.from_dict({"posterior": {"angle": angles}})), 0)


@pytest.mark.filterwarnings("ignore:::bambi")
def test_bambi_with_random_slopes_and_its_default_fit():
    import bambi

    rng, group = np.random.default_rng(0), np.repeat(np.arange(6), 5)
    x = rng.normal(1, 1, 30)
    y = 1 + rng.normal(size=6)[group] + (0.5 + rng.normal(size=6)[group]) * x + rng.normal(size=30)
    spread = bambi.Prior("Normal", mu=0, sigma=bambi.Prior("LogNormal", mu=0, sigma=0.3))
    priors = {"common": bambi.Prior("Normal", mu=0, sigma=1), "group_specific": spread, "sigma": 1.0}
    priors["Intercept"] = bambi.Prior("Normal", mu=0, sigma=2)
    model = bambi.Model("y ~ x + (x | g)", pd.DataFrame({"x": x, "y": y, "g": group.astype(str)}), priors=priors)
    fit = model.fit(2000, chains=2, cores=1, random_seed=1, target_accept=0.9, progressbar=False)
    # Given the two spreads y is normal, and Bambi's intercept is that of the centred predictor.
    fixed, same = 4 + np.outer(x - x.mean(), x - x.mean()) + np.eye(30), group == group[:, None]
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    variances = np.exp(0.6 * nodes)
    densities = [
        [stats.multivariate_normal.pdf(y, cov=fixed + same * (a + b * np.outer(x, x))) for a in variances]
        for b in variances
    ]
    assert_finds(crossbayes.log_evidence(model, fit), np.log(weights @ densities @ weights / (2 * np.pi)))
    with pytest.raises(crossbayes.StudyError, match="pass the Bambi model itself"):
        crossbayes.log_evidence(model.backend.model, fit)


class PositiveNormal(dist.Normal):
    support = dist.constraints.positive


def sampled(model, *args):
    mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0), *args)
    assert all(draws.dtype == jnp.float32 for draws in mcmc.get_samples().values())
    return mcmc


def test_numpyro_sampled_in_single_precision_is_put_right():
    def model(counts, k):
        numpyro.sample("counts", dist.Multinomial(11, numpyro.sample("p", dist.Dirichlet(ALPHA))), obs=counts)
        numpyro.sample("y", dist.Normal(numpyro.sample("m", dist.Uniform(-1, 3)), 1), obs=2.5)
        numpyro.sample("k", dist.Poisson(numpyro.sample("rate", dist.Gamma(3, 2))), obs=4)
        numpyro.sample("many", dist.Binomial(10**7, 0.5), obs=k)  # single precision gets this wrong by 7

    mcmc = sampled(model, jnp.array(COUNTS), jnp.array(5_001_000))
    assert_finds(crossbayes.log_evidence(model, mcmc), EXACT + stats.binom.logpmf(5_001_000, 10**7, 0.5))
    assert not jax.config.jax_enable_x64


def test_numpyro_sums_over_enumerated_sites():
    y, grid = np.array([-1.2, 0.3, 2.5, 3.1]), np.linspace(-12, 12, 4001)

    def model(y):
        shift = numpyro.sample("shift", PositiveNormal(0.0, 2.0))
        with numpyro.plate("rows", len(y)):
            kind = numpyro.sample("kind", dist.Bernoulli(0.3), infer={"enumerate": "parallel"})
            numpyro.sample("y", dist.Normal(kind * shift, 1.0), obs=y)

    likelihood = (0.7 * stats.norm.pdf(y) + 0.3 * stats.norm.pdf(y, np.abs(grid)[:, None])).prod(axis=1)
    exact = np.log(np.trapezoid(likelihood * stats.norm.pdf(grid, 0, 2), grid))
    assert_finds(crossbayes.log_evidence(model, sampled(model, y)), exact)


def test_numpyro_that_stays_in_single_precision_is_refused():
    scale = jnp.array([1.0, 2.0])

    def model():
        numpyro.sample("x", dist.Normal(0, scale))

    with pytest.raises(crossbayes.StudyError, match="single precision"):
        crossbayes.log_evidence(model, sampled(model))


def test_stan_with_its_constants_dropped_and_its_priors_cut(tmp_path, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(toolchain.ready(print).home))
    logging.getLogger("cmdstanpy").setLevel(logging.ERROR)
    (file := tmp_path / "model.stan").write_text(STAN)
    model, data = crossbayes.live_model(file, "stan", data={"counts": COUNTS})
    fit = model.sample(data, seed=1, show_progress=False)
    assert_finds(evidence := crossbayes.log_evidence(model, fit, data=data), EXACT)
    assert evidence.log_prior_mass == pytest.approx(np.log(4 / 2), abs=1e-6)
    assert logging.getLogger("cmdstanpy").level == logging.ERROR
    rounded = model.sample(data, seed=2, sig_figs=4, show_progress=False)  # its simplexes do not add up to one
    assert_finds(crossbayes.log_evidence(model, rounded, data=data), EXACT)
    with pytest.raises(crossbayes.StudyError, match="the data of this fit"):
        crossbayes.log_evidence(model, fit, data={"counts": [1, 1, 9]})


def arrays(seed=0):
    rng = np.random.default_rng(seed)
    return np.stack(
        [stats.truncnorm.rvs(-3.5, 0.5, 2.5, size=(4, 1000), random_state=rng), rng.gamma(7, 1 / 3, (4, 1000))], axis=2
    )


def log_density(x):
    m, rate = np.transpose(x)
    return (
        -np.log(4)
        - (2.5 - m) ** 2 / 2
        - np.log(2 * np.pi) / 2
        + np.log(8 / 2)
        + 6 * np.log(rate)
        - 3 * rate
        - special.gammaln(5)
    )


@pytest.mark.parametrize("options", [{}, {"vectorized": True}, {"gradient": lambda x: [2.5 - x[0], 6 / x[1] - 3]}])
def test_arrays(options):
    assert_finds(
        crossbayes.log_evidence(log_density, arrays(), lower=[-1, 0], upper=[3, np.inf], **options), BOUNDED + RATE
    )


def test_a_bayes_factor_carries_both_errors_and_either_flag():
    bounds = {"lower": [-1, 0], "upper": [3, np.inf], "vectorized": True}
    one, other = (
        crossbayes.log_evidence(lambda x, shift=shift: log_density(x) + shift, arrays(shift), **bounds)
        for shift in (3, 1)
    )
    factor = crossbayes.bayes_factor(one, other)
    assert factor.error == pytest.approx(np.hypot(one.error, other.error))
    assert factor.value == pytest.approx(np.exp(2), rel=5 * factor.error)
    apart = arrays() * np.array([1, 1, 1, 0.3])[:, None, None]
    with pytest.warns(RuntimeWarning, match="chains disagree"):
        flagged = crossbayes.log_evidence(log_density, apart, **bounds)
    assert not crossbayes.bayes_factor(one, flagged).reliable


@pytest.mark.parametrize("factor", [0.7, 1.5])
def test_draws_of_the_wrong_width_are_flagged_without_a_gradient(factor):
    draws = factor * np.random.default_rng(0).standard_normal((4, 1000, 3))
    with pytest.warns(RuntimeWarning, match="do not follow"):
        assert not crossbayes.log_evidence(lambda x: -np.square(x).sum(axis=1) / 2, draws, vectorized=True).reliable


def test_a_wall_that_the_bounds_do_not_state_is_no_sign_of_wrong_draws():
    draws = np.sort(np.random.default_rng(0).standard_normal((4, 1000, 2)))

    def ordered(x):
        return np.where(x[:, 0] < x[:, 1], stats.norm.logpdf(x).sum(axis=1), -np.inf)

    evidence = crossbayes.log_evidence(ordered, draws, vectorized=True)
    assert evidence.reliable
    assert abs(evidence.log_evidence - np.log(0.5)) < 5 * evidence.error < 0.02


def test_an_improper_prior_must_be_shared_by_both_models():
    def evidence(prior):
        def model():
            numpyro.sample("y", dist.Normal(numpyro.sample("m", prior), 1.0), obs=2.5)

        return crossbayes.log_evidence(model, sampled(model))

    with pytest.warns(RuntimeWarning, match="prior of m is improper"):
        masked = evidence(dist.Normal(0, 1).mask(False))
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("m"), 2, observed=2.5)
        draws = pm.sample(chains=2, cores=1, random_seed=1, nuts_sampler="pymc", progressbar=False)
    with pytest.warns(RuntimeWarning, match="prior of m is improper"):
        shared = crossbayes.bayes_factor(masked, crossbayes.log_evidence(model, draws))
    assert shared.reliable
    assert abs(shared.log_bf) < 5 * shared.error < 0.006  # a normal density integrates to one over its mean
    arbitrary = crossbayes.bayes_factor(evidence(dist.Normal(0, 1)), masked)
    assert ("improper prior of m" in arbitrary.reason, arbitrary.error) == (True, np.inf)
