"""Every continuous distribution and support of NumPyro, as a prior without data."""

import inspect
import math

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.distributions import constraints, transforms

from crossbayes.backends.numpyro.port import NumPyroPort
from tests.priors_alone import assert_is, log_evidence_alone, measured

pytestmark = pytest.mark.filterwarnings("ignore:Continuous inference poorly handles circular", "ignore:Out-of-support")

COVARIANCE, ZEROS, PAIR = np.array([[2, 0.5], [0.5, 1]]), np.zeros(2), 1 - np.eye(2)
FACTOR, ONE, NORMALS = np.linalg.cholesky(COVARIANCE), np.eye(1), dist.Normal(0.3, np.ones(2)).to_event(1)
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
    **dict.fromkeys([dist.Gompertz, dist.Kumaraswamy, dist.Levy, dist.SoftLaplace], (2.0, 3.0)),
    **dict.fromkeys([dist.HurdleGamma, dist.HurdleLogNormal, dist.AsymmetricLaplaceQuantile], (0.3, 2.0, 0.4)),
    **dict.fromkeys([dist.WishartCholesky, dist.InverseWishart, dist.InverseWishartCholesky], (4.0, 2 * ONE)),
    **dict.fromkeys([dist.LeftTruncatedGamma, dist.RightTruncatedGamma], (dist.Gamma(2.0), 1.0)),
    dist.TwoSidedTruncatedGamma: (dist.Gamma(2.0), 1.0, 2.0),
    dist.CirculantNormal: (ZEROS, np.array([2.0, 0.5])),
    dist.Dagum: (2.0, 3.0, 1.0),
    dist.DoublyTruncatedPowerLaw: (-2.0, 1.0, 5.0),
    dist.LowerTruncatedPowerLaw: (-3.0, 1.0),
    dist.EulerMaruyama: (np.array([0.0, 0.5]), lambda x, t: (-x, 1.0), dist.Normal()),
    dist.FoldedDistribution: (dist.Normal(1.0),),
    dist.GaussianCopula: (dist.Normal(ZEROS), np.array([[1, 0.5], [0.5, 1]])),
    dist.GaussianCopulaBeta: (ZEROS + 2, ZEROS + 3, np.array([[1, 0.5], [0.5, 1]])),
    dist.GaussianStateSpace: (2, 0.5 * ONE, ONE),
    dist.RelaxedBernoulliLogits: (2.0, 0.3),
    dist.SineBivariateVonMises: (0.0, 0.0, 2.0, 3.0, 0.5),
    dist.SineSkewed: (dist.VonMises(0.0, 2.0).expand([1]).to_event(1), np.array([0.3])),
    dist.TruncatedPolyaGamma: (),
    dist.ExpandedDistribution: (dist.Gamma(2.0), (2,)),
    dist.Independent: (dist.Gamma(ZEROS + 2), 1),
    dist.MaskedDistribution: (dist.Normal(), True),
    dist.MixtureSameFamily: (dist.Categorical(ZEROS + 0.5), dist.Normal(np.array([-1.0, 1.0]))),
    dist.MixtureGeneral: (dist.Categorical(ZEROS + 0.5), [dist.Normal(), dist.Laplace()]),
}
# Base classes and wrappers with tests of their own, counts, and what NumPyro cannot sample as a parameter.
NOT_CONSTRUCTED = (
    *("Distribution", "TransformedDistribution", "ImproperUniform", "Unit", "Delta", "ProjectedNormal"),
    *("LeftCensored", "RightCensored", "IntervalCensored", "HurdleProbs", "HurdleLogits"),
)
SUPPORTS = [
    *((getattr(constraints, name), ()) for name in "real positive nonnegative circular softplus_positive".split()),
    *((each, ()) for each in (constraints.less_than(1.0), constraints.greater_than(1.0), constraints.interval(0, 2))),
    *((getattr(constraints, name), (2,)) for name in "ordered_vector positive_ordered_vector simplex l1_ball".split()),
    *((each, (2, 2)) for each in (constraints.corr_cholesky, constraints.corr_matrix)),
    *((getattr(constraints, name), (1, 1)) for name in "lower_cholesky softplus_lower_cholesky".split()),
    *((getattr(constraints, name), (1, 1)) for name in "scaled_unit_lower_cholesky positive_definite".split()),
    (constraints.zero_sum(1), (2,)),
]
with jax.enable_x64(True):
    WISHART = dist.Wishart(4.0, scale_tril=2 * ONE)
TRANSFORMS = [
    (dist.Normal(0.3), transforms.AffineTransform(1.0, 2.0)),
    (dist.Normal(0.3), transforms.ExpTransform()),
    (dist.Normal(0.3), transforms.SigmoidTransform()),
    (dist.Normal(0.3), transforms.SoftplusTransform()),
    (dist.Normal(0.3), transforms.IdentityTransform()),
    (dist.Gamma(3.0), transforms.PowerTransform(2.0)),
    (dist.HalfNormal(), transforms.ExpTransform()),  # its support is wider than where it has mass
    (dist.Normal(0.3), transforms.ComposeTransform([transforms.AffineTransform(1.0, 2.0), transforms.ExpTransform()])),
    (dist.Dirichlet(np.full(3, 2.0)), transforms.SimplexToOrderedTransform()),
    (dist.Normal(0.3, np.ones(1)).to_event(1), transforms.CorrCholeskyTransform()),
    (dist.Normal(0.3, np.ones(1)).to_event(1), transforms.LowerCholeskyTransform()),
    (dist.Normal(0.3, np.ones(1)).to_event(1), transforms.SoftplusLowerCholeskyTransform()),
    (dist.Normal(0.3, np.ones(1)).to_event(1), transforms.ScaledUnitLowerCholeskyTransform()),
    (WISHART, transforms.CholeskyTransform()),
    (dist.LKJ(2, 2.0), transforms.CorrMatrixCholeskyTransform()),
    (NORMALS, transforms.OrderedTransform()),
    (NORMALS, transforms.StickBreakingTransform()),
    (NORMALS, transforms.L1BallTransform()),
    (NORMALS, transforms.ZeroSumTransform()),
    (NORMALS, transforms.LowerCholeskyAffine(ZEROS, FACTOR)),
    (NORMALS, transforms.PermuteTransform(np.array([1, 0]))),
    (NORMALS, transforms.ReshapeTransform((2, 1), (2,))),
    (NORMALS, transforms.DiscreteCosineTransform()),
    (NORMALS, transforms.HaarTransform()),
]


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def port_of(law):
    return NumPyroPort(lambda: numpyro.sample("x", law()), None)


def is_continuous(family):
    is_discrete = getattr(family.support, "_is_discrete", False) is True or family.has_enumerate_support is True
    return not is_discrete and "Geometric" not in family.__name__ and not isinstance(family.support, COUNTS)


COUNTS = type(constraints.nonnegative_integer)


def test_the_table_has_all_that_numpyro_has():
    named = [getattr(dist, name) for name in dist.__all__ if not name.startswith(NOT_CONSTRUCTED)]
    families = {each for each in named if inspect.isclass(each) and issubclass(each, dist.Distribution)}
    assert {each for each in families if is_continuous(each)} <= {*NUMPYRO}


@pytest.mark.parametrize("family", NUMPYRO, ids=lambda family: family.__name__)
def test_each_distribution_has_the_log_evidence_zero(family):
    assert_is(log_evidence_alone(port_of(lambda: family(*NUMPYRO[family]))), 0, 0.04)


@pytest.mark.parametrize(("base", "transform"), TRANSFORMS, ids=lambda each: type(each).__name__)
def test_each_transform_has_the_log_evidence_zero(base, transform):
    assert_is(log_evidence_alone(port_of(lambda: dist.TransformedDistribution(base, transform))), 0, 0.04)


@pytest.mark.parametrize(("support", "shape"), SUPPORTS, ids=str)
def test_each_support_under_a_factor_has_the_log_evidence_zero(support, shape):
    def model():
        x = numpyro.sample("x", dist.ImproperUniform(support, (), shape))
        numpyro.factor("prior", -((x - 0.3) ** 2).sum())

    assert_is(log_evidence_alone(NumPyroPort(model, [])), 0, 0.04)


class PositiveCauchy(dist.Cauchy):
    support = constraints.positive


@pytest.mark.parametrize(
    ("law", "want"),
    [
        (PositiveCauchy, 1 / 2),
        (lambda: dist.ImproperUniform(constraints.interval(0, 10), (), (2,)), 100),
        (lambda: dist.ImproperUniform(constraints.simplex, (), (3,)), 1 / 2),
    ],
)
def test_the_mass_of_a_cut_or_flat_prior(law, want):
    assert_is(measured(port_of(law)).log_mass, math.log(want))


def test_a_prior_that_is_written_as_an_observation_of_the_parameter():
    def model(data):
        x = numpyro.sample("x", dist.ImproperUniform(constraints.positive, (), ()))
        numpyro.sample("prior", dist.Normal(), obs=x)
        numpyro.sample("y", dist.Normal(x), obs=data["y"])

    data = {"y": np.array([0.5, 1.5])}
    mass = measured(NumPyroPort(lambda: model(data), None, model, data))
    assert mass.improper == ()
    assert_is(mass.log_mass, math.log(0.5))
