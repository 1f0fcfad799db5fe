"""The mass of hand-written priors. Expected values are closed forms: n! for an order, a half for a sign."""

import math
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pymc as pm
import pytensor
import pytest
from jax.flatten_util import ravel_pytree
from numpyro.distributions import constraints, transforms
from numpyro.infer.util import unconstrain_fn
from scipy import stats

from crossbayes.backends.numpyro import priors as numpyro_priors
from crossbayes.backends.pymc import priors as pymc_priors
from crossbayes.inference.prior_mass import log_prior_mass

COVARIANCE, ZEROS = np.array([[2, 0.5], [0.5, 1]]), np.zeros(2)
FACTOR, PAIR = np.linalg.cholesky(COVARIANCE), 1 - np.eye(2)
CUT = pm.distributions.transforms


def measured(term, start, precision=0.1):
    rng = np.random.default_rng(0)
    return log_prior_mass(term, start + 0.2 * rng.normal(size=(20, len(start))), precision, rng)


def assert_is(mass, want, most=0.02):
    assert mass.reliable, mass.reason
    assert abs(mass.value - want) < 5 * mass.error + 1e-9
    assert mass.error < most


def ordered_normal(_, own):
    values = np.cumsum(np.column_stack([own[:, 0], np.exp(own[:, 1:])]), axis=1)
    return ((-np.square(values) / 2).sum(axis=1) + own[:, 1:].sum(axis=1))[:, None]


@pytest.mark.parametrize("size", [3, 7])
def test_an_order_keeps_one_of_the_permutations(size):
    mass = measured(PriorTerm("x", slice(0, size), ordered_normal), np.full(size, -1.0), 0.001)
    assert_is(mass, size / 2 * math.log(2 * math.pi) - math.lgamma(size + 1), 0.001)


def test_like_blocks_share_an_integral_and_unlike_ones_have_their_own():
    widths = np.tile([1.0, 2.0, 5.0], 400)
    term = PriorTerm("x", slice(0, 1200), lambda _, own: -np.square(own / widths) / 2)
    assert_is(measured(term, np.zeros(1200), 0.001), np.log(math.sqrt(2 * math.pi) * widths).sum(), 0.001)


@pytest.mark.parametrize(
    ("log_density", "size", "words"),
    [
        # Far from zero, where the posterior is, the cut takes nothing away.
        (lambda point, own: stats.norm.logpdf(np.exp(own), point[0]) + own, 1, "depends on other parameters"),
        (lambda _, own: 0 * own, 1, "improper"),
        (lambda _, own: -np.square(own * np.arange(1, 61)), 60, "more than 50 different parts"),
        (lambda _, own: -np.square(own).sum(axis=1, keepdims=True), 101, "more than 100 numbers"),
    ],
)
def test_a_mass_that_is_not_known_is_flagged(log_density, size, words):
    mass = measured(PriorTerm("x", slice(1, 1 + size), log_density), np.array([20.0, *np.full(size, 3.0)]))
    assert (mass.reason.code, mass.stated_error) == ("unknown_prior_mass", math.inf)
    assert words in mass.reason.text


@pytest.fixture
def model():
    """Uncompiled, which is quicker for a few hundred points."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""), warnings.catch_warnings(), pm.Model() as built:
        warnings.filterwarnings("ignore", "PyTensor could not link")
        yield built


def pymc_start(model):
    return np.concatenate([np.ravel(x) for x in model.initial_point().values()])


NORMAL = pm.Normal.dist
PYMC = {
    **dict.fromkeys([pm.HalfNormal, pm.HalfCauchy, pm.Exponential, pm.StudentT], (3,)),
    **dict.fromkeys([pm.Normal, pm.Cauchy, pm.Laplace, pm.Logistic, pm.LogNormal, pm.Gumbel, pm.Moyal], (1, 2)),
    **dict.fromkeys([pm.Gamma, pm.InverseGamma, pm.Weibull, pm.Beta, pm.Uniform, pm.Kumaraswamy, pm.Pareto], (2, 3)),
    **dict.fromkeys([pm.HalfStudentT, pm.Rice, pm.SkewStudentT, pm.Wald], (3, 1)),
    pm.StickBreakingWeights: (2, 2),
    pm.Triangular: (0, 3, 1),
    pm.Dirichlet: ([1, 2, 3],),
    pm.MvNormal: (ZEROS, COVARIANCE),
    pm.Wishart: (4, 2 * np.eye(1)),
    pm.Mixture: ([0.3, 0.7], [NORMAL(-1), NORMAL(2)]),
    pm.SkewNormal: {"alpha": 3},
    pm.ExGaussian: {"mu": 0, "sigma": 1, "nu": 2},
    pm.AsymmetricLaplace: {"kappa": 2, "mu": 0, "b": 3},
    pm.TruncatedNormal: {"lower": 1},
    pm.Truncated: {"dist": pm.Logistic.dist(), "lower": 1},
    pm.MvStudentT: {"nu": 4, "mu": ZEROS, "scale": COVARIANCE},
    pm.MatrixNormal: {"mu": ZEROS[:, None], "rowcov": COVARIANCE, "colcov": 2 * np.eye(1)},
    pm.KroneckerNormal: {"mu": ZEROS, "covs": [COVARIANCE, 2 * np.eye(1)]},
    pm.ZeroSumNormal: {"sigma": 2, "shape": 3},
    pm.RandomWalk: {"init_dist": NORMAL(), "innovation_dist": NORMAL(1, 2), "steps": 1},
    pm.AR: {"rho": [0.5], "init_dist": NORMAL(), "steps": 1},
    pm.GARCH11: {"omega": 1, "alpha_1": 0.2, "beta_1": 0.2, "initial_vol": 1, "steps": 1},
    pm.LKJCorr: {"n": 2, "eta": 3},
    pymc_priors._LKJCholeskyCov: {"n": 2, "eta": 3, "sd_dist": pm.LogNormal.dist(0, 0.3, shape=2)},
}


# An angle's density repeats, so the test of `log_evidence` holds VonMises.
@pytest.mark.parametrize("family", [each for each in pymc_priors.NORMALISED if each is not pm.VonMises])
def test_each_pymc_family_that_is_taken_as_normalised_is(family, model):
    given = PYMC[family]
    variable = family("x", **given) if isinstance(given, dict) else family("x", *given)
    assert pymc_priors.priors_of(model) == ((), ())
    assert_is(measured(pymc_priors.prior_term(model, variable), pymc_start(model), 1), 0)


@pytest.mark.parametrize(
    ("build", "want"),
    [
        (lambda: pm.Cauchy("x", 0, 1, transform=CUT.log, initval=1), 1 / 2),
        (lambda: pm.Uniform("x", 0, 4, default_transform=CUT.Interval(0, 1), initval=0.5), 1 / 4),
        (lambda: pm.Flat("x", transform=CUT.Interval(0, 10), initval=0.5), 10),
        (lambda: pm.CustomDist("x", logp=lambda x: -(x**2)), math.sqrt(math.pi)),
        (lambda: pm.Normal("x", shape=(3, 2), transform=CUT.ordered, initval=np.tile([0.0, 1.0], (3, 1))), 1 / 8),
        (lambda: pm.Normal("x", 0, pm.HalfNormal("s"), transform=CUT.log, initval=1), 1 / 2),
    ],
)
def test_other_pymc_priors_are_measured(build, want, model):
    build()
    (term,), _ = pymc_priors.priors_of(model)
    assert_is(measured(term, pymc_start(model)), math.log(want))


@pytest.mark.parametrize(
    "build",
    [
        lambda: pm.LKJCholeskyCov("x", n=2, eta=2, sd_dist=NORMAL(1, shape=2)),
        lambda: pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), steps=2),
    ],
)
def test_a_normalised_family_is_not_trusted_around_a_part_that_is_not(build, model):
    build()
    assert [term.name for term in pymc_priors.priors_of(model)[0]] == ["x"]


def test_an_improper_prior_is_known_by_its_range(model):
    pm.HalfFlat("a", shape=2)
    pm.Flat("b", transform=CUT.Interval(None, 3), initval=0)
    assert pymc_priors.priors_of(model) == ((), (FlatPrior("a", 2, "0 to inf"), FlatPrior("b", 1, "-inf to 3")))


NUMPYRO = {
    **dict.fromkeys([dist.HalfNormal, dist.HalfCauchy, dist.Exponential, dist.StudentT, dist.Chi2], (3.0,)),
    **dict.fromkeys([dist.Normal, dist.Cauchy, dist.Laplace, dist.Logistic, dist.LogNormal, dist.Gumbel], (1.0, 2.0)),
    **dict.fromkeys([dist.Gamma, dist.InverseGamma, dist.Weibull, dist.Beta, dist.Uniform, dist.Pareto], (2.0, 3.0)),
    **dict.fromkeys([dist.VonMises, dist.LogUniform, dist.BetaProportion], (0.3, 3.0)),
    **dict.fromkeys([dist.LeftTruncatedDistribution, dist.RightTruncatedDistribution], (dist.Normal(), 1.0)),
    **dict.fromkeys([dist.LKJ, dist.LKJCholesky], (3, 2.0)),
    dist.AsymmetricLaplace: (0.0, 3.0, 2.0),
    dist.TwoSidedTruncatedDistribution: (dist.Normal(), 1.0, 2.0),
    dist.Dirichlet: (np.array([1.0, 2.0, 3.0]),),
    dist.CAR: (ZEROS, 0.8, 1.5, PAIR),
    dist.MultivariateNormal: (ZEROS, COVARIANCE),
    dist.MultivariateStudentT: (4.0, ZEROS, FACTOR),
    dist.MatrixNormal: (ZEROS[:, None], FACTOR, 2 * np.eye(1)),
    dist.LowRankMultivariateNormal: (ZEROS, np.ones((2, 1)), np.ones(2)),
    dist.GaussianRandomWalk: (2.0, 2),
    dist.ZeroSumNormal: (2.0, (3,)),
    dist.Wishart: (4.0, 2 * np.eye(1)),
}


def numpyro_priors_and_mass(law):
    def model():
        numpyro.sample("x", law())

    with jax.enable_x64(True):
        sites = _latent_sites(model, {})
        start, unravel = ravel_pytree(unconstrain_fn(model, (), {}, {"x": jnp.asarray(sites["x"]["value"], float)}))
        term = numpyro_priors.prior_term(model, "x", unravel, slice(0, len(start)))
        return numpyro_priors.priors_of(model, sites, unravel, len(start)), measured(term, np.zeros(len(start)))


@pytest.mark.filterwarnings("ignore:Continuous inference poorly handles circular")
@pytest.mark.parametrize("family", numpyro_priors.NORMALISED)
def test_each_numpyro_family_that_is_taken_as_normalised_is(family):
    priors, mass = numpyro_priors_and_mass(lambda: family(*NUMPYRO[family]))
    assert priors == ((), ())
    assert_is(mass, 0)


class PositiveCauchy(dist.Cauchy):
    support = constraints.positive


@pytest.mark.parametrize(
    ("law", "is_measured", "want"),
    [
        (PositiveCauchy, True, 1 / 2),
        (lambda: dist.ImproperUniform(constraints.interval(0, 10), (), (2,)), True, 100),
        (lambda: dist.ImproperUniform(constraints.simplex, (), (3,)), True, 1 / 2),
        (lambda: dist.TransformedDistribution(dist.Normal().expand([2]), transforms.OrderedTransform()), False, 1),
        (lambda: dist.MixtureSameFamily(dist.Categorical(ZEROS + 0.5), dist.Normal(np.array([-4.0, 4.0]))), False, 1),
    ],
)
def test_other_numpyro_priors(law, is_measured, want):
    (terms, improper), mass = numpyro_priors_and_mass(law)
    assert (len(terms), improper) == (is_measured, ())
    assert_is(mass, math.log(want))
