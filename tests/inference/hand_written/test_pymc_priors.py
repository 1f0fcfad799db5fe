"""Every continuous distribution and transform of PyMC, as a prior without data."""

import inspect
import math
import warnings

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

from crossbayes.backends.pymc.port import PyMCPort
from crossbayes.inference.hand_written.improper import ImproperPrior
from tests.priors_alone import assert_is, log_evidence_alone, measured

COVARIANCE, ZEROS, PAIR = np.array([[2, 0.5], [0.5, 1]]), np.zeros(2), 1 - np.eye(2)
CUT, NORMAL = pm.distributions.transforms, pm.Normal.dist


@pytest.fixture
def model():
    """Uncompiled, which is quicker for a few hundred points."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""), warnings.catch_warnings(), pm.Model() as built:
        warnings.filterwarnings("ignore", "PyTensor could not link")
        yield built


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
    pm.LKJCholeskyCov: {"n": 2, "eta": 3, "sd_dist": pm.LogNormal.dist(0, 0.3, shape=2)},
    pm.VonMises: (1, 2),
    pm.ChiSquared: (3,),
    pm.LogitNormal: (1, 2),
    pm.Interpolated: (np.array([0.0, 1, 3]), np.array([0.0, 2, 0])),
    pm.NormalMixture: ([0.3, 0.7], [-1, 2], [1, 1]),
    pm.CAR: (ZEROS, PAIR, 0.8, 1.5),
    pm.ICAR: {"W": PAIR.astype(int), "zero_sum_stdev": 0.5},
    pm.CustomDist: {"logp": lambda x: -(x**2)},
    pm.EulerMaruyama: {
        "dt": 0.5,
        "sde_fn": lambda x, a: (-a * x, 1.0),
        "sde_pars": (0.5,),
        "init_dist": NORMAL(),
        "steps": 1,
    },
    pm.GaussianRandomWalk: {"init_dist": NORMAL(), "steps": 1},
    pm.MvGaussianRandomWalk: {
        "mu": ZEROS[:1],
        "cov": np.eye(1),
        "init_dist": pm.MvNormal.dist([0], np.eye(1)),
        "steps": 1,
    },
    pm.MvStudentTRandomWalk: {
        "nu": 5,
        "mu": ZEROS[:1],
        "scale": np.eye(1),
        "init_dist": pm.MvNormal.dist([0], np.eye(1)),
        "steps": 1,
    },
    pm.Censored: {"dist": NORMAL(), "lower": -0.5, "upper": None},
    pm.HurdleGamma: {"psi": 0.3, "alpha": 2, "beta": 3},
    pm.HurdleLogNormal: {"psi": 0.3, "mu": 0, "sigma": 1},
    **dict.fromkeys([pm.Flat, pm.HalfFlat], ()),
}
# Base classes, another name for CustomDist, and what has no density or needs a further package.
NOT_CONSTRUCTED = "Continuous Distribution SymbolicRandomVariable DensityDist Simulator PolyaGamma".split()
COUNTS = ("Ordered", "ZeroInflated", "HurdlePoisson", "HurdleNegativeBinomial")
TRANSFORMS = {
    "Chain": (CUT.Chain([CUT.log, CUT.ordered]), [1.0, 2.0]),
    "Interval": (CUT.Interval(-1, 2), 0.5),
    "ZeroSumTransform": (CUT.ZeroSumTransform([-1]), [1.0, -1.0]),
    "CholeskyCovPacked": (CUT.CholeskyCovPacked(2), [1.0, 0.0, 1.0]),
    "CholeskyCorrTransform": (CUT.CholeskyCorrTransform(2), np.eye(2)),
    "CholeskyCovTransform": (CUT.CholeskyCovTransform(1), np.eye(1)),
    **{name: (getattr(CUT, name), 0.5) for name in ("circular", "log", "log_exp_m1", "logodds")},
    **{name: (getattr(CUT, name), [0.4, 0.6]) for name in ("ordered", "simplex", "sum_to_1")},
}


def test_the_tables_have_all_that_pymc_has():
    classes = [
        getattr(pm, name) for name in pm.distributions.__all__ if not name.startswith((*NOT_CONSTRUCTED, *COUNTS))
    ]
    assert {each for each in classes if inspect.isclass(each) and not issubclass(each, pm.Discrete)} == {*PYMC}
    assert {*CUT.__all__} - {"Transform"} == {*TRANSFORMS}


@pytest.mark.parametrize("family", PYMC, ids=lambda family: family.__name__)
def test_each_distribution_has_the_log_evidence_zero(family, model):
    given = PYMC[family]
    family("x", **given) if isinstance(given, dict) else family("x", *given)
    if family in (pm.Flat, pm.HalfFlat):
        assert log_evidence_alone(PyMCPort(model, None)) is None
    else:
        assert_is(log_evidence_alone(PyMCPort(model, None)), 0, 0.04)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_each_transform_has_the_log_evidence_zero(name, model):
    transform, start = TRANSFORMS[name]
    pm.Normal("x", 0.3, 1, shape=np.shape(start), default_transform=transform, initval=start)
    assert_is(log_evidence_alone(PyMCPort(model, None)), 0, 0.04)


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
def test_the_mass_of_a_cut_prior(build, want, model):
    build()
    assert_is(measured(PyMCPort(model, None)).log_mass, math.log(want))


def test_a_normalised_family_is_not_trusted_around_a_part_that_is_not(model):
    pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), steps=1)
    assert [each.name for each in measured(PyMCPort(model, None)).improper] == ["x"]


def test_an_improper_prior_is_known_by_its_range(model):
    pm.HalfFlat("a", shape=2)
    pm.Flat("b", transform=CUT.Interval(None, 3), initval=0)
    improper = measured(PyMCPort(model, None)).improper
    assert improper == (ImproperPrior("a", 2, "0 to inf"), ImproperPrior("b", 1, "-inf to 3"))


def with_potentials(data):
    with pm.Model(model=None) as built:
        x = pm.Normal("x")
        pm.Potential("cut", pt.switch(x > 0, 0, -np.inf))
        pm.Normal("y", x, observed=data["y"])
        pm.Potential("censored", pm.logcdf(NORMAL(x), data["limit"] if "limit" in data else data["y"].min()))
    return built


def test_a_potential_that_reads_no_outcome_is_part_of_the_prior(model):
    def mass(observed=None, **data):
        return measured(PyMCPort(with_potentials(data), observed, with_potentials, data)).log_mass

    y, limit = np.array([0.3, 1.2]), np.array(0.5)
    assert_is(mass(y=y), math.log(0.5))
    assert "censored may belong" in mass(y=y, limit=limit).reason.text
    assert_is(mass(["y", "limit"], y=y, limit=limit), math.log(0.5))


def test_a_live_model_with_a_wall_must_say_what_is_observed(model):
    live = with_potentials({"y": np.array([0.3, 1.2])})
    assert "cut may cut the prior" in measured(PyMCPort(live, None)).log_mass.reason.text
    assert_is(measured(PyMCPort(live, ["censored"])).log_mass, math.log(0.5))
